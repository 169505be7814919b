#!/usr/bin/env bash
# Times the check of an SNP report beside snpguest, and of a TDX quote beside dcap-qvl. It needs the corpus.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"
need_corpus
need_debian hyperfine
[[ -x target/tools/snpguest/bin/snpguest ]] || cargo install --quiet --locked --root target/tools/snpguest snpguest@0.12.0
PATH=$PWD/target/tools/snpguest/bin:$PATH
cargo bench --locked --workspace --bench vm

begin
cp "$POOLPROOF_CORPUS"/platforms/{sev-snp/turin-v5,tdx/v5-body-4}/* .
csplit -sz "$POOLPROOF_CORPUS/hardware/sev-snp/roots/ask_ark_turin.pem" /BEGIN/ '{*}'
mv xx00 ask.pem
mv xx01 ark.pem
# snpguest needs both of its commands to check what poolproof's one does.
hyperfine --shell none --warmup 20 --runs 300 \
  'poolproof verify snp report.bin --cert vcek.pem' \
  'snpguest verify certs .' \
  'snpguest verify attestation . report.bin' \
  'poolproof verify tdx quote.bin --collateral collateral.json --at 2026-10-09T00:00:00Z' \
  'poolproof --version'
