# Programs that link the plugin, and a copy of it over a second back end.
LINK_PLUGIN = -L$(dir $(PLUGIN)) -Wl,--push-state,--no-as-needed,-lhwslim-plugin,--pop-state

$(CHECK)/helpers/recording/libhwslim-plugin.so: $(O)/obj/tests/plugin/recorder.o $(call objects,plugin) \
		$(SERVER) $(CORE)
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK_SHARED) -Wl,--version-script=$(SRC)/plugin/plugin.map -o $@ $(inputs) -ldl

$(CHECK)/usage_test: $(O)/obj/tests/plugin/usage_test.o $(O)/obj/tests/test.o $(O)/obj/tests/media.o \
		$(CORE) $(LIBNVENC) $(LIBHWSLIM) | $(PLUGIN)
	$(call link_program,$(LINK_PLUGIN) $(call rpath,../lib) $(call rpath,../lib/hwslim) $(AV_LIBS))

# The example as its own comment builds it. The one in examples/ is without the plugin.
$(CHECK)/helpers/many_streams: $(O)/obj/doc/examples/many_streams.o $(LIBNVENC) $(LIBHWSLIM) | $(PLUGIN)
	$(call link_program,$(LINK_PLUGIN) $(call rpath,../../lib) $(call rpath,../../lib/hwslim) $(AV_LIBS))

# A file that is named as a driver's decoder library is, and that leads to the simulated one.
$(CHECK)/helpers/libnvcuvid.so.550.54.14: $(O)/obj/tests/helpers/empty.o | $(SIM)
	$(call link_program,-shared -L$(dir $(SIM)) -Wl$(comma)--no-as-needed -l:libcuda.so.1)

$(O)/bench/account: $(SRC)/bench/account
	$(Q)install -D $< $@

# A sanitizer calls dlsym() before it can run instrumented code, so it cannot have the hook.
ifeq ($(LIBRARIES)$(SANITIZE),yes)
tests: $(CHECK)/usage_test $(addprefix $(CHECK)/helpers/,recording/libhwslim-plugin.so many_streams \
	libnvcuvid.so.550.54.14)
benchmarks: $(O)/bench/account $(CHECK)/examples/many_streams $(CHECK)/helpers/many_streams
endif
