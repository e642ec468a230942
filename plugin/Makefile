# The cdcproto output plugin. Builds here, or in any folder with: make -f path/to/plugin/Makefile

PG_CONFIG ?= pg_config
PLUGIN_DIR := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
PROTO_DIR := $(abspath $(PLUGIN_DIR)/../proto)
SOURCES := $(wildcard $(PLUGIN_DIR)/*.c $(PROTO_DIR)/*.c)

MODULE_big = cdcproto
PGFILEDESC = "cdcproto - logical decoding to Protobuf"
OBJS = $(notdir $(SOURCES:.c=.o))
PG_CPPFLAGS += -iquote $(PROTO_DIR)
PG_CFLAGS += -std=gnu23 -fvisibility=hidden -Wno-declaration-after-statement $(WERROR)

# Run installcheck in this folder, against a server that sql/server.sql has set up.
REGRESS = $(filter-out test:,$(shell cat $(PLUGIN_DIR)/../regress/schedule))
REGRESS_OPTS = --inputdir=$(PLUGIN_DIR)/../regress --encoding=UTF8 --no-locale

# Bitcode serves only to inline SQL functions, and the plugin has none.
override with_llvm = no

vpath %.c $(PLUGIN_DIR) $(PROTO_DIR)

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include $(PLUGIN_DIR)/../compiler.mk

$(OBJS): override CFLAGS += $(REQUIRE_GCC)
$(OBJS): $(wildcard $(PLUGIN_DIR)/*.h $(PROTO_DIR)/*.h)

# A server's include path may have GNU libiconv's iconv.h. Text must convert as in the sidecar, by the C library.
charset.o: override CPPFLAGS =
charset.o: override CFLAGS = -O2 -g -fPIC $(PG_CFLAGS)
