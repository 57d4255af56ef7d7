# SPDX-License-Identifier: GPL-2.0
#
# Generates the contents of the `sys` crate:
#
#   bindings.h --cpp--> tags_generated.txt --bindgen--> bindings_generated.rs
#       --layout.awk--> layout_generated.c --cc--> layout_generated.rs

sys-src := $(src)/rust/sys
sys-obj := $(obj)/rust/sys
sys-lists := $(areas:%=$(sys-src)/%.list)
sys-generated := $(addprefix rust/sys/,tags_generated.txt bindings_generated.rs \
				       layout_generated.c layout_generated.rs)

export RDMA_RXE_SYS_DIR := $(abspath $(sys-obj))

targets += $(sys-generated)
$(addprefix $(obj)/,$(sys-generated)): private part-of-module := y
$(sys-obj)/sys.o: $(sys-obj)/bindings_generated.rs $(sys-obj)/layout_generated.rs

# Every "struct name" and "union name" that the headers define.
quiet_cmd_sys_tags = GEN     $@
      cmd_sys_tags = $(CPP) $(c_flags) -P -xc $< -o $(tmp-target); \
	tr -s '\n\t' '  ' < $(tmp-target) | grep -oE '\<(struct|union) \w+ ?\{' | \
	tr -d '{' | sed 's/ $$//' | sort -u > $@; rm $(tmp-target)

$(sys-obj)/tags_generated.txt: $(src)/include/bindings.h FORCE
	$(call if_changed_dep,sys_tags)

# libclang rejects many of GCC's options, so it gets only those that decide how
# a header reads. If one is missing here, the layout check fails.
ifdef CONFIG_CC_IS_GCC
sys-cflags = --target=$(shell $(CC) -dumpmachine) \
	$(filter -Wp% -nostdinc -I% -D% -U% -include% -std=% -O% -m32 -m64 -m%-endian \
		 -fms-% -fshort-wchar -funsigned-char -fcf-protection%, \
		 $(subst -include ,-include,$(c_flags)))
else
sys-cflags = $(filter-out $(CC_FLAGS_LTO),$(c_flags))
endif

quiet_cmd_sys_bindgen = BINDGEN $@
      cmd_sys_bindgen = $(CONFIG_SHELL) $(sys-src)/select.sh $(sys-obj)/tags_generated.txt \
		$(sys-src)/shared.list $(sys-lists) > $(tmp-target); \
	set -f; $(BINDGEN) $< -o $@ $$(cat $(tmp-target)) --rust-target 1.85 --use-core \
		--ctypes-prefix ffi --with-derive-default --no-debug '.*' --no-doc-comments \
		--no-layout-tests --no-prepend-enum-name --disable-nested-struct-naming \
		--default-non-copy-union-style manually_drop --formatter prettyplease \
		-- $(sys-cflags) -w -fno-builtin -D__BINDGEN__; rm $(tmp-target)

$(sys-obj)/bindings_generated.rs: $(src)/include/bindings.h $(sys-obj)/tags_generated.txt \
		$(sys-src)/select.sh $(sys-src)/shared.list $(sys-lists) FORCE
	$(call if_changed_dep,sys_bindgen)

quiet_cmd_sys_layout_c = GEN     $@
      cmd_sys_layout_c = $(AWK) -f $(real-prereqs) > $@

$(sys-obj)/layout_generated.c: $(sys-src)/layout.awk $(sys-obj)/tags_generated.txt \
		$(sys-src)/shared.list $(sys-obj)/bindings_generated.rs FORCE
	$(call if_changed,sys_layout_c)

# As with asm-offsets.h, the numbers are read from assembly, so nothing has to run.
quiet_cmd_sys_layout_rs = LAYOUT  $@
      cmd_sys_layout_rs = $(CC) $(filter-out $(DEBUG_CFLAGS) $(CC_FLAGS_LTO),$(c_flags)) \
		-I$(src)/include -w -S $< -o $(tmp-target); \
	sed -n 's/.*"->\(.*\) == [^0-9]*\([0-9]*\)".*/same_as_c!(\1, \2);/p' $(tmp-target) > $@; \
	rm $(tmp-target); test -s $@

$(sys-obj)/layout_generated.rs: $(sys-obj)/layout_generated.c FORCE
	$(call if_changed_dep,sys_layout_rs)
