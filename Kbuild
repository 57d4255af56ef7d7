# SPDX-License-Identifier: GPL-2.0

export RDMA_RXE_VERSION := 0.1.0

# Each area has include/<area>.h, include/<area>.c and rust/sys/<area>.list.
driver-areas := kext net rdma rdma_mem
areas := $(driver-areas) mad sock ulp cm_trace rxe_trace

crate-object = $(foreach c,$(1),rust/$(c)/$(c).o)
libraries := sys kext net rdma roce
library-objects := $(call crate-object,$(libraries)) $(driver-areas:%=include/%.o)
cm-libraries := cm mad
cm-objects := $(call crate-object,ib_cm $(cm-libraries) sys kext) include/kext.o include/mad.o \
	      include/cm_trace.o
sdp-libraries := sdp sock ulp
sdp-objects := $(call crate-object,$(sdp-libraries) sys kext) include/kext.o include/sock.o include/ulp.o

obj-m += rdma_rxe.o
rdma_rxe-y := $(call crate-object,rxe rxe_trace) include/rxe_trace.o $(library-objects)

# It can replace the kernel's own only if that is a module.
ifeq ($(CONFIG_INFINIBAND),m)
obj-m += ib_cm.o
ib_cm-y := $(cm-objects)
always-m += ib_cm.checked
endif

ifeq ($(CONFIG_INFINIBAND_ADDR_TRANS),y)
obj-m += ib_sdp.o
ib_sdp-y := $(call crate-object,ib_sdp) $(sdp-objects)
always-m += ib_sdp.checked
endif

# With CONFIG_KUNIT=m, `#[kunit_tests]` expands to nothing.
ifeq ($(CONFIG_KUNIT),y)
obj-m += rdma_rxe_kunit.o
rdma_rxe_kunit-y := kunit/rdma_rxe_kunit.o $(call crate-object,sim) $(library-objects)
endif

ifeq ($(TEST_MODULES),y)
obj-m += ib_cm_one_agent.o
ib_cm_one_agent-y := $(cm-objects) kunit/one_agent.o
LDFLAGS_ib_cm_one_agent.o := --wrap=ib_register_mad_agent --wrap=ib_create_send_mad

# ib_sdp without the rule that keeps credits for replies, which a test needs to see hang.
obj-m += ib_sdp_no_rule.o
ib_sdp_no_rule-y := kunit/no_rule.o $(sdp-objects)
RUSTFLAGS_kunit/no_rule.o += --cfg sdp_without_the_rule
$(obj)/kunit/no_rule.o: $(src)/rust/ib_sdp/ib_sdp.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)
endif

ifeq ($(TEST_MODULES)$(CONFIG_DEBUG_KMEMLEAK),yy)
obj-m += planted_faults.o
planted_faults-y := kunit/planted_faults.o
endif

# Kbuild's rustc command breaks on an object that belongs to two modules.
$(addprefix $(obj)/,$(library-objects)): private modname-multi := rdma_rxe
$(addprefix $(obj)/,$(filter-out $(library-objects),$(cm-objects))): private modname-multi := ib_cm
$(addprefix $(obj)/,$(filter-out $(library-objects),$(sdp-objects))): private modname-multi := ib_sdp

CFLAGS_include/kext.o := -DRDMA_RXE_VERSION='"$(RDMA_RXE_VERSION)"'

# define_trace.h includes the events' header again, by name.
CFLAGS_include/cm_trace.o := -I$(src)/include
CFLAGS_include/rxe_trace.o := -I$(src)/include

# A panic is a BUG(), and most of this code runs in softirq context.
no-panic-lints := arithmetic_side_effects expect_used indexing_slicing panic \
		  todo unimplemented unreachable unwrap_used
rustflags-y += $(addprefix -Dclippy::,$(no-panic-lints))

rustflags-y += -L $(obj)/rust
all-libraries := $(libraries) $(cm-libraries) $(sdp-libraries) rxe_trace sim
clean-files += $(all-libraries:%=rust/lib%.rmeta)

$(foreach c,$(all-libraries),$(eval \
	RUSTFLAGS_$(call crate-object,$(c)) += --emit=metadata=$(obj)/rust/lib$(c).rmeta))

# $(call uses,OBJECT,CRATES) lets the crate built as OBJECT name the library CRATES.
define uses
RUSTFLAGS_$(1) += $(addprefix --extern ,$(2))
$(obj)/$(1): $(addprefix $(obj)/,$(call crate-object,$(2)))
endef

$(eval $(call uses,rust/kext/kext.o,sys))
$(eval $(call uses,rust/net/net.o,sys kext))
$(eval $(call uses,rust/rdma/rdma.o,sys kext))
$(eval $(call uses,rust/rxe_trace/rxe_trace.o,sys kext rdma))
$(eval $(call uses,rust/rxe/rxe.o,sys kext net rdma roce rxe_trace))
$(eval $(call uses,rust/mad/mad.o,sys kext cm))
$(eval $(call uses,rust/ib_cm/ib_cm.o,kext cm mad))
$(eval $(call uses,rust/sock/sock.o,sys))
$(eval $(call uses,rust/ulp/ulp.o,sys kext sock))
$(eval $(call uses,rust/ib_sdp/ib_sdp.o,kext sdp sock ulp))
$(eval $(call uses,kunit/no_rule.o,kext sdp sock ulp))
$(eval $(call uses,rust/sim/sim.o,kext roce))
$(eval $(call uses,kunit/rdma_rxe_kunit.o,kext rdma sim))

# There is no LTO, so the per-packet path is marked `#[inline]` across the
# crates. It is long, and LLVM would stop taking the hint halfway.
RUSTFLAGS_rust/rxe/rxe.o += -Cllvm-args=-inlinehint-threshold=4000

# Kbuild does not track `env!`, through which the version reaches Rust.
$(obj)/rust/rxe/rxe.o: $(src)/Kbuild

# Panic paths and the size of frames depend on the compiler and the configuration,
# so this only warns. The project's own checks run the same scripts and fail.
quiet_cmd_check_symbols = CHECK   $<
      cmd_check_symbols = NM=$(NM) $(CONFIG_SHELL) $(src)/scripts/check-symbols $< || \
	echo "warning: $(basename $(<F)).ko may be able to panic as built for this kernel" >&2; \
	OBJDUMP=$(OBJDUMP) $(CONFIG_SHELL) $(src)/scripts/check-stack $< >/dev/null || \
	echo "warning: $(basename $(<F)).ko may use too much stack as built for this kernel" >&2; touch $@

always-m += rdma_rxe.checked
$(obj)/rdma_rxe.checked $(obj)/ib_cm.checked $(obj)/ib_sdp.checked: $(obj)/%.checked: $(obj)/%.o \
		$(wildcard $(src)/scripts/check-*) $(src)/scripts/allowed-symbols.txt FORCE
	$(call if_changed,check_symbols)

# The tests need every module. Anybody else gets those that MODULES names.
ifneq ($(TEST_MODULES),y)
MODULES := rdma_rxe
obj-m := $(filter $(MODULES:=.o),$(obj-m))
always-m := $(filter $(MODULES:=.checked),$(always-m))
endif

include $(src)/rust/sys/bindings.mk
