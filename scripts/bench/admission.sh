#!/usr/bin/env bash
# Times the gate's webhook beside OPA, on 1,000 nodes with 26 hours of history. Then it times Bindings.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"
need_debian curl
need_debian wrk
need_conda opa 1.17.0
need_kubernetes

begin
export KUBECONFIG=$scratch/kubeconfig

poolproof demo --out . --gpus 8000 >/dev/null
printf '\n[max_age]\n"assignment.*" = "1h"\n"telemetry.*" = "1h"\noccupancy = "1h"\nartifacts = "1h"\n' >>poolproof.toml
poolproof-bench demo-history .
python3 "$scripts/bench/admission/fleet.py" prepare

"$scripts/control-plane.sh" . 22379 22380 26443 >plane.log &
until grep -q 'is up' plane.log; do sleep 1 && kill -0 $!; done
kubectl --cache-dir kube-cache create -f cluster.json >/dev/null
poolproof serve --kubernetes --listen 127.0.0.1:28470 --decision-log /dev/null 2>gate.log &
opa run --server --addr 127.0.0.1:28181 --skip-version-check --log-level error \
  "$scripts/bench/admission/peer.rego" peer.json &
until [[ -z $(kubectl get nodes -o name -l '!poolproof.node-restriction.kubernetes.io/pool') ]]; do sleep 2; done

until grep -q 'sealed the log' gate.log; do sleep 1; done

declare -A urls=([poolproof]=http://127.0.0.1:28470/v1/kubernetes/validate [opa]=http://127.0.0.1:28181/)
load() {
  wrk --threads 1 --script "$scripts/bench/admission/pods.lua" "$@"
}

for name in poolproof opa; do
  load --connections 1 --duration 5s "${urls[$name]}" -- answers | grep '^answer' >"$name.all"
  head -n 3000 "$name.all" >"$name.answers"
done
cmp poolproof.answers opa.answers
echo "both allow the same $(grep -c true opa.answers) of the first $(wc -l <opa.answers) pods"

for round in 0 1 2; do
  for evidence in still arriving; do
    for name in poolproof opa; do
      feeder=
      if [[ $evidence == arriving ]]; then
        python3 "$scripts/bench/admission/fleet.py" "feed-$name" "$round" &
        feeder=$!
      fi
      echo "$name, evidence $evidence: $(load --connections 16 --duration 10s "${urls[$name]}" | grep '^result')"
      [[ -z $feeder ]] || wait "$feeder"
    done
  done
done

kubectl --cache-dir kube-cache apply --server-side -f pods.json >/dev/null
for connections in 1 16; do
  echo "Bindings on $connections connections: $(wrk --threads 1 --script "$scripts/bench/admission/bindings.lua" \
    --connections $connections --duration 5s "${urls[poolproof]}" | grep '^result')"
done
curl -sf http://127.0.0.1:28470/metrics | grep '^poolproof_decisions'
