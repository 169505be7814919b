#!/usr/bin/env bash
# Plays a month of an autoscaled pool on a real control plane, with a fast clock. It needs root, and
# makes a network namespace of its own. Run nothing heavy beside it: its agents must keep up.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

need_debian faketime
need_debian ip iproute2
need_unpacked docker-registry docker-registry
need_conda cosign 3.0.4
need_conda crane 0.21.6
need_kubernetes
need_conda helm 4.2.0 kubernetes-helm

cargo test --workspace --locked --tests --no-run
exec unshare --net sh -c 'ip link set lo up && cargo test --workspace --offline --tests -- --ignored --nocapture agent::month'
