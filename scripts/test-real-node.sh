#!/usr/bin/env bash
# Installs the chart on a real kubelet and containerd, in a qemu guest with stand-in GPUs. It needs
# root, and makes a network namespace of its own. Run nothing heavy beside it: the guest is emulated.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD base=$PWD/target/real-node/root
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
# shellcheck source=scripts/real-node/cluster.sh
source scripts/real-node/cluster.sh

need_debian debootstrap
need_debian qemu-system-x86_64 qemu-system-x86
need_debian mke2fs e2fsprogs
need_debian ip iproute2
need_debian ssh openssh-client
need_debian curl
need_debian swtpm
need_kubernetes
need_conda coredns 1.8.4
need_conda helm 4.2.0 kubernetes-helm
if [[ ${1-} != --inside ]]; then
  cargo build --release --locked
  [[ -d $base ]] || scripts/real-node/build-root.sh "$base"
  exec unshare --net scripts/test-real-node.sh --inside
fi

PATH=$(realpath "${CARGO_TARGET_DIR:-target}")/release:$PATH
scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/poolproof-node.XXXXXX")
finish() {
  local status=$?
  if ((status)); then
    kubectl describe pods --all-namespaces | tail -n 150 || true
    kubectl -n poolproof logs -l app.kubernetes.io/instance=poolproof --prefix --tail 20 || true
  fi
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap finish EXIT
cd "$scratch"
export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/cache TZ=UTC

step() { echo "== $SECONDS s: $1"; }

# says TEXT COMMAND...: whatever its status, the command prints the text.
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "no '$1' in: $output" && return 1; }
}

# manual NUMBER: runs one of the manual's six commands.
manual() {
  local commands
  # shellcheck disable=SC2016
  commands=$(sed -n '/^poolproof init --from-cluster/,/^```/p' "$checkout/docs/kubernetes.md" | sed -z 's/\\\n//g')
  [[ $(wc -l <<<"$commands") == 7 ]]
  (cd site && bash -c "$(sed -n "$1p" <<<"$commands")")
}

# publish [VALUE]...: the values stay for later calls.
publish() {
  helm upgrade poolproof site -n poolproof --reuse-values "${@/#/--set=poolproof.}" >/dev/null
}

# volume NAME [SPEC]: a PersistentVolume in the guest's /volumes/NAME.
volume() {
  guest install -d -o 65532 "/volumes/$1"
  kubectl create -f - <<END
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $1},
  spec: {${2-} capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /volumes/$1}}}
END
}

# pod NAMESPACE NAME [SPEC]: creates a pod with one GPU.
pod() {
  kubectl -n "$1" create -f - <<END
{apiVersion: v1, kind: Pod, metadata: {name: $2}, spec: {${3-} terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: "$busybox", resources: {limits: {nvidia.com/gpu: 1}}}]}}
END
}

# ask REPLICA PATH: calls one replica of the gate, by its pod's address.
ask() {
  local address
  address=$(kubectl -n poolproof get pod "poolproof-$1" -o 'jsonpath={.status.podIP}')
  curl -sS --noproxy '*' --cacert ca.crt --connect-to "localhost:8470:$address:8470" \
    -H "authorization: Bearer $(kubectl -n poolproof create token poolproof-viewer --audience poolproof)" "https://localhost:8470$2"
}

step "a node joins"
start_cluster
busybox=$(import_busybox)
import_poolproof >/dev/null
wait_for 180 says ' 2' kubectl get node gpu-001 -o 'jsonpath= {.status.allocatable.nvidia\.com/gpu}'
kubectl label node gpu-001 nvidia.com/gpu.present=true node-restriction.kubernetes.io/poolproof-pool=gpus
for namespace in gpu-operator vision games; do kubectl create namespace $namespace; done
kubectl label namespace vision poolproof/class=sensitive
for replica in 0 1; do volume store-$replica; done
mkdir site model
echo weights >model/model.safetensors
model=$(poolproof verify model model --digest "${busybox#*@}" | grep -o 'sha256:[0-9a-f]*' || true)

step "six commands lead to one admitted pod and one refused"
manual 1
# This cluster has one node, small volumes and no internet.
cat >>site/values.yaml <<END
    period: 10s
  allowOnGpuNodes: true
  replicas: 2
  store: {size: 1Gi}
  servicesSecret: services
END
kubectl create namespace poolproof
kubectl -n poolproof create secret generic services --from-literal POOLPROOF_ADVISORIES_URL=off
manual 2
manual 3
for kind in architecture pentest release; do
  test -e site/drafts/gpus/$kind.yaml
  sed -e "/^observed_at:/d; s/^pool:.*/pool: gpus\nobserved_at: now/; s/^tested_at:.*/tested_at: $(date -u +%FT%TZ)/" \
    -e "s|name: registry.*|name: ${busybox%@*}:1|; s/sha256:.*/${busybox#*@}/; s/^until:.*/until: $(date -ud tomorrow +%FT%TZ)/" \
    "$checkout/testdata/small-pool/statements/$kind.yaml" >site/drafts/gpus/$kind.yaml
