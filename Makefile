# SPDX-License-Identifier: GPL-2.0
#
# The project's commands. Kbuild has the rules for the modules.

KDIR ?= /lib/modules/$(shell uname -r)/build

define help
make [KDIR=DIR]  build build/rdma_rxe.ko for that kernel tree, or for the running kernel
make demo        boot a guest, load the module, and run rping and perftest on it
make test        run the linters and every test
make lint        run the linters alone
make bench       measure this driver, the C driver and siw side by side
make clean       remove what was built, except the cached root and kernel

demo, test and bench take options in ARGS, such as ARGS=--help.
endef

.PHONY: modules demo test lint bench clean help

modules:
	@test -f "$(KDIR)/rust/libkernel.rmeta" || { \
		echo "$(KDIR) is not a kernel tree that was built with CONFIG_RUST=y."; \
		echo "Name one with KDIR=, or try the driver in a guest with 'make demo'."; \
		exit 1; } >&2
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" MO="$(CURDIR)/build" modules

demo:
	@scripts/in-root --base python3 -m commands.demo $(ARGS)

test:
	@scripts/in-root python3 -m checks $(ARGS)

lint:
	@scripts/in-root python3 -m checks lint-scripts lint-rust

bench:
	@scripts/in-root python3 -m bench $(ARGS)

clean:
	rm -rf build $(foreach folder,cargo checks modules programs,"$(or $(RXE_OUT),build)/$(folder)")

help:
	@:$(info $(help))
