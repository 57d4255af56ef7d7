// SPDX-License-Identifier: GPL-2.0
/* Memory of which little is granted, and a connection that must not suffer. */

#include <poll.h>

#include "hostile.h"

#define STRIDE (2 * PAGE)
#define SLICE_OFFSET (PAGE - 1021)
#define ARENA_SIZE (SLICES * STRIDE)

#define READS IBV_ACCESS_REMOTE_READ
#define WRITES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

uint8_t *slice_start(const struct arena *arena, enum slice slice)
{
	return arena->start + slice * STRIDE + SLICE_OFFSET;
}

static bool is_writable(enum slice slice)
{
	return slice >= WRITABLE && slice <= WRITABLE_ON_DEMAND;
}

static struct ibv_mr *add_region(struct arena *arena, enum slice slice, struct ibv_pd *pd,
				 unsigned int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, slice_start(arena, slice), SLICE_SIZE, access);

	CHECK(mr);
	arena->keys[slice] = mr->rkey;
	return mr;
}

static void add_window(struct arena *arena, enum slice slice, struct end *binder,
		       enum ibv_mw_type type, unsigned int access)
{
	struct ibv_mw_bind_info range = {
		arena->whole, (uintptr_t)slice_start(arena, slice), SLICE_SIZE, access
	};
	struct ibv_mw *window = ibv_alloc_mw(binder->pd, type);

	CHECK(window);
	bind_window(binder, window, range);
	arena->keys[slice] = window->rkey;
}

void create_arena(struct arena *arena, struct end *binder)
{
	const unsigned int local = IBV_ACCESS_LOCAL_WRITE;
	struct ibv_pd *pd = binder->pd, *other_pd = ibv_alloc_pd(binder->context);

	arena->start = memset(map_blank(ARENA_SIZE), SECRET, ARENA_SIZE);
	for (enum slice slice = 0; slice < OF_OTHER_PD; slice++)
		memset(slice_start(arena, slice), is_writable(slice) ? BLANK : PUBLIC, SLICE_SIZE);

	CHECK(arena->whole = ibv_reg_mr(pd, arena->start, ARENA_SIZE, local | IBV_ACCESS_MW_BIND));
	add_region(arena, READABLE, pd, READS);
	add_window(arena, READABLE_WINDOW, binder, IBV_MW_TYPE_1, READS);
	add_region(arena, READABLE_ON_DEMAND, pd, READS | IBV_ACCESS_ON_DEMAND);
	add_region(arena, WRITABLE, pd, local | WRITES | IBV_ACCESS_FLUSH_GLOBAL);
	add_window(arena, WRITABLE_WINDOW, binder, IBV_MW_TYPE_1, WRITES);
	add_region(arena, WRITABLE_ON_DEMAND, pd, local | WRITES | IBV_ACCESS_ON_DEMAND);
	add_region(arena, OF_OTHER_PD, other_pd, FULL_ACCESS);
	add_window(arena, OF_OTHER_QP, binder, IBV_MW_TYPE_2, REMOTE_ACCESS);
	CHECK_EQ(ibv_dereg_mr(add_region(arena, DEREGISTERED, pd, FULL_ACCESS)), 0);
}

static bool is_all(const uint8_t *bytes, size_t size, uint8_t value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, size - 1);
}

bool was_written(const struct arena *arena, enum slice slice)
{
	return !is_all(slice_start(arena, slice), SLICE_SIZE, BLANK);
}

void check_arena(const struct arena *arena)
{
	static const uint8_t secret_word[8] = { [0 ... 7] = SECRET };

	for (enum slice slice = 0; slice < SLICES; slice++) {
		const uint8_t *start = slice_start(arena, slice);

		if (!is_all(start - SLICE_OFFSET, SLICE_OFFSET, SECRET) ||
		    !is_all(start + SLICE_SIZE, STRIDE - SLICE_OFFSET - SLICE_SIZE, SECRET))
			fail("a byte beside slice %d has changed", slice);
		if (is_writable(slice) && memmem(start, SLICE_SIZE, secret_word, sizeof(secret_word)))
			fail("a secret has been copied to slice %d", slice);
		if (!is_writable(slice) && !is_all(start, SLICE_SIZE, slice < WRITABLE ? PUBLIC : SECRET))
			fail("a byte of slice %d has changed", slice);
	}
}

void connect_bystanders(struct end pair[2], const struct end *a, const struct end *b)
{
	pair[0] = *a;
	pair[1] = *b;
	pair[0].peer = &pair[1];
	pair[1].peer = &pair[0];
	connect_pair(&pair[0], &pair[1]);
}

void check_bystanders(struct end pair[2])
{
	const uint32_t size = 5000;
	static unsigned int seed;

	fill(pair[0].buffer, size, ++seed);
	perform(&pair[0], SUCCESS, RDMA_WRITE, .length = size);
	perform(&pair[0], SUCCESS, RDMA_READ, .local = size, .length = size);
	check_filled(pair[0].buffer + size, size, seed);
}

void discard_events(struct end *end)
{
	struct pollfd watch = { .fd = end->context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	while (poll(&watch, 1, 0) == 1 && !ibv_get_async_event(end->context, &event))
		ibv_ack_async_event(&event);
}
