#!/usr/bin/env bash
# Runs a Kubernetes control plane on loopback for tests and benchmarks, and writes DIR/kubeconfig.
# Its programs end when this script does, however that ends.
# `scheduler` adds the scheduler and some controllers. `node` adds all of them, and listens for the
# guest of scripts/real-node.
# Usage: control-plane.sh DIR ETCD_PORT PEER_PORT API_PORT [scheduler|node]
set -euo pipefail
cd "$1"
if [[ ${5-} == node ]]; then
  address=192.0.2.1 reconciler=lease controllers='*'
else
  address=127.0.0.1 reconciler=none
  controllers=$(printf '%s-controller,' deployment replicaset job daemonset serviceaccount resourceclaim \
    root-ca-certificate-publisher resourcequota)
fi
etcd=http://127.0.0.1:$2 peer=http://127.0.0.1:$3 api=https://$address:$4
mkdir -p plane

start() {
  setpriv --pdeathsig KILL "$@" >"plane/$1.log" 2>&1 &
}

# kubeconfig FILE USER GROUP
kubeconfig() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,$3" >>plane/tokens.csv
  cat >"$1" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "$api", certificate-authority: "$PWD/plane/ca.crt"}}]
users: [{name: user, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: user}}]
current-context: test
END
}

certificate=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 60)
"${certificate[@]}" -keyout plane/ca.key -out plane/ca.crt -subj /CN=test 2>/dev/null
"${certificate[@]}" -keyout plane/tls.key -out plane/tls.crt -subj /CN=api -CA plane/ca.crt \
  -CAkey plane/ca.key -addext subjectAltName=IP:$address,IP:10.96.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
kubeconfig kubeconfig admin system:masters
kubeconfig plane/scheduler system:kube-scheduler none
kubeconfig plane/controllers system:kube-controller-manager none
kubeconfig plane/kubelet system:node:gpu-001 system:nodes
kubeconfig plane/services services system:masters

start etcd --data-dir plane/etcd --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
  --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
start kube-apiserver --etcd-servers="$etcd" --bind-address=$address --advertise-address=$address \
  --secure-port="$4" --endpoint-reconciler-type=$reconciler --service-cluster-ip-range=10.96.0.0/24 \
  --tls-cert-file=plane/tls.crt --tls-private-key-file=plane/tls.key --token-auth-file=plane/tokens.csv \
  --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --allow-privileged=true \
  --service-account-key-file=plane/ca.crt --service-account-signing-key-file=plane/ca.key \
  --service-account-issuer="$api" --kubelet-preferred-address-types=InternalIP
until kubectl --kubeconfig kubeconfig get --raw /readyz &>/dev/null; do
  if ((SECONDS > 80)); then
    tail -n 3 plane/*.log
    exit 1
  fi
  sleep 0.5
done

if [[ -n ${5-} ]]; then
  alone=(--bind-address=127.0.0.1 --secure-port=0 --leader-elect=false)
  start kube-scheduler --kubeconfig=plane/scheduler "${alone[@]}"
  start kube-controller-manager --kubeconfig=plane/controllers --use-service-account-credentials \
    --controllers="${controllers%,}" --root-ca-file=plane/ca.crt "${alone[@]}"
fi
echo "the control plane is up"
wait
