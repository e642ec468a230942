#!/bin/bash
# matrix.sh [14|16|17|18|valgrind]...: the plugin's tests on conda-forge's servers, and on the system's under valgrind.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Tests with little WAL, which between them reach every file of the plugin.
under_valgrind="one_session or every_type or cannot_be_printed or EUC_JP or WIN1252 or SQL_ASCII or on_and_off
    or leaves_nothing or damaged"

test_major() {
    local listed arguments folder=$PWD/build/plugin-$1
    listed=$(tests/python -m rig pgxs "$1") || return
    mapfile -t arguments <<<"$listed"
    mkdir -p "$folder"
    make --silent -C "$folder" -f "$PWD/plugin/Makefile" "${arguments[@]}" WERROR=-Werror || return
    env "${arguments[0]}" CDCPROTO_TEST_PLUGIN="$folder/cdcproto.so" \
        tests/python -m pytest -q tests/plugin -k "not too_large"
}

test_valgrind() {
    tests/packages.sh valgrind && make --silent plugin || return
    CDCPROTO_TEST_VALGRIND=1 tests/python -m pytest -q --timeout 900 tests/plugin -k "${under_valgrind//$'\n'/}"
}

[ $# -gt 0 ] || set -- 14 16 17 18 valgrind
status=0
for target; do
    echo "== PostgreSQL: $target"
    if [ "$target" = valgrind ]; then test_valgrind; else test_major "$target"; fi || status=1
done
exit $status
