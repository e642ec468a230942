# The sidecar, its unit tests and its fuzzers. Included by the top Makefile; all output goes under $(BUILD).

LIBRARIES := libpq rdkafka libcurl jansson yaml-0.1 libmicrohttpd libprotobuf-c libcrypto libxxhash odbc
SIDECAR_CPPFLAGS := -D_GNU_SOURCE -DCDC_VERSION='"$(VERSION)"' -Iproto -Isidecar -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null))
SIDECAR_CFLAGS := -std=c23 -pthread -Wall -Wextra $(WERROR) -fPIE -fstack-protector-strong -fstack-clash-protection
SIDECAR_LDFLAGS := -pthread -pie -Wl,-z,relro,-z,now
SIDECAR_LIBS := $(shell pkg-config --libs $(LIBRARIES) 2>/dev/null) -lm

PROTOS := proto/cdcproto.proto $(shell find sidecar -name '*.proto')
GENERATED := $(addprefix $(BUILD)/generated/,$(notdir $(PROTOS:.proto=.pb-c.c)))
SIDECAR_SOURCES := $(wildcard proto/*.c) $(shell find sidecar -name '*.c' ! -name main.c)
SIDECAR_OBJECTS := $(SIDECAR_SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
COMPILE = $(REQUIRE_GCC)$(CC) $(SIDECAR_CPPFLAGS) $(CPPFLAGS) $(SIDECAR_CFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@
LINK = $(CC) $(CFLAGS) $(SIDECAR_LDFLAGS) $(LDFLAGS) $^ -o $@ $(SIDECAR_LIBS)

vpath %.proto $(sort $(dir $(PROTOS)))
.SECONDARY:

$(BUILD)/generated/%.pb-c.c: %.proto
	@mkdir -p $(@D)
	protoc-c -I$(<D) --c_out=$(@D) $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	$(COMPILE)

# The compiler leaves generated headers, as system headers, out of its dependency lists.
$(BUILD)/%.o: %.c $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE)

$(BUILD)/libsidecar.a: $(SIDECAR_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/cdcproto: $(BUILD)/sidecar/cli/main.o $(BUILD)/libsidecar.a
	$(LINK)

$(UNIT_TESTS): %: %.o $(BUILD)/libsidecar.a
	$(LINK) -lcmocka -fno-lto

-include $(SIDECAR_OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(BUILD)/sidecar/cli/main.d
