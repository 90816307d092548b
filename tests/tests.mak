# The tests. Everything that they need ends up in check/, so a build folder can be copied.
CHECK = $(O)/check
SIM = $(CHECK)/sim/libcuda.so.1

$(O)/obj/tests/%.o: STRICT =

$(SIM): $(call objects,tests/sim)
	$(call link_program,-shared -Wl$(comma)-Bsymbolic$(comma)-z$(comma)nodelete)
	$(Q)for name in nvcuvid nvidia-encode nvidia-ml; do ln -sf $(@F) $(@D)/lib$$name.so.1; done

names = $(basename $(notdir $(wildcard $(SRC)/$(1)/*.c)))
CORE_TESTS = $(addprefix $(CHECK)/,$(call names,tests/core))
LIBRARY_TESTS = $(addprefix $(CHECK)/,$(call names,tests/library))
EXAMPLES = $(addprefix $(CHECK)/examples/,$(call names,doc/examples))
SCRIPTS = $(addprefix $(CHECK)/,run $(notdir $(wildcard $(SRC)/tests/commands/*.sh)))
HOOK_HELPERS = $(addprefix $(CHECK)/helpers/,standin next_preload.so other_preload.so)
HELPERS = $(HOOK_HELPERS) $(addprefix $(CHECK)/helpers/,musl mps/nvidia-cuda-mps-control) \
	$(if $(SANITIZE),,$(CHECK)/helpers/static)

$(CORE_TESTS): $(CHECK)/%: $(O)/obj/tests/core/%.o $(O)/obj/tests/test.o $(CORE)
	$(call link_program,-ldl)

$(CHECK)/encoder_test $(CHECK)/encoder_failure_test: $(O)/obj/tests/encoding.o
$(LIBRARY_TESTS): $(CHECK)/%: $(O)/obj/tests/library/%.o $(O)/obj/tests/test.o \
		$(O)/obj/tests/media.o $(CORE) $(LIBNVENC) $(LIBHWSLIM)
	$(call link_program,$(call rpath,../lib) $(AV_LIBS))

$(EXAMPLES): $(CHECK)/examples/%: $(O)/obj/doc/examples/%.o $(LIBNVENC) $(LIBHWSLIM)
	$(call link_program,$(call rpath,../../lib) $(AV_LIBS))

$(CHECK)/helpers/standin: $(O)/obj/tests/helpers/standin.o
	$(call link_program,-ldl)

$(CHECK)/helpers/%.so: $(O)/obj/tests/helpers/%.o
	$(call link_program,-shared -ldl)

$(CHECK)/helpers/mps/nvidia-cuda-mps-control: $(O)/obj/tests/helpers/mps_control.o
	$(call link_program)

$(CHECK)/helpers/musl: $(O)/obj/tests/helpers/empty.o
	$(call link_program,-Wl$(comma)--dynamic-linker=/lib/ld-musl-none.so.1)

$(CHECK)/helpers/static: $(O)/obj/tests/helpers/empty.o
	$(call link_program,-static || echo "no static libc: its test will be skipped")

$(CHECK)/run: $(SRC)/tests/run
	$(Q)install -D $< $@

$(CHECK)/%.sh: $(SRC)/tests/commands/%.sh
	$(Q)install -D -m 644 $< $@

$(CHECK)/clips/resized.h264: $(SRC)/tests/make-clips
	$(call say,CLIPS)
	$(Q)$< '$(FFMPEG)' $(@D)

hook-tests: $(LAUNCHER) $(PLUGIN) $(SIM) $(HOOK_HELPERS) $(SCRIPTS)

ifeq ($(LIBRARIES),yes)
tests: all $(SIM) $(CORE_TESTS) $(LIBRARY_TESTS) $(EXAMPLES) $(HELPERS) $(SCRIPTS) \
	$(CHECK)/clips/resized.h264
else
tests:
	@echo "the tests, the demo and the benchmarks need the libraries: configure without --disable-libraries" >&2
	@false
endif

check: RUN_FLAGS =
check-all: RUN_FLAGS = --slow
check-gpu: RUN_FLAGS = --gpu
check check-all check-gpu: tests
	$(Q)FFMPEG='$(FFMPEG)' $(CHECK)/run $(RUN_FLAGS) $(if $(value TESTS),'$(value TESTS)')

.PHONY: hook-tests tests check check-all check-gpu
