#!/usr/bin/env bash
# Times the import of a 1 GiB fio log, and measures its memory, beside awk summing the same file.
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"
need_debian hyperfine
need_debian mawk
need_debian /usr/bin/time time

begin

# One row for each I/O over 72 h, with latencies from 50 us to 50 ms.
mawk 'BEGIN {
  for (row = 0; bytes < 2^30; row++) {
    line = sprintf("%.0f, %.0f, %d, 4096, 0", 1767225600000 + 8 * row, 50000 * 1000 ^ (rand() ^ 3), row % 2)
    print line
    bytes += length(line) + 1
  }
}' >soak_clat.1.log
# shellcheck disable=SC2016 # These are awk's variables.
echo '{ sum[int($1 / 300000), $3] += $2 } END { print length(sum) }' >windows.awk
import="poolproof import fio soak_clat.1.log --pool p"

# shellcheck disable=SC2086 # The words are meant to be split.
/usr/bin/time --format 'peak memory: %M KiB' $import | wc --bytes
hyperfine --shell=none --warmup 1 --runs 5 "$import" "mawk -F, -f windows.awk soak_clat.1.log"
