-- For wrk: reviews of pods that all differ, each of which names its node. With the argument
-- `answers` it prints whether each was allowed.

local REVIEW = ([[{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"$uid",
"kind":{"group":"","version":"v1","kind":"Pod"},"resource":{"group":"","version":"v1","resource":"pods"},
"name":"$name","namespace":"$namespace","operation":"CREATE",
"userInfo":{"username":"a-user","groups":["system:authenticated"]},
"object":{"kind":"Pod","apiVersion":"v1","metadata":{"name":"$name","namespace":"$namespace","uid":"$uid",
"creationTimestamp":"2026-09-01T09:00:00Z","labels":{"app":"$name","poolproof/class":"$class"},
"annotations":{"example.com/run":"$uid"},
"managedFields":[{"manager":"kubectl","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{
"f:metadata":{"f:annotations":{".":{},"f:example.com/run":{}},"f:labels":{".":{},"f:app":{}}},
"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:image":{},"f:name":{},"f:env":{},
"f:resources":{".":{},"f:limits":{},"f:requests":{}}}},"f:nodeName":{},"f:restartPolicy":{}}}}]},
"spec":{"nodeName":"$node","serviceAccountName":"default","restartPolicy":"Never","dnsPolicy":"ClusterFirst",
"schedulerName":"default-scheduler","securityContext":{},"priority":0,"terminationGracePeriodSeconds":30,
"containers":[{"name":"main","image":"registry.example.com/trainer@$digest","imagePullPolicy":"IfNotPresent",
"args":["--run","$name"],"env":[{"name":"RUN","value":"$uid"}],"securityContext":{"privileged":$privileged},
"resources":{"limits":{"nvidia.com/gpu":"$gpus"},"requests":{"nvidia.com/gpu":"$gpus"}},
"volumeMounts":[{"name":"api","readOnly":true,"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"}]}],
"volumes":[{"name":"api","projected":{"defaultMode":420,"sources":[
{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},
{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}}]}}],
"tolerations":[{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300},
{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}]},
"status":{"phase":"Pending","qosClass":"BestEffort"}},"oldObject":null,"dryRun":false}}]]):gsub("\n", "")

-- The review in pieces, and the name of the gap at each even place.
local pieces, gaps = {}, {}
for text, gap in (REVIEW .. "$stop"):gmatch("([^$]*)%$(%a+)") do
  pieces[#pieces + 1] = text
  pieces[#pieces + 1] = ""
  gaps[#pieces] = gap
end

local HEAD = "POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
local count, random = 0, math.random

---@param arguments string[]
function init(arguments)
  math.randomseed(1)
  if arguments[1] == "answers" then
    response = function(status, _, body) print("answer", status, body:match('"allowed":(%a+)')) end
  end
end

---@return string
function request()
  count = count + 1
  local values = {
    uid = ("00000000-0000-4000-8000-%012x"):format(count),
    name = "train-" .. count,
    namespace = random(20) == 1 and "vision" or random(2) == 1 and "radiology" or "pathology",
    class = random(50) == 1 and "phi" or "sensitive",
    node = ("gpu-%03d"):format(random(1000)),
    -- The first thousand are approved.
    digest = ("sha256:%064x"):format(random(1050)),
    privileged = tostring(random(50) == 1),
    gpus = random(8),
    stop = "",
  }
  for place, gap in pairs(gaps) do pieces[place] = values[gap] end
  local body = table.concat(pieces)
  return HEAD:format(wrk.path, #body) .. body
end

dofile(os.getenv("scripts") .. "/bench/admission/result.lua")
