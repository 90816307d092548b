# The benchmarks, the demo and the soak test. Like check/, bench/ works in a copied build folder.
BENCH = $(O)/bench

$(BENCH)/transfers: $(O)/obj/bench/transfers.o $(CORE) $(LIBHWSLIM)
	$(call link_program,$(call rpath,../lib) $(AV_LIBS))

$(BENCH)/overhead: $(O)/obj/bench/overhead.o $(PLUGIN_WRAPPERS) $(SERVER) $(CORE)
	$(call link_program,-ldl)

$(addprefix $(BENCH)/,run demo soak jobs.sh): $(BENCH)/%: $(SRC)/bench/%
	$(Q)install -D $< $@

ifeq ($(LIBRARIES),yes)
benchmarks: all $(SIM) $(addprefix $(BENCH)/,transfers overhead run demo soak jobs.sh)
else
benchmarks: tests
endif

bench: benchmarks
	$(Q)FFMPEG='$(FFMPEG)' $(BENCH)/run $(SECTIONS)

demo soak: benchmarks
	$(Q)FFMPEG='$(FFMPEG)' $(BENCH)/$@

.PHONY: benchmarks bench demo soak
