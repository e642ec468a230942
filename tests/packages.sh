#!/bin/bash
# Installs the Debian or Ubuntu packages that are missing for: build, demo, test, lint, valgrind, fuzz, bench.
# GCC, Python, Java and Maven are needed in newer versions than those systems have, and are left to you.
set -euo pipefail

build=(build-essential pkg-config libpq-dev librdkafka-dev libcurl4-openssl-dev libjansson-dev libyaml-dev
    libmicrohttpd-dev libprotobuf-c-dev protobuf-c-compiler libssl-dev libxxhash-dev uthash-dev unixodbc-dev)
services=(protobuf-compiler libprotobuf-dev)
tests=(libcmocka-dev openssl odbc-postgresql odbc-mariadb mariadb-server libsqliteodbc gnucobol locales)
linters=(clang-format-22 clang-tidy-22 shellcheck libcmocka-dev)

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so nothing is installed for you. $0 lists what is needed." >&2
    exit 0
fi

apt_get() {
    local become=()
    [ "$(id -u)" = 0 ] || become=(sudo)
    "${become[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

updated=
update_lists() {
    [ -n "$updated" ] || apt_get update
    updated=yes
}

install() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    update_lists
    apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# pg_config on Debian answers for the newest server that is installed.
postgres_major() {
    find /usr/lib/postgresql -path '*/bin/postgres' 2>/dev/null | cut -d/ -f5 | sort -n | tail -1 || true
}

# require NAME VERSION COMMAND...: the first number that the command prints must be that version or a later one.
require() {
    local name=$1 oldest=$2 found
    shift 2
    found=$("$@" 2>/dev/null | grep -Eo '[0-9]+(\.[0-9]+)*' | head -n 1) || true
    printf '%s\n' "$oldest" "${found:-0}" | sort --check=quiet --version-sort && return
    echo "The test services need $name $oldest or later, and $1 is ${found:-missing}. Put it first on the PATH." >&2
    exit 1
}

install_services() {
    require Java 25 javac --version
    require Maven 3.10 mvn --batch-mode --version
    install "${services[@]}"
}

install "${build[@]}"
[ -n "$(postgres_major)" ] || install postgresql
install "postgresql-server-dev-$(postgres_major)"

for purpose; do
    case $purpose in
    build) ;;
    demo) install_services ;;
    test)
        install_services
        install "${tests[@]}" "postgresql-$(postgres_major)-postgis-3"{,-scripts}
        ;;
    lint) install "${linters[@]}" ;;
    valgrind) install valgrind ;;
    fuzz) install clang-22 libclang-rt-22-dev ;;
    bench)
        install_services
        install openssl odbc-postgresql "postgresql-$(postgres_major)-wal2json" "postgresql-$(postgres_major)-decoderbufs"
        ;;
    *)
        echo "usage: $0 [build|demo|test|lint|valgrind|fuzz|bench]..." >&2
        exit 2
        ;;
    esac
done
