#!/bin/sh
# As RUSTC_WRAPPER, it has rustc report the coverage of our own crates to libFuzzer.
case " $* " in
  *' --crate-name poolproof_'*)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
      -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
      -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
  *) exec "$@" ;;
esac
