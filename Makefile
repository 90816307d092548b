# Run ./configure first. What is built is laid out as it is installed: bin/, lib/, lib/hwslim/.
ifeq ($(wildcard config.mak),)
$(error run ./configure first)
endif
include config.mak

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:

VERSION := $(shell cat $(SRC)/VERSION)
SOVERSION = 0

ifneq ($(V),1)
Q = @
say = @printf '%-7s %s\n' $(1) $(patsubst $(O)/%,%,$@)
endif

WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
STRICT = -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wpointer-arith -Wdouble-promotion $(if $(filter yes,$(WERROR)),-Werror)
VISIBILITY = -fvisibility=hidden
BASE_FLAGS = -std=c11 -D_GNU_SOURCE -I$(SRC) -I$(SRC)/libavutil-hwcontext -I$(SRC)/libavcodec-nvenc \
	$(NVCODEC_CFLAGS) \
	-DHWSLIM_VERSION='"$(VERSION)"' -DHWSLIM_PLUGIN_DIR='"$(LIBDIR_FROM_BINDIR)/hwslim"'
COMPILE = $(CC) $(BASE_FLAGS) $(AV_CFLAGS) $(CPPFLAGS) $(WARNINGS) $(STRICT) -fPIC \
	$(VISIBILITY) -pthread $(SANITIZE) $(CFLAGS) -MMD -MP
LINK = $(CC) -pthread $(SANITIZE) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
# A library that has registered fork or exit handlers must stay loaded.
LINK_SHARED = $(LINK) -shared -Wl,-z,nodelete $(if $(SANITIZE),,-Wl,-z,defs)

# The objects of the sources in a folder.
objects = $(patsubst $(SRC)/%,$(O)/obj/%.o,$(basename $(sort $(wildcard $(SRC)/$(1)/*.[cS]))))
inputs = $(filter %.o %.a %.so,$^)

comma = ,

define link_program
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $(inputs) $(1)
endef

CORE = $(O)/obj/libcore.a
LAUNCHER = $(O)/bin/hwslim
PLUGIN = $(O)/lib/hwslim/libhwslim-plugin.so
# The plugin without its ways into a process, for programs that call its wrappers directly.
PLUGIN_WRAPPERS = $(filter-out %/trampoline.o %/hook.o %/libavutil.o,$(call objects,plugin))
LIBHWSLIM = $(O)/lib/libhwslim.so
LIBNVENC = $(O)/lib/libhwslim-nvenc.so
LOAD = $(O)/bin/hwslim-load

all: $(LAUNCHER) $(PLUGIN) $(if $(filter yes,$(LIBRARIES)),$(LIBHWSLIM) $(LIBNVENC) $(LOAD))

$(O)/obj/%.o: $(SRC)/%.c config.mak $(SRC)/VERSION
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -c -o $@ $<

$(O)/obj/%.o: $(SRC)/%.S config.mak
	$(call say,AS)
	@mkdir -p $(@D)
	$(Q)$(CC) -I$(SRC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(CORE): $(call objects,core/*)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

# The server, and the back end that forwards to it.
SERVER_OBJECTS = $(call objects,server) $(call objects,server/*)
SERVER = $(if $(strip $(SERVER_OBJECTS)),$(O)/obj/libserver.a)

$(O)/obj/libserver.a: $(SERVER_OBJECTS)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(LAUNCHER): $(call objects,tools/launcher) $(call objects,tools) $(SERVER) $(CORE)
	$(call link_program,-ldl)

$(PLUGIN): $(call objects,plugin) $(SERVER) $(CORE) $(SRC)/plugin/plugin.map
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK_SHARED) -Wl,-soname,$(@F) -Wl,--version-script=$(SRC)/plugin/plugin.map \
		-o $@ $(inputs) -ldl

# The libraries' symbol maps say what they export.
$(O)/obj/libavutil-hwcontext/%.o $(O)/obj/libavcodec-nvenc/%.o: VISIBILITY =

$(O)/obj/convert.ptx: $(addprefix $(SRC)/libavutil-hwcontext/,convert.cu convert_pixel.h) config.mak
	$(call say,PTX)
	@mkdir -p $(@D)
	$(Q)$(if $(PTX_COMMAND),$(PTX_COMMAND) -I $(SRC) -o $@ $<,: >$@)

$(O)/obj/convert_ptx.o: $(O)/obj/convert.ptx
	$(call say,CC)
	$(Q){ echo 'const char hws_convert_ptx[] = ""'; sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $<; echo ';'; } | \
		$(CC) -fPIC $(CFLAGS) -x c -c -o $@ -

define link_library
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK_SHARED) -Wl,-soname,$(@F).$(SOVERSION) -Wl,--version-script=$(filter %.map,$^) \
		-o $@.$(VERSION) $(inputs) $(AV_LDFLAGS) $(1) -ldl
	$(Q)ln -sf $(@F).$(VERSION) $@.$(SOVERSION) && ln -sf $(@F).$(SOVERSION) $@
endef

$(LIBHWSLIM): $(call objects,libavutil-hwcontext) $(O)/obj/convert_ptx.o $(CORE) \
		$(SRC)/libavutil-hwcontext/hwslim.map
	$(call link_library,-lavutil)

$(LIBNVENC): $(call objects,libavcodec-nvenc) $(CORE) $(LIBHWSLIM) \
		$(SRC)/libavcodec-nvenc/hwslim-nvenc.map
	$(call link_library,-lavcodec -lswscale -lavutil)

# Programs find the libraries from where they are: in the build folder, or in any prefix.
AV_LIBS = $(AV_LDFLAGS) -lavfilter -lavformat -lavcodec -lavutil -lm -ldl
rpath = -Wl,-rpath,'$$ORIGIN/$(1)'

$(LOAD): $(call objects,tools/load) $(call objects,tools) $(CORE) $(LIBNVENC) $(LIBHWSLIM)
	$(call link_program,$(call rpath,../lib) $(call rpath,$(LIBDIR_FROM_BINDIR)) $(AV_LIBS))

include $(SRC)/tests/tests.mak
include $(wildcard $(SRC)/tests/*/*.mak)
include $(SRC)/bench/bench.mak
include $(SRC)/packaging/packaging.mak

clean:
	rm -rf $(addprefix $(O)/,obj bin lib check bench fuzz hwslim-*.tar.gz)

distclean: clean
	rm -rf config.mak config.log $(if $(filter .,$(O)),Makefile,$(O))

.PHONY: all clean distclean

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
