/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Scenarios that measure. Each prints its figures as lines of "NAME VALUE", and
 * as "payload" the bytes that it saw carried from one end to the other.
 */
#ifndef METER_H
#define METER_H

#include <netinet/in.h>
#include <stdio.h>

#include "scenario.h"

#define GIB (1024 * MIB)

/* A scenario that has no use for the two ends. */
#define MEASURE(name)				\
	static void measure_##name(void);	\
	SCENARIO(name)				\
	{					\
		(void)a, (void)b;		\
		measure_##name();		\
	}					\
	static void measure_##name(void)

static inline void report(const char *name, double value)
{
	printf("%s %f\n", name, value);
}

/* How long a timed scenario runs, in seconds. */
static inline double duration(void)
{
	return number("ms", 250) / 1e3;
}

static inline void report_transfer(double bytes, double seconds)
{
	report("bandwidth", bytes / MIB / seconds);
	report("payload", bytes);
}

/* system.c */

/* Moves the calling thread into the network namespace that the option `key` names. */
void enter_namespace(const char *key);
/* Where end `b` serves. */
struct sockaddr_in server_address(void);
/* The seconds that all CPUs together have worked, from an arbitrary start. */
double cpu_time(void);
/* The bytes that the kernel holds for itself, from an arbitrary start. */
double kernel_memory(void);
/* Anonymous memory in small pages, none of which is present yet. */
void *map_untouched(size_t size);

/* crc.c: Ethernet's CRC-32 of 64 bytes or more, by the kernel's method and so at its speed */
uint32_t fast_crc32(const uint8_t *bytes, size_t length);

#endif
