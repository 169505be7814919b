#!/usr/bin/env bash
# Runs the tests that need the corpus or real programs, and installs those programs first.
# POOLPROOF_CORPUS names the corpus; by default it is ../shared/corpus, beside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

corpus=${POOLPROOF_CORPUS:-../shared/corpus}
if [[ ! -f $corpus/tools/EXPECTED.tsv ]]; then
  echo "no corpus in $corpus: set POOLPROOF_CORPUS" >&2
  exit 2
fi
POOLPROOF_CORPUS=$(realpath "$corpus")
export POOLPROOF_CORPUS

need_debian openssl
need_debian cvc5
need_debian git
need_debian swtpm
need_debian tpm2_quote tpm2-tools
need_pypi check-jsonschema
need_pypi pre-commit
need_conda cosign 3.0.4

cargo test --workspace --locked --tests -- --ignored "$@"
