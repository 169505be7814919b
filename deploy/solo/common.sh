# shellcheck shell=bash
# What the runbook's scripts share. OUT is where results go, and TEXTFILES is node_exporter's folder.

NODE=${NODE:-$(hostname -s)}
OUT=$(realpath -m "${OUT:-results}")
export NODE
mkdir -p "$OUT/$NODE"

# mark: says where and when the output that follows was taken.
mark() {
  printf '# node: %s\n# time: %s\n' "$NODE" "$(date -u +%FT%TZ)"
}

# every SECONDS FOR COMMAND...: runs it now, and again until it has run once after FOR seconds.
every() {
  local pause=$1 end=$((SECONDS + $2)) began
  while began=$SECONDS; "${@:3}"; ((began < end)); do
    sleep $((began + pause > SECONDS ? began + pause - SECONDS : 0))
  done
}

# publish NAME: gives the metrics on standard input to node_exporter, if TEXTFILES is set.
publish() {
  if [[ -z ${TEXTFILES:-} ]]; then
    cat >/dev/null
    return
  fi
  { cat; echo "poolproof_watched_at_seconds{part=\"$1\"} $(date +%s)"; } >"$TEXTFILES/$1.part"
  mv "$TEXTFILES/$1.part" "$TEXTFILES/poolproof-$1.prom"
}
