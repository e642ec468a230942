# Prints how many tests passed and failed, by the closing lines of cmocka, pytest and tests/fuzz/run.sh.
/^\[  PASSED  \] [0-9]+ test/ { passed += $4 }
/^ *[0-9]+ FAILED TEST\(S\)/ { failed += $1 }
/^(=+ )?[0-9]+ [a-z]+.* in [0-9.]+s/ || /^fuzzers: [0-9]+ passed/ {
    for (i = 2; i <= NF; i++) {
        if ($i ~ /^passed/) passed += $(i - 1)
        if ($i ~ /^(failed|error)/) failed += $(i - 1)
    }
}
END { print passed + 0, failed + 0 }
