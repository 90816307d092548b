# The differential test, and the preload that fakes the number of processors.
DIFFERENTIAL = $(addprefix $(CHECK)/differential/,compare generate.sh cpus.so)

# Without the sanitizers, since it is also loaded into a stock ffmpeg.
$(CHECK)/differential/cpus.so: $(SRC)/tests/differential/cpus.c config.mak
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) -D_GNU_SOURCE $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<

$(CHECK)/differential/compare $(CHECK)/differential/generate.sh: $(CHECK)/%: $(SRC)/tests/%
	$(Q)install -D $< $@

ifeq ($(LIBRARIES),yes)
tests: $(DIFFERENTIAL)
endif
