#!/usr/bin/env bash
# Runs the tests against each of cargo-mutants' mutants of the code that decides, and fails if one
# survives that testdata/surviving-mutants.txt does not judge. For the options, pass --help.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
need_corpus
need_debian prlimit util-linux

tools=$PWD/target/tools
PATH=$PATH:$tools/cargo-mutants/bin
command -v cargo-mutants >/dev/null || cargo install --locked --root "$tools/cargo-mutants" cargo-mutants@27.1.0
if [[ ! -d $tools/tree-sitter ]]; then
  python3 -m venv "$tools/tree-sitter"
  "$tools/tree-sitter/bin/pip" install --quiet --disable-pip-version-check tree-sitter==0.27.0 tree-sitter-rust==0.24.2
fi
exec "$tools/tree-sitter/bin/python" -B -u scripts/mutants/main.py "$@"
