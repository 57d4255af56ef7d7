# SPDX-License-Identifier: GPL-2.0
#
# The project's commands. Kbuild has the rules for the modules.

KDIR ?= /lib/modules/$(shell uname -r)/build

define help
make [KDIR=DIR]  build the modules in build/, for that kernel tree, or for the running kernel
make demo        boot a guest, load the module, and run rping and perftest on it
make test        run the linters and every test
make lint        run the linters alone
make bench       measure this driver, the C driver and siw side by side
make blktests BLKTESTS=DIR
                 run the nvme group of the blktests that you have built in DIR
make clean       remove what was built, except the cached root and kernel

demo, test, bench and blktests take options in ARGS, such as ARGS=--help.
endef

.PHONY: modules demo test lint bench blktests clean help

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

blktests:
	@test -x "$(BLKTESTS)/check" || { \
		echo "Name a checkout of blktests that you have built: make blktests BLKTESTS=DIR"; \
		exit 1; } >&2
	@scripts/in-root --bind "$(BLKTESTS)" \
		python3 -m commands.blktests "$$(realpath "$(BLKTESTS)")" $(ARGS)

clean:
	rm -rf build $(foreach folder,blktests cargo checks modules modules-debug programs,"$(or $(RXE_OUT),build)/$(folder)")

help:
	@:$(info $(help))
