// SPDX-License-Identifier: GPL-2.0
/* Connections that come and go. */

#include <stdio.h>

#include "scenario.h"

SCENARIO(churn)
{
	void *source = map_blank(PAGE), *target = map_blank(PAGE);

	config.depth = 1;
	for (unsigned int cycle = number("cycles", 1); cycle; cycle--) {
		use_memory(a, source, PAGE, FULL_ACCESS);
		use_memory(b, target, PAGE, FULL_ACCESS);
		connect_pair(a, b);
		fill(source, PAGE, cycle);
		perform(a, SUCCESS, RDMA_WRITE, .length = PAGE);
		check_filled(target, PAGE, cycle);
		disconnect(a);
		disconnect(b);
		if ((cycle - 1) % 1000 == 0)
			printf("%u left\n", cycle - 1);
	}
}
