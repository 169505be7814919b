#!/usr/bin/env bash
# Signs what Slurm has on each node of each pool, and sends it to the gate.
set -euo pipefail
set -a
# shellcheck source=deploy/slurm/poolproof.env
source "$(dirname "$0")/poolproof.env"

now=$(date -u +%FT%T.%NZ)
queue=$(squeue --all --json)
read -ra pools <<<"$POOLPROOF_POOLS"
for pool in "${pools[@]}"; do
  poolproof import slurm - --pool "${pool%%=*}" --node "${pool#*=}" --observed-at "$now" \
    --key "$POOLPROOF_KEY" <<<"$queue"
done | curl --silent --show-error --fail-with-body --max-time 60 \
  ${POOLPROOF_CA:+--cacert "$POOLPROOF_CA"} --data-binary @- "$POOLPROOF_GATE/v1/evidence"
