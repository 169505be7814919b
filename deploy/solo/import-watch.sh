#!/usr/bin/env bash
# Signs the last two days of production's series, which hold the 24 h that the rules judge. Run it
# every five minutes, in the site's folder.
#   import-watch.sh POOL KEY
set -euo pipefail
pool=${1:?name the pool} key=${2:?name the key} out=${OUT:-results}
days=("$(date -u -d yesterday +%F)" "$(date -u +%F)")
status=0

# refresh NAME FORMAT PATTERN OPTION...: imports the files that match it, where DAY is either day.
refresh() {
  local files=() day draft=$out/$1.part
  for day in "${days[@]}"; do
    mapfile -t -O "${#files[@]}" files < <(compgen -G "$out/${3/DAY/$day}")
  done
  # A signal that fails keeps its last document, which expires, and does not hold up the others.
  if poolproof import "$2" "${files[@]}" --pool "$pool" --key "$key" "${@:4}" >"$draft"; then
    mv "$draft" "evidence/$pool.$1.jsonl"
  else
    status=1
  fi
}

refresh probe nccl-tests 'probe.DAY.log' --as probe
refresh counters counters '*/watch/counters.DAY.txt' --as retransmits --as congestion
refresh storage fio '*/watch/rand-read_clat_hist.DAY.log' --as storage-latency
refresh foreign csv '*/watch/foreign.DAY.csv' --as foreign-path
refresh management csv '*/watch/management.DAY.csv' --as management
exit $status
