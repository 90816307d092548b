# The tests of NVENC through the server.
NVENC_TESTS = $(addprefix $(CHECK)/,$(filter %_test,$(call names,tests/nvenc)))
SIM_APIS = $(O)/obj/tests/sim/encoder_apis.o

$(NVENC_TESTS): $(CHECK)/%: $(O)/obj/tests/nvenc/%.o $(SIM_APIS) $(O)/obj/tests/test.o \
		$(addprefix $(O)/obj/tests/nvenc/,client.o devices.o) $(O)/obj/tests/server/harness.o \
		$(SERVER) $(CORE)
	$(call link_program,-ldl)

$(CHECK)/helpers/nvenc_layouts: $(O)/obj/tests/nvenc/layouts.o $(SIM_APIS) $(SERVER)
	$(call link_program)

$(CHECK)/helpers/libavcodec-newer.so: $(SRC)/tests/nvenc/newer.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) -shared -fPIC -o $@ $<

tests: $(NVENC_TESTS) $(addprefix $(CHECK)/helpers/,nvenc_layouts libavcodec-newer.so)

# Its fuzzer has the simulated driver linked in, and looks it up by name.
$(O)/fuzz/nvenc: $(call objects,tests/sim) $(SERVER)
$(O)/fuzz/nvenc: LINK += -rdynamic
$(O)/fuzz/nvenc: inputs = $(filter %.o,$^) $(SERVER) $(CORE)
# Tracing the simulator's comparisons would only slow it down.
ifneq ($(findstring fuzzer,$(SANITIZE)),)
$(O)/obj/tests/sim/%.o: SANITIZE += -fno-sanitize=fuzzer-no-link
endif
