#!/usr/bin/env bash
# Runs fio on one node, against the tenant's storage. Its files stay in DIRECTORY: delete them after.
#   storage.sh soak DIRECTORY [SECONDS]    mixed I/O for a little over 72 h
#   storage.sh probe DIRECTORY [SECONDS]   random reads, for production: run it every minute
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/solo/common.sh
source "$here/common.sh"

# SIZE is that of each job's file. Make it larger than the storage's caches.
export SIZE=${SIZE:-64g}

run_fio() {
  DIRECTORY=$(realpath "$1")
  export DIRECTORY
  cd "$2"
  fio "$here/soak.fio" --output-format=json --output=fio.json "${@:3}"
}

case ${1:-} in
  soak)
    RUNTIME=${3:-259800} LOG_MSEC=${LOG_MSEC:-60000} run_fio "${2:?name the directory}" "$OUT/$NODE"
    ;;
  probe)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    RUNTIME=${3:-11} LOG_MSEC=${LOG_MSEC:-10000} run_fio "${2:?name the directory}" "$scratch" --section=rand-read
    mkdir -p "$OUT/$NODE/watch"
    cat rand-read_clat_hist.*.log >>"$OUT/$NODE/watch/rand-read_clat_hist.$(date -u +%F).log"
    awk '/"99.000000"/ && !seen++ { print "poolproof_read_p99_seconds", $3 / 1e9 }' fio.json | publish storage
    ;;
  *)
    sed -n '2,/^set/s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
