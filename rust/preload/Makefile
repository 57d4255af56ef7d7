# SPDX-License-Identifier: GPL-2.0
#
# Builds $(O)/libsdp-preload.so.

O ?= build
RUSTC ?= rustc

$(O)/libsdp-preload.so: preload.rs Makefile
	@mkdir -p $(O)
	$(RUSTC) --edition 2024 --crate-type cdylib -O -Clto -Cpanic=abort -Cstrip=symbols -o $@ $<
