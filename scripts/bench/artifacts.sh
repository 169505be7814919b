#!/usr/bin/env bash
# Times `verify bundle` beside cosign and `verify model` beside model-signing, each from process start.
# It needs 4 GiB of scratch space. The keyless bundle comes from the corpus in POOLPROOF_CORPUS.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"
need_corpus
need_debian hyperfine
need_debian openssl
need_conda cosign 3.0.4
need_pypi model_signing model_signing certifi pyOpenSSL

begin

# compare WHAT RUNS OURS THEIRS. hyperfine stops if either does not verify.
compare() {
  hyperfine --shell=none --warmup 1 --runs "$2" \
    --command-name "poolproof, $1" "$3" --command-name "${4%% *}, $1" "$4"
}

export COSIGN_PASSWORD=
cosign generate-key-pair
echo '{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}' >empty.json
head -c 1M /dev/urandom >artifact
cosign sign-blob --key cosign.key --use-signing-config=false --tlog-upload=false --yes \
  --bundle key.json artifact >/dev/null
compare "a bundle by key" 50 \
  "poolproof verify bundle key.json --artifact artifact --key cosign.pub" \
  "cosign verify-blob --bundle key.json --key cosign.pub --insecure-ignore-tlog --trusted-root empty.json artifact"

signatures=$POOLPROOF_CORPUS/signatures
cp "$signatures/sigstore-conformance/bundle-verify/happy-path-v0.3/bundle.sigstore.json" keyless.json
cp "$signatures/sigstore-conformance/a.txt" "$signatures/trusted-roots/public-good.json" .
identity=https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon
identity+=/.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main
issuer=https://token.actions.githubusercontent.com
compare "a keyless bundle" 50 \
  "poolproof verify bundle keyless.json --artifact a.txt --identity $identity --issuer $issuer --trusted-root public-good.json" \
  "cosign verify-blob --bundle keyless.json --certificate-identity $identity --certificate-oidc-issuer $issuer --trusted-root public-good.json a.txt"

# One file is one core's work for either program. The warm-up run leaves the model in the page cache.
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out model.key
openssl pkey -in model.key -pubout -out model.pub
for files in 8 1; do
  rm -rf model && mkdir model
  head -c 4G /dev/urandom | split --bytes $((4096 / files))M - model/weights-
  sync
  model_signing sign key model --private_key model.key --signature model.sig
  compare "4 GiB in $files file(s)" 5 \
    "poolproof verify model model --signature model.sig --key model.pub" \
    "model_signing verify key model --signature model.sig --public_key model.pub"
done
