SIM = $(O)/check/sim/libcuda.so.1

$(O)/obj/tests/%.o: STRICT =

$(SIM): $(call objects,tests/sim)
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK_SHARED) -Wl,-Bsymbolic -o $@ $(inputs)
	$(Q)for name in nvcuvid nvidia-encode nvidia-ml; do ln -sf $(@F) $(@D)/lib$$name.so.1; done
