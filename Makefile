VERSION := 0.2.0
PREFIX ?= /usr/local
PG_CONFIG ?= pg_config

include compiler.mk

ifdef SANITIZE
BUILD ?= build/sanitized
CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
endif
BUILD ?= build
# A row passes through a dozen files. Fat objects let the tests link without optimising again.
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 $(if $(IS_CLANG),,-flto=auto -ffat-lto-objects)

PGXS_MAKE = $(MAKE) --no-print-directory -C $(BUILD)/plugin -f $(CURDIR)/plugin/Makefile PG_CONFIG=$(PG_CONFIG) \
	$(if $(filter default,$(origin CC)),,CC='$(CC)')

.PHONY: all sidecar plugin install install-sidecar install-plugin clean
all: sidecar plugin
sidecar: $(BUILD)/cdcproto
install: install-sidecar install-plugin

# CFLAGS from the command line would replace the flags that the server needs its modules to have.
plugin install-plugin: MAKEOVERRIDES :=

plugin:
	@mkdir -p $(BUILD)/plugin
	+$(PGXS_MAKE)

install-plugin: plugin
	+$(PGXS_MAKE) install $(if $(DESTDIR),DESTDIR=$(abspath $(DESTDIR)))

install-sidecar: sidecar
	install -D -m 755 $(BUILD)/cdcproto $(DESTDIR)$(PREFIX)/bin/cdcproto

clean:
	rm -rf $(BUILD)

include sidecar/sidecar.mk
include tests/tests.mk
-include sidecar/deploy/deploy.mk
