# The tests of parts of the hwslim command.
$(CHECK)/json_read_test: $(addprefix $(O)/obj/,tests/tools/json_read_test.o \
		tools/launcher/json_read.o tests/test.o) $(CORE)
	$(call link_program,-ldl)

tests: $(CHECK)/json_read_test
