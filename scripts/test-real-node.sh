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

# publish [HELM_OPTION]...: the options stay for later calls.
values=(--set image.repository=registry.example.com/poolproof --set replicas=2 --set store.size=1Gi
  --set 'agent.clear={reset}' --set agent.period=10s --set servicesSecret=services)
publish() {
  values+=("$@")
  "$checkout/deploy/helm/site-values.sh" site >site.yaml
  helm upgrade --install poolproof "$checkout/deploy/helm/poolproof" -n poolproof -f site.yaml "${values[@]}" >/dev/null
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
    -H "authorization: Bearer $(<operator.token)" "https://localhost:8470$2"
}

step "a node joins"
start_cluster
busybox=$(import_busybox)
import_poolproof >/dev/null
wait_for 180 says ' 2' kubectl get node gpu-001 -o 'jsonpath= {.status.allocatable.nvidia\.com/gpu}'
kubectl label node gpu-001 nvidia.com/gpu.present=true
for namespace in gpu-operator poolproof vision games; do kubectl create namespace $namespace; done
kubectl label namespace vision poolproof/class=sensitive

step "the gate needs a volume, and stays off GPU nodes"
poolproof init --from-cluster --site site
sed -i 's/^\[pools\.gpus\]/&\ndedicated_to = "vision"/' site/poolproof.toml
cat >>site/poolproof.toml <<END

[tenants.vision]
namespaces = ["vision"]

[limits]
telemetry_window_minutes = 1

[[callers]]
name = "operator"
token = "$(poolproof key token operator.token | grep -o 'sha256:[0-9a-f]*')"
may = ["verdicts"]
END
kubectl -n poolproof create secret generic poolproof-signer \
  --from-file site/keys/gate.key --from-file site/keys/nodes-ca.key --from-file site/keys/nodes-ca.pem
kubectl -n poolproof create secret generic services --from-literal POOLPROOF_ADVISORIES_URL=off
says 'no default StorageClass' publish
for replica in 0 1; do
  guest install -d -o 65532 /volumes/$replica
  kubectl create -f - <<END
{apiVersion: v1, kind: PersistentVolume, metadata: {name: store-$replica},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /volumes/$replica}}}
END
done
publish
wait_for 90 says "didn't match Pod's node affinity" kubectl -n poolproof describe pod poolproof-0
publish --set allowOnGpuNodes=true
wait_for 240 says ' 2' kubectl -n poolproof get statefulset poolproof -o 'jsonpath= {.status.readyReplicas}'

step "statements in the site reach both replicas"
kubectl -n poolproof get secret poolproof-tls -o 'jsonpath={.data.ca\.crt}' | base64 -d >ca.crt
kubectl -n poolproof port-forward service/poolproof 8470 >/dev/null &
wait_for 240 poolproof draft --site site --pool gpus --gate https://localhost:8470 --ca ca.crt --token-file operator.token
sign=$(grep 'poolproof sign' waited.log)
for kind in architecture pentest release; do
  sed -e "s/^pool:.*/pool: gpus/; s/^tested_at:.*/tested_at: $(date -u +%FT%TZ)/; s/sha256:.*/${busybox#*@}/" \
    -e "s/^until:.*/until: $(date -ud tomorrow +%FT%TZ)/" "$checkout/testdata/small-pool/statements/$kind.yaml" >site/drafts/gpus/$kind.yaml
done
printf 'kind: advisories\npool: gpus\ncomplete_through: %(%F)T\nbulletins: []\n' >site/drafts/gpus/advisories.yaml
bash -c "$sign --observed-at $(date -u +%FT%TZ)"
publish
for replica in 0 1; do wait_for 240 says '"decision":"allow"' ask $replica /v1/nodes/gpu-001; done

step "a sensitive pod runs, and its process on a GPU is its own"
pod vision trainer
kubectl -n vision wait --for condition=Ready pod/trainer --timeout 3m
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
publish --set 'agent.attest={tpm}'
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

step passed
