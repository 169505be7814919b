#!/bin/sh
# PrologSlurmctld. Slurm starts a job whose hook dies by a signal, so poolproof runs as a child
# here, and every end but success becomes a refusal.
set -a
# shellcheck source=deploy/slurm/poolproof.env
. "${0%/*}/poolproof.env" || exit 1

timeout --signal=KILL "$POOLPROOF_TIMEOUT" poolproof slurm prolog "$SLURM_JOB_ID"
status=$?
[ "$status" -eq 0 ] && exit 0
if [ "$status" -ne 1 ]; then
  message="poolproof refuses this job, since its hook failed with status $status. Tell the cluster's operator."
  timeout 2 scontrol notify "$SLURM_JOB_ID" "$message"
  timeout 2 logger -t poolproof "job $SLURM_JOB_ID: $message"
fi
exit 1
