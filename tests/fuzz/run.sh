#!/bin/bash
# run.sh BUILD NAME...: runs each fuzzer from its seeds. The run is short and seeded unless FUZZ_SECONDS is set.
set -euo pipefail

build=$1
shift
passed=0 failed=0

for name; do
    corpus=$build/corpus/$name
    if [ -n "${FUZZ_SECONDS:-}" ]; then
        length=("-max_total_time=$FUZZ_SECONDS")
    else
        length=(-seed=1 -runs=20000 -max_total_time=10)
        rm -rf "$corpus"
    fi
    mkdir -p "$corpus"
    seeds=()
    [ ! -d "tests/fuzz/seeds/$name" ] || seeds=("tests/fuzz/seeds/$name")
    log=$build/$name.log
    if "$build/tests/fuzz/fuzz_$name" "${length[@]}" "-artifact_prefix=$build/$name-" "$corpus" "${seeds[@]}" \
        >"$log" 2>&1; then
        echo "fuzz_$name: $(tail -n 1 "$log")"
        passed=$((passed + 1))
    else
        tail -n 60 "$log"
        echo "fuzz_$name failed: see $log"
        failed=$((failed + 1))
    fi
done
echo "fuzzers: $passed passed, $failed failed"
[ "$failed" = 0 ]
