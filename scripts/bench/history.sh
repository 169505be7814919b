#!/usr/bin/env bash
# Measures what history costs a gate: disk, memory, the time to start, and a decision.
# The arguments choose among `day`, `folder` and `database`, and NODES lists the sizes of the large fleets.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

need_debian curl
need_debian /usr/bin/time time
need_postgresql
begin
export POOLPROOF_ADVISORIES_URL=off
url=http://127.0.0.1:28470
"$scripts/postgresql.sh" postgres 25434 &>postgres.log &
until grep -q 'ready to accept' postgres.log; do sleep 0.5 && kill -0 $!; done
sql() { psql -XAt postgres://poolproof@127.0.0.1:25434/postgres -c "$1"; }

# new_site NODES STORE: sets `nodes`, and `store` to the options for a `folder` or a `database`.
new_site() {
  nodes=$1 store=()
  rm -rf site
  sql 'SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public' >/dev/null
  [[ $2 == folder ]] || store=(--database postgres://poolproof@127.0.0.1:25434/postgres)
  poolproof-bench fleet site "$nodes"
  poolproof key new site/keys/gate >/dev/null
  sed -i "s/ \"occupancy\", \"assignment/ \"assignment/; s/^namespaces = .*/namespaces = [$(printf '"team-%s", ' {0..19})]/" site/poolproof.toml
  cat >>site/poolproof.toml <<'TOML'

[[signers]]
name = "gate"
keys = ["keys/gate.pub"]
kinds = ["occupancy", "identity"]
pools = ["*"]

[[system.workloads]]
namespace = "platform"
service_accounts = ["default"]
images = ["registry.example.com/*"]
TOML
}

start() {
  local began=$EPOCHREALTIME
  serve 28470 --site site --key site/keys/gate.key "${store[@]}"
  gate=$!
  ready=$(awk -v began="$began" -v now="$EPOCHREALTIME" -v ticks="$(getconf CLK_TCK)" -v nodes="$nodes" \
    '{ cpu = ($14 + $15) / ticks; printf "%.1f s, with %.1f s of CPU (%.2f ms a node)", now - began, cpu, 1000 * cpu / nodes }' /proc/$gate/stat)
}
stop() { kill $gate && wait $gate; }
seal() { until grep -q 'sealed the log' gate-28470.log; do sleep 0.5 && kill -0 $gate; done; }

# bytes FOLDER: the size of a folder of objects, for one node.
bytes() {
  if ((${#store[@]})); then
    sql "SELECT sum(octet_length(bytes)) / $nodes FROM poolproof_objects WHERE name LIKE '$1/%'"
  else
    echo $(($(cat site/evidence/gate/"$1"/* | wc -c) / nodes))
  fi
}

# day STORE HOURS [OPTION]: twenty nodes at the agent's own rate. Their last hour goes through the gate.
day() {
  echo "20 nodes, $2 hours, in a $1 ${3:-}"
  new_site 20 "$1"
  poolproof-bench history site --ago $((60 * $2 + 61)) --full $((60 * $2)) "${store[@]}" "${@:3}"
  start
  seal
  local segments=$((24 * $(bytes segments) / $2)) checkpoint
  checkpoint=$(bytes checkpoints)
  ((!${#store[@]})) || echo "  the table takes $(sql "SELECT round(pg_total_relation_size('poolproof_objects')::numeric / sum(octet_length(bytes)), 2) FROM poolproof_objects") times its bytes"
  stop
  rm -rf site/evidence/gate/summaries
  ((!${#store[@]})) || sql "DELETE FROM poolproof_objects WHERE name LIKE 'summaries/%'" >/dev/null
  start
  poolproof-bench history site --full 60 --gate $url
  sleep 2 && stop
  echo "  bytes for a node and day: $segments in segments, $((24 * checkpoint)) in checkpoints, $((24 * $(bytes summaries))) in summaries"
}

# large STORE NODES [OPTION]: 26 hours, of which the last ten minutes are at the agent's own rate.
large() {
  echo "$2 nodes, 26 hours, in a $1 ${3:-}"
  new_site "$2" "$1"
  poolproof-bench history site --ago $((26 * 60 + 20)) --brief $((26 * 60)) --full 10 "${store[@]}" "${@:3}"
  start
  seal
  echo "  with no checkpoint: ready in $ready; $(memory $gate VmHWM) MiB at most once it has sealed the log"
  echo "  a checkpoint has $(bytes checkpoints) bytes a node"
  stop
  # The most that can follow a checkpoint.
  poolproof-bench history site --full 2 "${store[@]}"
  start
  echo "  with a checkpoint: ready in $ready, after $(grep -o '[0-9,]* stored documents' gate-28470.log)"
  poolproof-bench history site --full 2 --gate $url
  curl -sf $url/metrics >/dev/null
  echo "  the gate has $(memory $gate VmRSS) MiB, and had $(memory $gate VmHWM) at most"
  stop
  ((!${#store[@]})) || poolproof export --site site "${store[@]}" >/dev/null
  /usr/bin/time --format '  check: %e s, %M KiB' poolproof check --site site >verdict
  grep -q "^ALLOW.* $nodes of $nodes nodes" verdict
}

parts=("$@")
(($#)) || parts=(day folder database)
for part in "${parts[@]}"; do
  if [[ $part == day ]]; then
    day folder 1
    day folder 25
    day folder 1 --unchained
    day folder 25 --unchained
    day database 25
  else
    for count in ${NODES:-1250 12500}; do large "$part" "$count"; done
    [[ $part == database ]] || large folder 1250 --unchained
  fi
done
