#!/usr/bin/env bash
# Prints a site's folder as values for the chart, without its drafts, its secrets and a gate's store.
# Usage: site-values.sh SITE > site.yaml
set -euo pipefail
cd "${1:?name the folder of a site}"
if [[ ! -f poolproof.toml ]]; then
  echo "$1 has no poolproof.toml" >&2
  exit 2
fi

printf 'site:\n  files:\n'
bytes=0
find -L . -mindepth 1 \( -name '.*' -o -path ./evidence/gate -o -path ./drafts -o -name '*.token' \) -prune \
  -o -type f -print | sort | while IFS= read -r path; do
  grep -q 'PRIVATE KEY' "$path" && continue
  name=${path#./} bytes=$((bytes + $(wc -c <"$path")))
  if ((bytes > 1 << 20)); then
    echo "the site is larger than a ConfigMap's 1 MiB: remove old statements from evidence/, or use site.volume" >&2
    exit 2
  fi
  printf "    '%s': '%s'\n" "${name//\'/\'\'}" "$(base64 <"$path" | tr -d '\n')"
done
