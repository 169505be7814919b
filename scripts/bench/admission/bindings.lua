-- For wrk: reviews of Bindings of the pending pods that fleet.py makes. The gate reads each pod from the API server.

local REVIEW = ([[{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"1",
"kind":{"group":"","version":"v1","kind":"Binding"},"namespace":"radiology","operation":"CREATE",
"userInfo":{"username":"system:kube-scheduler"},
"object":{"kind":"Binding","apiVersion":"v1","metadata":{"name":"pending-%d","namespace":"radiology"},
"target":{"kind":"Node","name":"gpu-%03d"}},"dryRun":false}}]]):gsub("\n", "")

---@return string
function request()
  local number = math.random(500)
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, REVIEW:format(number, number))
end

dofile(os.getenv("scripts") .. "/bench/admission/result.lua")
