# What is installed beside the program, and the Debian packages. Included by the top Makefile.

SHARE = $(DESTDIR)$(PREFIX)/share
UNITS = $(DESTDIR)$(PREFIX)/lib/systemd/system
PACKAGES = $(BUILD)/packages
STAGE = $(abspath $(BUILD))/stage
POSTGRES_MAJOR = $(shell $(PG_CONFIG) --version | grep -Eo '[0-9]+' | head -n 1)

.PHONY: install-extras deb deb-sidecar deb-plugin docs test-install

install-sidecar: install-extras

# Writes nothing in the build folder, where a file of root's would fail the user's next make.
install-extras: sidecar
	install -d -m 755 $(SHARE)/man/man1 $(UNITS)
	$(BUILD)/cdcproto help man >$(SHARE)/man/man1/cdcproto.1
	sed 's|@PREFIX@|$(PREFIX)|' sidecar/deploy/cdcproto@.service >$(UNITS)/cdcproto@.service
	chmod 644 $(SHARE)/man/man1/cdcproto.1 $(UNITS)/cdcproto@.service
	install -D -m 644 sidecar/deploy/completion.sh $(SHARE)/bash-completion/completions/cdcproto
	install -D -m 644 -t $(SHARE)/cdcproto sql/*.sql proto/cdcproto.proto sidecar/deploy/monitoring/*

deb: deb-sidecar deb-plugin

deb-sidecar: sidecar
	rm -rf $(STAGE)/sidecar
	+$(MAKE) --no-print-directory install-sidecar DESTDIR=$(STAGE)/sidecar PREFIX=/usr
	sidecar/deploy/debian/pack.sh sidecar $(VERSION) $(STAGE)/sidecar $(PACKAGES)

deb-plugin: plugin
	rm -rf $(STAGE)/plugin
	+$(MAKE) --no-print-directory install-plugin DESTDIR=$(STAGE)/plugin
	sidecar/deploy/debian/pack.sh plugin $(VERSION) $(STAGE)/plugin $(PACKAGES) $(POSTGRES_MAJOR)

# Rewrites the tables that end docs/configuration.md.
docs: sidecar
	{ sed '/^<!-- make docs/q' docs/configuration.md && $(BUILD)/cdcproto help markdown; } >$(BUILD)/configuration.md
	cp $(BUILD)/configuration.md docs/configuration.md

# Needs root and several minutes, so CI leaves it out.
test-install:
	$(PYTHON) tests/install/clean_root.py
