# What the tests and the benchmark of 'hwslim status' need.
$(CHECK)/helpers/fake_jobs: $(O)/obj/tests/status/fake_jobs.o $(CORE)
	$(call link_program)

$(O)/bench/status: $(SRC)/bench/status $(CHECK)/helpers/fake_jobs
	$(Q)install -D $< $@

# The fuzzer also runs the three writers.
$(O)/fuzz/status: $(patsubst %,$(O)/obj/tools/launcher/status_%.o,table json prometheus)
$(O)/fuzz/status: inputs = $(filter %.o,$^) $(filter %.a,$^)

# Some recipes are run as they stand in the manual.
$(CHECK)/recipes.md: $(SRC)/doc/recipes.md
	$(Q)install -D -m 644 $< $@

tests: $(CHECK)/helpers/fake_jobs $(CHECK)/recipes.md
benchmarks: $(O)/bench/status
