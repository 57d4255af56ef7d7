# SPDX-License-Identifier: GPL-2.0
#
# Links the C files here and the scenarios' library into one program, $(O)/meter.

O ?= build
LIBRARY := ../../tests/programs
CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -D_GNU_SOURCE -pthread -Wall -Wextra -Werror -I$(LIBRARY)

vpath %.c $(LIBRARY)
objects := $(patsubst %.c,$(O)/%.o,$(wildcard *.c) main.c end.c work.c)

$(O)/meter: $(objects)
	$(CC) $(CFLAGS) -o $@ $^ -libverbs -lrdmacm -lz

$(O)/%.o: %.c $(wildcard *.h) $(LIBRARY)/scenario.h Makefile | $(O)
	$(CC) $(CFLAGS) -c -o $@ $<

$(O):
	mkdir -p $@
