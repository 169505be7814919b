#!/usr/bin/env bash
# Prints a site's folder as values for the chart, without its evidence, drafts and secrets.
# Usage: site-values.sh SITE > site.yaml
set -euo pipefail
cd "${1:?name the folder of a site}"
if [[ ! -f poolproof.toml ]]; then
  echo "$1 has no poolproof.toml" >&2
  exit 2
fi

printf 'site:\n  files:\n'
find -L . -mindepth 1 \( -name '.*' -o -path ./evidence -o -path ./drafts -o -name '*.token' \) -prune \
  -o -type f -print | sort | while IFS= read -r path; do
  grep -q 'PRIVATE KEY' "$path" && continue
  name=${path#./}
  printf "    '%s': '%s'\n" "${name//\'/\'\'}" "$(base64 <"$path" | tr -d '\n')"
done
