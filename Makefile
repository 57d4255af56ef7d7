# SPDX-License-Identifier: GPL-2.0
#
# The project's commands. Kbuild has the rules for the modules.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
MODULES := rdma_rxe
optional-modules := ib_cm ib_sdp

unknown-modules := $(filter-out rdma_rxe $(optional-modules),$(MODULES))
ifneq ($(if $(MODULES),$(unknown-modules),none),)
$(error MODULES takes one or more of: rdma_rxe $(optional-modules))
endif

define help
make             build rdma_rxe.ko in build/, for the running kernel
make install     install what make has built, in place of the kernel's own
make uninstall   remove it, and so bring the kernel's own back
make preload     build SDP's preload library in build/
make install-preload, make uninstall-preload
                 put it in PREFIX/lib, which is $(PREFIX)/lib, or remove it
make deb         build Debian packages for DKMS in build/, one for each module
make demo        boot a guest, load the module, and run rping and perftest on it
make test        run the linters and the tests, except these three:
make test-install, make test-newest-rustc, make test-arm64
make soak        run the stress tests at full size for an hour, on the debug kernel
make lint        run the linters alone
make fuzz        fuzz each protocol for an hour
make bench       measure this driver, the C driver and siw side by side
make blktests BLKTESTS=DIR
                 run the nvme group of the blktests that you have built in DIR
make clean       remove what was built, except the cached root and kernel

The first three take KDIR=DIR for another kernel. make and make install take
MODULES="rdma_rxe $(optional-modules)", or some of those.
demo, test, soak, fuzz, bench and blktests take options in ARGS, such as ARGS=--help.
endef

.PHONY: modules install uninstall deb demo test soak lint fuzz bench blktests clean help
.PHONY: preload install-preload uninstall-preload test-install test-newest-rustc test-arm64

# Debian's kernels, which alone have this header, need Debian's tools and not rustup's.
tools := $(if $(wildcard $(KDIR)/include/generated/package.h),/usr/bin/)
modules: export RUSTC ?= $(tools)rustc
modules: export BINDGEN ?= $(tools)bindgen
modules:
	@scripts/install/check "$(KDIR)" $(MODULES)
	@tree=$$(scripts/install/prepare "$(KDIR)") && $(MAKE) --no-print-directory -C "$$tree" \
		M="$(CURDIR)" MO="$(CURDIR)/build" MODULES="$(MODULES)" \
		RUSTC="$(RUSTC)" BINDGEN="$(BINDGEN)" modules

# It builds nothing, since root seldom has the user's toolchain and cache.
install: $(filter modules,$(MAKECMDGOALS))
	@scripts/install/modules install "$(KDIR)" $(MODULES)

uninstall:
	@scripts/install/modules uninstall "$(KDIR)"

preload:
	@$(MAKE) --no-print-directory -C rust/preload O="$(CURDIR)/build"

install-preload: $(filter preload,$(MAKECMDGOALS))
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib" build/libsdp-preload.so

uninstall-preload:
	rm -f "$(DESTDIR)$(PREFIX)/lib/libsdp-preload.so"

deb:
	@scripts/install/deb build rdma_rxe $(optional-modules)

demo:
	@RXE_KERNEL=$${RXE_KERNEL:-$(if $(RXE_MODULE)$(findstring siw,$(ARGS)),fast,stock)} \
		scripts/in-root --base python3 -m commands.demo $(ARGS)

# The stages that ARGS names, or else all, decide whether the debug kernel is needed.
test:
	@$(if $(filter debug,$(if $(filter-out -%,$(firstword $(ARGS))),$(ARGS),debug)),scripts/setup/run debug)
	@scripts/in-root --with stock python3 -m checks $(ARGS)

test-install:
	@RXE_KERNEL=stock scripts/in-root --with machine python3 -m checks install $(ARGS)

test-newest-rustc:
	@RXE_KERNEL=stock scripts/in-root --base --with newest python3 -m checks newest-rustc

test-arm64:
	@RXE_KERNEL=stock scripts/in-root --base --with arm64 python3 -m checks arm64

soak:
	@RXE_KERNEL=$${RXE_KERNEL:-debug} scripts/in-root python3 -m commands.soak $(ARGS)

lint:
	@scripts/in-root python3 -m checks lint-scripts lint-rust

fuzz:
	@scripts/in-root python3 -m checks.fuzz $(ARGS)

bench:
	@scripts/in-root python3 -m bench $(ARGS)

blktests:
	@test -x "$(BLKTESTS)/check" || { \
		echo "Name a checkout of blktests that you have built: make blktests BLKTESTS=DIR"; \
		exit 1; } >&2
	@scripts/in-root --bind "$(BLKTESTS)" \
		python3 -m commands.blktests "$$(realpath "$(BLKTESTS)")" $(ARGS)

clean:
	rm -rf build $(foreach folder,blktests cargo checks fuzz modules modules-debug modules-stock programs,"$(or $(RXE_OUT),build)/$(folder)")

help:
	@:$(info $(help))
