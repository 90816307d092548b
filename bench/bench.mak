# The benchmarks, the demo and the soak test. Like check/, bench/ works in a copied build folder.
BENCH = $(O)/bench

$(BENCH)/transfers: $(O)/obj/bench/transfers.o $(CORE) $(LIBHWSLIM)
	$(call link_program,$(call rpath,../lib) $(AV_LIBS))

$(BENCH)/overhead: $(O)/obj/bench/overhead.o $(PLUGIN_WRAPPERS) $(SERVER) $(CORE)
	$(call link_program,-ldl)

BENCH_SCRIPTS = $(addprefix $(BENCH)/,run demo soak server-soak gaps jobs.sh server.sh)

$(BENCH_SCRIPTS): $(BENCH)/%: $(SRC)/bench/%
	$(Q)install -D $< $@

ifeq ($(LIBRARIES),yes)
benchmarks: all $(SIM) $(addprefix $(BENCH)/,transfers overhead) $(BENCH_SCRIPTS)
else
benchmarks: tests
endif

bench: benchmarks
	$(Q)FFMPEG='$(FFMPEG)' $(BENCH)/run $(SECTIONS)

demo soak server-soak: benchmarks
	$(Q)FFMPEG='$(FFMPEG)' $(BENCH)/$@

.PHONY: benchmarks bench demo soak server-soak
