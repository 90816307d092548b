# libFuzzer targets, for a build with CC=clang --enable-sanitizer=fuzzer-no-link,address,undefined.
FUZZERS = $(addprefix $(O)/fuzz/,$(call names,tests/fuzz))
FUZZ_FLAGS = -seed=1 -runs=100000 -max_total_time=30

$(FUZZERS): $(O)/fuzz/%: $(O)/obj/tests/fuzz/%.o $(CORE)
	$(call link_program,-fsanitize=fuzzer -ldl)

fuzz: $(FUZZERS)
	$(Q)for fuzzer in $^; do echo "$$fuzzer"; UBSAN_OPTIONS=halt_on_error=1 $$fuzzer $(FUZZ_FLAGS) \
		-dict=$(SRC)/tests/fuzz/words.dict -max_len=20000 -timeout=5 -close_fd_mask=2 -verbosity=0 \
		-artifact_prefix=$$fuzzer- -print_funcs=0 -print_final_stats=1 || exit; done

.PHONY: fuzz
