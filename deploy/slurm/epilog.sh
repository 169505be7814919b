#!/bin/sh
# Epilog, on each GPU node. Slurm gives the node's GPUs to no other job until this has ended, and
# drains the node if it fails.
set -a
# shellcheck source=deploy/slurm/poolproof.env
. "${0%/*}/poolproof.env" || exit 1

# Slurm takes a hook that dies by a signal for a success, so poolproof runs as a child.
message=$(poolproof slurm epilog 2>&1) && exit 0
timeout 2 logger -t poolproof "job $SLURM_JOB_ID: $message"
exit 1
