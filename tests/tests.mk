# The demo, tests, linters, fuzzers and benchmark. Included by the top Makefile; see docs/development.md.
# A target that installs packages builds in a second make, since pkg-config is asked when make starts.

CORES := $(shell nproc)
AGAIN = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))
PYTHON = CDCPROTO_TEST_BINARY=$(abspath $(BUILD))/cdcproto CDCPROTO_TEST_PLUGIN=$(abspath $(BUILD))/plugin/cdcproto.so \
	PG_CONFIG=$(PG_CONFIG) tests/python

.PHONY: demo test test-programs test-unit test-e2e soak fuzz fuzzers bench

demo:
	@tests/packages.sh demo
	@+$(AGAIN) --silent all
	@$(PYTHON) tests/demo.py

test:
	@tests/packages.sh test
	@+$(AGAIN) test-programs
	@+$(MAKE) --no-print-directory --keep-going -j1 test-unit test-e2e

test-programs: all $(UNIT_TESTS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do $$test || { echo "$$test failed"; status=1; }; done; exit $$status

# These tests mostly wait, so there are more workers than cores.
WORKERS ?= 4
MARKERS ?= $(if $(SLOW),(slow or not slow),not slow)$(if $(SANITIZE), and not memory)
TESTS ?= tests

test-e2e: test-programs
	$(PYTHON) -m pytest -q -n $(WORKERS) --dist loadfile --durations 10 -m '$(MARKERS)' $(TESTS)

soak:
	@tests/packages.sh test
	@+$(AGAIN) all
	CHAOS_FAULTS=350 $(PYTHON) -m pytest -s --timeout 0 tests/e2e/test_chaos.py
	CHAOS_FAULTS=150 CHAOS_BROKERS=3 CHAOS_SEED=2 $(PYTHON) -m pytest -s --timeout 0 tests/e2e/test_chaos.py
	MIGRATION_SEQUENCES=5000 $(PYTHON) -m pytest -s --timeout 0 tests/e2e/test_migrations.py
	FULL_SIZE=1 $(PYTHON) -m pytest -s --timeout 0 tests/e2e/test_memory.py

FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_PROGRAMS := $(FUZZERS:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

fuzz:
	@tests/packages.sh fuzz
	@+$(AGAIN) fuzzers BUILD=$(BUILD)/fuzz CC=clang-22 CFLAGS='$(FUZZ_CFLAGS)'
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZERS)

fuzzers: $(FUZZ_PROGRAMS)

$(FUZZ_PROGRAMS): %: %.o $(BUILD)/libsidecar.a
	$(LINK) -fsanitize=fuzzer

# It answers the catalog queries itself.
$(BUILD)/tests/fuzz/fuzz_pgoutput: LDFLAGS += -Wl,--wrap=cdc_pg_describe,--wrap=cdc_pg_describe_types

-include $(FUZZ_PROGRAMS:=.d)

sources = $(shell find .ci proto plugin sidecar sql regress tests -type f \( $(1) \) 2>/dev/null)
C_FILES = $(call sources,-name '*.[ch]')
SHELL_FILES = .ci/run tests/python $(call sources,-name '*.sh')
TYPED_PYTHON = $(call sources,-name '*.py' ! -name 'test_*' ! -name conftest.py)
TIDY_FLAGS = $(SIDECAR_CPPFLAGS) -std=c23
SERVER_FLAGS = -std=gnu23 -D_GNU_SOURCE -DCDC_VERSION='"$(VERSION)"' -Iproto \
	-isystem $(shell $(PG_CONFIG) --includedir-server)

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-types

lint:
	@tests/packages.sh lint
	@+$(AGAIN) --keep-going lint-format lint-python lint-shell lint-types lint-tidy

lint-format:
	@clang-format-22 --dry-run -Werror $(C_FILES)

lint-tidy: $(patsubst %,tidy/%,$(filter %.c,$(C_FILES)))

tidy/tests/bench/native/floor.c: TIDY_FLAGS = $(SERVER_FLAGS)
tidy/tests/plugin/stranger.c: TIDY_FLAGS = $(SERVER_FLAGS)
tidy/plugin/%: TIDY_FLAGS = $(SERVER_FLAGS)
tidy/%: $(GENERATED)
	@clang-tidy-22 --quiet $* -- $(TIDY_FLAGS) -fno-caret-diagnostics

lint-python:
	tests/python -m ruff check --quiet .
	tests/python -m ruff format --check --quiet $(call sources,-name '*.py')

lint-shell:
	shellcheck $(SHELL_FILES)

lint-types:
	@tests/python -m mypy $(TYPED_PYTHON)

BENCH_TOOLS := $(addprefix $(BUILD)/bench/,drain readback floor.so)

bench:
	@tests/packages.sh bench
	@+$(AGAIN) --silent all $(BENCH_TOOLS)
	@$(PYTHON) -m bench $(BENCH)

$(BUILD)/bench/floor.so: tests/bench/native/floor.c
	@mkdir -p $(@D)
	$(CC) $(SERVER_FLAGS) -O2 -Wall $(WERROR) -fPIC -shared $< -o $@

$(BUILD)/bench/drain $(BUILD)/bench/readback: $(BUILD)/bench/%: $(BUILD)/tests/bench/native/%.o
	@mkdir -p $(@D)
	$(LINK)
