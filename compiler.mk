# Refuses an older GCC by name, before it fails on C23. Only recipes that compile expand REQUIRE_GCC, so what is
# built already installs under sudo, whose PATH may have another compiler.

OLDEST_GCC ?= 16
IS_CLANG := $(findstring clang,$(shell $(CC) --version 2>/dev/null))
IS_NEW_GCC := $(shell [ "$$($(CC) -dumpversion 2>/dev/null | cut -d. -f1)" -ge $(OLDEST_GCC) ] 2>/dev/null && echo yes)
REQUIRE_GCC = $(if $(or $(IS_NEW_GCC),$(IS_CLANG)),,\
	$(error $(CC) is not GCC $(OLDEST_GCC) or later. Put that first on the PATH, or name it: make CC=gcc-16))
