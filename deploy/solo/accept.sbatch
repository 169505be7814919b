#!/usr/bin/env bash
# The acceptance tests under Slurm, on every node of the pool and its spares. OUT must be on a shared
# file system. From the checkout: sbatch --nodelist='gpu-[01-09]' deploy/solo/accept.sbatch /data
#SBATCH --job-name=poolproof-accept
#SBATCH --exclusive
#SBATCH --gpus-per-node=8
#SBATCH --time=3-06:00:00
set -euo pipefail
runbook=${RUNBOOK:-$SLURM_SUBMIT_DIR/deploy/solo}
export LAUNCH=${LAUNCH:-srun --overlap --mpi=pmix --ntasks-per-node=8}
on_each_node=(srun --overlap --ntasks-per-node=1)

"${on_each_node[@]}" "$runbook/node.sh" layout
"$runbook/fabric.sh" sweep
jobs=()
"${on_each_node[@]}" "$runbook/node.sh" counters & jobs+=($!)
"${on_each_node[@]}" "$runbook/storage.sh" soak "${1:?name a directory on the storage}" & jobs+=($!)
"$runbook/fabric.sh" soak
for job in "${jobs[@]}"; do
  wait "$job"
done
