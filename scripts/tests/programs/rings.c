// SPDX-License-Identifier: GPL-2.0
/* The queues that the provider shares with the driver. */

#include <inttypes.h>
#include <stdio.h>

#include "hostile.h"

#define NOBODY 65534

size_t list_rings(struct ring *rings, size_t most)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t start, end, offset;
	size_t count = 0;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		struct rxe_queue_buf *header;

		if (!strstr(line, "uverbs"))
			continue;
		CHECK_EQ(sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNxPTR, &start, &end, &offset), 3);
		CHECK(count < most);
		header = (void *)start;
		rings[count++] = (struct ring){
			header, end - start, 1UL << header->log2_elem_size, header->index_mask + 1, offset
		};
	}
	fclose(maps);
	return count;
}

struct rxe_send_wqe *find_wqe(uint64_t id)
{
	struct ring rings[MAX_RINGS];

	for (size_t count = list_rings(rings, MAX_RINGS); count--;) {
		void *found = memmem(rings[count].header, rings[count].size, &id, sizeof(id));

		/* A completion has the ID too. */
		if (found && rings[count].slot_size >= sizeof(struct rxe_send_wqe))
			return found;
	}
	fail("no ring holds the request %" PRIx64, id);
}

void become_nobody(struct end *a, struct end *b)
{
	CHECK(!setgid(NOBODY) && !setuid(NOBODY));
	open_end(a, option("a"), option("a_address"));
	open_end(b, option("b"), option("b_address"));
}
