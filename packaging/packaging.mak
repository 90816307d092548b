# Installing, and the archives.
INSTALL = install
PACKAGING = $(SRC)/packaging
DIST = hwslim-$(VERSION)
PORTABLE = $(DIST)-linux-$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

substitute = sed $(foreach name,VERSION prefix bindir libdir includedir docdir,-e 's|@$(name)@|$($(name))|g')

define fill_in
	$(call say,GEN)
	@mkdir -p $(@D)
	$(Q)$(substitute) $(1) $< >$@
endef

$(O)/obj/%: $(SRC)/%.in config.mak $(SRC)/VERSION
	$(call fill_in)

# The man page takes its options from the manual's table.
$(O)/obj/doc/options.man: $(SRC)/doc/options.md
	@mkdir -p $(@D)
	$(Q)sed -nE -e 's/-/\\-/g; s/`([^`]*)`/\\fB\1\\fR/g' \
		-e '/^## The options/,/^## [^T]/ s/^\| (\\fB[^|]*) \| ([^|]*) \| (.*) \|$$/.TP\n\1 (default: \2)\n\3/p' $< >$@

$(O)/obj/doc/hwslim.1: $(SRC)/doc/hwslim.1.in $(O)/obj/doc/options.man config.mak $(SRC)/VERSION
	$(call fill_in,-e '/^@OPTIONS@/{r $(O)/obj/doc/options.man' -e 'd}')

GENERATED = $(addprefix $(O)/obj/,doc/hwslim.1 doc/hwslim-load.1 packaging/hwslim-mps@.service \
	packaging/hwslim-server@.service)
PKG_CONFIG_FILES = $(addprefix $(O)/obj/,libavutil-hwcontext/hwslim.pc libavcodec-nvenc/hwslim-nvenc.pc \
	plugin/hwslim-plugin.pc)

# One list serves install and uninstall. Each line is $(call $(1),MODE,FOLDER,FILES).
define launcher_files
	$(call $(1),755,$(bindir),$(LAUNCHER))
	$(call $(1),644,$(libdir)/hwslim,$(PLUGIN))
	$(call $(1),644,$(mandir)/man1,$(O)/obj/doc/hwslim.1)
	$(call $(1),644,$(unitdir),$(filter %.service,$(GENERATED)))
	$(call $(1),644,$(datadir)/bash-completion/completions,$(PACKAGING)/completion/hwslim)
	$(call $(1),644,$(docdir),$(SRC)/README.md)
	$(call $(1),644,$(docdir)/doc,$(wildcard $(SRC)/doc/*.md $(SRC)/doc/*.svg))
	$(call $(1),644,$(docdir)/packaging,$(addprefix $(PACKAGING)/,Dockerfile compose.yaml kubernetes.yaml \
		kubernetes-server.yaml))
endef

define library_files
	$(call $(1),755,$(bindir),$(LOAD))
	$(call $(1),644,$(mandir)/man1,$(O)/obj/doc/hwslim-load.1)
	$(call $(1),644,$(libdir),$(addsuffix .$(VERSION),$(LIBHWSLIM) $(LIBNVENC)))
	$(call $(1),link,$(libdir),$(foreach library,$(LIBHWSLIM) $(LIBNVENC),$(library) $(library).$(SOVERSION)))
	$(call $(1),644,$(libdir)/pkgconfig,$(PKG_CONFIG_FILES))
	$(call $(1),644,$(includedir)/hwslim,$(wildcard $(SRC)/libav*/hwslim/*.h))
	$(call $(1),644,$(docdir)/doc/examples,$(wildcard $(SRC)/doc/examples/*.[ch]))
endef

put = umask 022 && mkdir -p '$(DESTDIR)$(2)' && \
	$(if $(filter link,$(1)),cp -Pf,$(INSTALL) -m $(1)) $(3) '$(DESTDIR)$(2)'
remove = rm -f $(foreach name,$(notdir $(3)),'$(DESTDIR)$(2)/$(name)')

install: all $(GENERATED) $(PKG_CONFIG_FILES)
	$(call launcher_files,put)
	$(if $(filter yes,$(LIBRARIES)),$(call library_files,put))

uninstall:
	$(call launcher_files,remove)
	$(call library_files,remove)
	for folder in '$(libdir)/hwslim' '$(includedir)/hwslim' '$(docdir)/doc/examples' '$(docdir)/doc' \
		'$(docdir)/packaging' '$(docdir)'; do \
		[ ! -d '$(DESTDIR)'"$$folder" ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)'"$$folder"; done

# The source as last committed.
dist:
	@test -e $(SRC)/.git || { echo "make dist needs a git checkout" >&2; false; }
	@mkdir -p $(O)
	git -C $(SRC) archive --prefix=$(DIST)/ -o "$$(cd $(O) && pwd)/$(DIST).tar.gz" HEAD

# The launcher and the plugin alone, to be unpacked anywhere.
portable: $(LAUNCHER) $(PLUGIN)
	tar -czf $(O)/$(PORTABLE).tar.gz --owner=0 --group=0 --transform='s|^|hwslim/|' \
		-C $(O) $(patsubst $(O)/%,%,$^) -C "$$(cd $(SRC) && pwd)" LICENSE
	@echo "It needs glibc $$(readelf -V $^ | sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' | sort -V | tail -n 1) or later."

.PHONY: install uninstall dist portable
