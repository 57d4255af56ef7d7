// SPDX-License-Identifier: GPL-2.0
/* A target for packets that a test builds itself. */

#include <inttypes.h>
#include <stdio.h>

#include "scenario.h"

/* Prints a QP's number, an address and its key, and waits until `text` is written there. */
SCENARIO(foreign_write)
{
	const char *text = option("text");

	connect_pair(a, b);
	printf("%u %" PRIuPTR " %u\n", b->qp->qp_num, (uintptr_t)b->buffer, b->mr->rkey);
	fflush(stdout);
	WAIT_UNTIL(!memcmp(b->buffer, text, strlen(text)));
}
