#!/usr/bin/env bash
# Fuzzes each target of fuzz/src/targets.rs, or those that are named, for FUZZ_SECONDS each (300).
# What breaks one lands in target/fuzz/found. Once it is fixed, write a small input that shows the
# same fault to testdata/hostile/TARGET/, where the tests run it.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
need_corpus
need_debian c++ g++
need_debian swtpm
need_debian zstd
need_debian tpm2_quote tpm2-tools

out=$PWD/target/fuzz
if [[ ! -d $out/inputs ]]; then
  cargo build --workspace --locked
  PATH=$PWD/target/debug:$PATH fuzz/seeds.sh "$out/inputs"
  rm -r "$out/inputs/made"
fi
# The same versions as the product's.
cp Cargo.lock fuzz/
RUSTC_WRAPPER=$PWD/fuzz/instrument.sh cargo build --manifest-path fuzz/Cargo.toml --target-dir "$out"

cd "$out"
mkdir -p found
fuzz() {
  POOLPROOF_FUZZ=$1 debug/poolproof-fuzz "inputs/$1" -max_total_time="${FUZZ_SECONDS:-300}" -max_len=65536 \
    -timeout=10 -rss_limit_mb=1024 -artifact_prefix="found/$1-" &>"$1.log"
  local status=$?
  echo "$1: $(grep -E '^#[0-9]+' "$1.log" | tail -n 1 | cut -c1-50); $(tail -n 1 "$1.log" | cut -c1-150)"
  return $status
}
export -f fuzz
# shellcheck disable=SC2016 # The inner shell expands it.
{ if (($#)); then printf '%s\n' "$@"; else ls inputs; fi; } | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$0"'
