#!/usr/bin/env bash
# Runs PostgreSQL on loopback for tests and benchmarks, as postgres://poolproof@127.0.0.1:PORT/postgres.
# Its data stays in DIR from one run to the next. With DIR/tls.crt and DIR/tls.key it offers TLS.
# Usage: postgresql.sh DIR PORT
set -euo pipefail
mkdir -p "$1"
cd "$1"
as_owner=()
if [[ $EUID -eq 0 ]]; then
  # It refuses to run as root.
  chmod a+x ..
  chown -R nobody .
  as_owner=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi
[[ -d data ]] || "${as_owner[@]}" initdb --no-sync --auth trust --username poolproof --locale C data
tls=()
[[ ! -e tls.key ]] || tls=(-c ssl=on -c "ssl_cert_file=$PWD/tls.crt" -c "ssl_key_file=$PWD/tls.key")
exec "${as_owner[@]}" postgres -D data -h 127.0.0.1 -p "$2" -k '' "${tls[@]}"