done
printf '  - {name: model, digest: "%s"}\n' "$model" >>site/drafts/gpus/release.yaml
printf 'kind: advisories\npool: gpus\nobserved_at: now\ncomplete_through: %(%F)T\nbulletins: []\n' >site/drafts/gpus/advisories.yaml
manual 4
manual 5
for pair in "trainer ${busybox%@*}:1" "unapproved ${busybox%@*}:2"; do
  cat >>site/pods.yaml <<END
---
{apiVersion: v1, kind: Pod, metadata: {name: ${pair% *}, namespace: vision}, spec: {terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: "${pair#* }", resources: {limits: {nvidia.com/gpu: 1}}}]}}
END
done
manual 6
kubectl -n vision wait --for condition=Ready pod/trainer --timeout 3m
wait_for 90 says artifacts.signed kubectl -n vision describe pod unapproved
says Pending kubectl -n vision get pod unapproved
kubectl -n vision delete pod unapproved

step "both replicas have the statements, and a viewer can see why"
kubectl -n poolproof get configmap poolproof-authority -o 'jsonpath={.data.ca\.crt}' >ca.crt
for replica in 0 1; do wait_for 240 says '"decision":"allow"' ask $replica /v1/nodes/gpu-001; done
says poolproof-scrub guest cat /var/lib/poolproof-agent/clearing.jsonl
kubectl get gpupools
kubectl -n games create serviceaccount ana
sed "s/token: .*}}/token: $(kubectl -n games create token ana)}}/" kubeconfig >ana.kubeconfig
says 'ask for the Role' env KUBECONFIG=ana.kubeconfig poolproof check --cluster
kubectl -n poolproof create rolebinding ana --role poolproof-viewer --serviceaccount games:ana
wait_for 20 env KUBECONFIG=ana.kubeconfig poolproof check --cluster
cat waited.log

step "a pod starts only if its model's files have their digest"
volume models 'storageClassName: models,'
guest 'cd /volumes/models; mkdir good bad; echo weights >good/model.safetensors; echo other >bad/model.safetensors'
kubectl -n vision create -f - <<END
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: models},
  spec: {storageClassName: models, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
END
for name in good bad; do
  kubectl -n vision create -f - <<END
{apiVersion: v1, kind: Pod, metadata: {name: $name, annotations: {poolproof/models: "/models/$name@$model"}},
  spec: {terminationGracePeriodSeconds: 1, volumes: [{name: models, persistentVolumeClaim: {claimName: models}}],
    containers: [{name: main, image: "$busybox", volumeMounts: [{name: models, mountPath: /models, readOnly: true}]}]}}
END
done
kubectl -n vision wait --for condition=Ready pod/good --timeout 3m
wait_for 90 says 'its files have the digest' kubectl -n vision describe pod bad
says Init: kubectl -n vision get pod bad
kubectl -n vision delete pod good bad

step "a pod's process on a GPU is its own"
container=$(kubectl -n vision get pod trainer -o 'jsonpath={..containerID}')
pid=$(guest ctr -n k8s.io tasks ls | awk -v id="${container#*//}" '$1 == id { print $2 }')
checkpoint=/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint
gpu=$(guest cat $checkpoint | grep -o 'DeviceIDs[^]]*' | grep -o '.."$' | tr -d '"')
# Without the checkpoint, only the PodResources API shows the grant.
guest "mv $checkpoint /root; echo $((10#$gpu)) $pid >/gpus/processes"
sleep 30
says '"decision":"allow"' ask 0 /v1/nodes/gpu-001
guest "mv /root/${checkpoint##*/} $checkpoint"

step "another tenant is refused as soon as the upgrade to enforce returns"
sed -i 's/"enforce-sensitive"/"enforce"/' site/poolproof.toml
publish
says tenancy.reserved pod games stranger 'nodeName: gpu-001,'

step "attestation is turned on later"
publish 'agent.attest={tpm}'
wait_for 240 says 'enrolled as gpu-001' sh -c \
  "kubectl -n poolproof rollout status --timeout 3m daemonset/poolproof-agent && kubectl -n poolproof logs daemonset/poolproof-agent"
wait_for 120 says '"decision":"allow"' ask 0 /v1/nodes/gpu-001

step "the node closes, and its kubelet restarts"
guest 'echo changed >>/usr/lib/x86_64-linux-gnu/libcuda.so.1'
wait_for 180 says /running. kubectl get node gpu-001 --show-labels
pod vision late
wait_for 90 says runtime.unchanged kubectl -n vision describe pod late
guest systemctl restart kubelet
# Once it has started a new pod, it has admitted all the old ones again.
kubectl -n poolproof delete pod poolproof-1
wait_for 240 kubectl -n poolproof wait --for condition=Ready pod/poolproof-1
says "Running $container" kubectl -n vision get pod trainer -o 'jsonpath={.status.phase} {..containerID}'
says Pending kubectl -n vision get pod late
kubectl -n vision exec trainer -- sleep 0
wait_for 20 says '"via":"exec"' kubectl -n poolproof logs -l app.kubernetes.io/name=poolproof --tail -1
incidents=$(ask 0 /v1/incidents)
[[ $incidents == *runtime.unchanged* && $incidents != *assignment.no-recent-breach* ]]

step "by default the gate stays off GPU nodes"
publish allowOnGpuNodes=false
wait_for 120 says "didn't match Pod's node affinity" kubectl -n poolproof describe pod poolproof-1

step passed
