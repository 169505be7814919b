#!/usr/bin/env bash
# Measures how many documents a second each store takes, and how soon two replicas agree.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

need_debian curl
need_postgresql
begin

poolproof-bench fleet site 1000
chmod a+x .
"$scripts/postgresql.sh" postgres 25432 &>postgres.log &
until grep -q 'ready to accept' postgres.log; do sleep 0.5 && kill -0 $!; done
database=postgres://poolproof@127.0.0.1:25432/postgres

echo "A folder:"
serve 28470 --site site --store store
poolproof-bench ingest site http://127.0.0.1:28470
kill $!

echo "PostgreSQL:"
serve 28471 --site site --database $database
poolproof-bench ingest site http://127.0.0.1:28471

echo "Two replicas on it:"
serve 28472 --site site --database $database
poolproof-bench agree site http://127.0.0.1:28471 http://127.0.0.1:28472
