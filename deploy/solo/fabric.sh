#!/usr/bin/env bash
# Runs all-reduce over the pool, from one place. LAUNCH is the command that starts one rank for each
# GPU, such as "srun --mpi=pmix --ntasks-per-node=8" or "mpirun -x NCCL_ALGO -hostfile hosts".
#   fabric.sh sweep            every size from 8 KiB to 8 GiB, once
#   fabric.sh soak [SECONDS]   one size, again and again, for a little over 48 h
#   fabric.sh probe            that size once, for production: run it every minute
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/solo/common.sh
source "$here/common.sh"

# Tree, NVLS and SHARP can beat the NICs' rate, and then the result says nothing about the links.
export NCCL_ALGO=Ring

all_reduce() {
  local launch
  read -ra launch <<<"${LAUNCH:?name the launcher}"
  echo "# time: $(date -u +%FT%TZ)"
  "${launch[@]}" "${ALL_REDUCE:-all_reduce_perf}" -g 1 -c 1 "$@" 2>&1 || echo "# failed: exit $?"
}

case ${1:-} in
  sweep)
    all_reduce -b 8K -e 8G -f 2 >"$OUT/sweep.log"
    ;;
  soak)
    # Each run is long enough for the links to be busy nearly all the time.
    [[ ! -e $OUT/soak.log ]] || mv --backup=numbered "$OUT/soak.log" "$OUT/soak.log.old"
    every 1 "${2:-173400}" all_reduce -b 1G -e 1G -n 2000 >"$OUT/soak.log"
    ;;
  probe)
    all_reduce -b 1G -e 1G -n 20 | tee -a "$OUT/probe.$(date -u +%F).log" |
      awk '/Avg bus bandwidth/ { rate = $NF * 1e9 } END { printf "poolproof_probe_bytes_per_second %.0f\n", rate }' |
      publish probe
    ;;
  *)
    sed -n '2,/^set/s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
