# shellcheck shell=bash
# What the benchmarks share. Each starts in the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
export scripts=$PWD/scripts

# begin: builds, and goes to a scratch folder on a disk. That goes with the script, and so do its jobs.
begin() {
  cargo build --release --locked
  PATH=$(realpath "${CARGO_TARGET_DIR:-target}")/release:$PATH
  scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/poolproof-bench.XXXXXX")
  trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
  cd "$scratch"
}

# serve PORT OPTION...: starts a gate in the background, and waits until it is ready.
serve() {
  poolproof serve --listen "127.0.0.1:$1" --decision-log /dev/null "${@:2}" 2>"gate-$1.log" &
  until curl -sf "http://127.0.0.1:$1/readyz" >/dev/null; do sleep 0.2 && kill -0 $!; done
}

# memory PID FIELD: a field of /proc/PID/status, in MiB.
memory() {
  awk -v field="$2:" '$1 == field { printf "%.1f", $2 / 1024 }' "/proc/$1/status"
}

# stand_in_node: makes the folder `host`, which replays a real capture of eight H100s, and a site for it.
stand_in_node() {
  "$scripts/stand-in-host.sh" host slurm <"$POOLPROOF_CORPUS/tools/nvidia-smi-xml/v12-h100-x8.xml"
  PATH=$scripts/../testdata/stand-ins:$PATH
  poolproof init --agents --node gpu-1 >/dev/null
}
