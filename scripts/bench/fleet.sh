#!/usr/bin/env bash
# Times `check` on 10,000 and on 100,000 GPUs beside the bare work of verifying their signatures, and
# then what one document and one decision cost a gate that holds either fleet.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

need_debian curl
need_debian /usr/bin/time time
begin

for nodes in 1250 12500; do
  poolproof-bench fleet $nodes $nodes
  echo "$nodes nodes, $(du -sh --apparent-size $nodes/evidence | cut -f1):"
  for _ in 1 2 3; do
    /usr/bin/time --format '  floor  %e s, %M KiB' poolproof-bench floor $nodes
    /usr/bin/time --format '  check  %e s, %M KiB' poolproof check --site $nodes >verdict
    grep -q "^ALLOW.* $nodes of $nodes nodes" verdict
  done
done

serve 28470 --site 1250 --store 1250-store
small=$!
serve 28471 --site 12500 --store 12500-store
poolproof-bench costs 1250 http://127.0.0.1:28470 12500 http://127.0.0.1:28471
echo "the gates have $(memory $small VmRSS) and $(memory $! VmRSS) MiB"
