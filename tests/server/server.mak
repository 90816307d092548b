# The server's C tests, and its fuzzer, which has the simulator linked in.
SERVER_TESTS = $(addprefix $(CHECK)/server_,$(filter %_test,$(call names,tests/server)))

$(SERVER_TESTS): $(CHECK)/server_%: $(O)/obj/tests/server/%.o $(O)/obj/tests/server/harness.o \
		$(O)/obj/tests/test.o $(SERVER) $(CORE)
	$(call link_program,-ldl)

$(O)/fuzz/wire: $(call objects,tests/sim) $(SERVER)
$(O)/fuzz/wire: inputs = $(filter %.o,$^) $(SERVER) $(CORE) -rdynamic

tests: $(SERVER_TESTS)
