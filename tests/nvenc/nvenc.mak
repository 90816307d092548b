# The tests of NVENC through the server.
$(CHECK)/helpers/nvenc_layouts: $(O)/obj/tests/nvenc/layouts.o $(O)/obj/tests/sim/encoder_apis.o \
		$(addprefix $(O)/obj/server/nvenc/,layout.o program_api.o)
	$(call link_program)

tests: $(CHECK)/helpers/nvenc_layouts
