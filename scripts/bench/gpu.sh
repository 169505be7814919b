#!/usr/bin/env bash
# Times the appraisal of one GPU, in process, beside NVIDIA's Python verifier. It needs the corpus.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"
need_corpus
need_debian faketime
peer=$PWD/target/tools/nv-local-gpu-verifier
python3 -m venv "$peer"
"$peer/bin/pip" install --quiet --disable-pip-version-check nv-local-gpu-verifier==2.7.3

cargo bench --locked --workspace --bench gpu
# The peer judges certificates by the clock, and writes a log where it runs.
script=$PWD/scripts/bench/gpu_peer.py
cd "$peer"
faketime --exclude-monotonic 2025-09-01 bin/python "$script"
