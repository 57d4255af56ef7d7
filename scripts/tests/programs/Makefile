# SPDX-License-Identifier: GPL-2.0
#
# Links every C file here into one program, $(O)/scenario, and those in cm/ into $(O)/cm-scenario.
# sdp/ has $(O)/sdp-stream.

O ?= build
CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -D_GNU_SOURCE -pthread -Wall -Wextra -Werror

objects := $(patsubst %.c,$(O)/%.o,$(wildcard *.c))

.PHONY: all
all: $(O)/scenario $(O)/cm-scenario $(O)/sdp-stream

$(O)/cm-scenario: $(wildcard cm/*.[ch]) fail_nth.h Makefile | $(O)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -lrdmacm -libverbs

$(O)/sdp-stream: sdp/stream.c Makefile | $(O)
	$(CC) $(CFLAGS) -o $@ $<

$(O)/scenario: $(objects)
	$(CC) $(CFLAGS) -o $@ $^ -libverbs

$(O)/%.o: %.c $(wildcard *.h) Makefile | $(O)
	$(CC) $(CFLAGS) -c -o $@ $<

$(O):
	mkdir -p $@
