# The checks that the gate makes on each pod. What it derives from evidence is handed to OPA.
package system

pod := input.request.object

node := data.nodes[pod.spec.nodeName]

namespace := data.namespaces[input.request.namespace]

class := max({data.classes[object.get(pod.metadata.labels, "poolproof/class", "general")], namespace.class})

containers contains container if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in pod.spec[list]
}

deny contains "unknown class" if not class

deny contains "the node is in no pool" if not node

deny contains "the class is above the pool's" if class > node.max_class

deny contains "the pool is another tenant's" if {
	node.dedicated_to != ""
	node.dedicated_to != namespace.tenant
}

deny contains reason if {
	class > 0
	some reason in node.faults
}

deny contains "the evidence has expired" if time.now_ns() > node.valid_until

deny contains sprintf("%s is not approved", [container.image]) if {
	class > 0
	some container in containers
	not is_approved(container.image)
}

is_approved(image) if data.approved[node.pool][split(image, "@")[1]]

deny contains "it can reach past what it is granted" if {
	class > 0
	escapes
}

escapes if pod.spec.hostPID

escapes if pod.spec.hostIPC

escapes if containers[_].securityContext.privileged

escapes if containers[_].securityContext.capabilities.add[_] in {"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO"}

escapes if containers[_].env[_].name in {"NVIDIA_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES"}

escapes if startswith(containers[_].volumeMounts[_].mountPath, "/var/run/nvidia-container-devices")

escapes if regex.match(`^/(dev|run|var/run|$)`, pod.spec.volumes[_].hostPath.path)

escapes if {
	some name, _ in pod.metadata.annotations
	startswith(name, "cdi.k8s.io/")
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat("; ", deny)}},
}
