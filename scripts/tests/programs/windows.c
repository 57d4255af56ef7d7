// SPDX-License-Identifier: GPL-2.0
/* A memory window opens its own range of a region, with its own rights. */

#include "scenario.h"

#define START (PAGE + 8)
#define LENGTH (2 * PAGE)

void bind_window(struct end *end, struct ibv_mw *window, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr *refused, wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { window, ibv_inc_rkey(window->rkey), info },
	};

	if (window->type == IBV_MW_TYPE_1) {
		CHECK_EQ(ibv_bind_mw(end->qp, window, &bind), 0);
	} else {
		CHECK_EQ(ibv_post_send(end->qp, &wr, &refused), 0);
		window->rkey = wr.bind_mw.rkey;
	}
	expect(end->send_cq, 0, IBV_WC_SUCCESS);
}

/* Connects afresh, and binds a new window of the type in the option `type`. */
static uint32_t open_window(struct end *a, struct end *b, unsigned int access)
{
	struct ibv_mw *window = ibv_alloc_mw(b->pd, number("type", IBV_MW_TYPE_2));

	CHECK(window);
	connect_pair(a, b);
	fill(a->buffer, LENGTH, 1);
	bind_window(b, window, (struct ibv_mw_bind_info){
		b->mr, (uintptr_t)b->buffer + START, LENGTH, access });
	return window->rkey;
}

SCENARIO(window_access)
{
	uint32_t rkey = open_window(a, b, IBV_ACCESS_REMOTE_WRITE);

	perform(a, SUCCESS, RDMA_WRITE, .remote = START, .length = LENGTH, .rkey = rkey);
	check_filled(b->buffer + START, LENGTH, 1);
	perform(a, REM_ACCESS_ERR, RDMA_READ, .remote = START, .length = 8, .rkey = rkey);
}

SCENARIO(window_bounds)
{
	struct request outside[] = {
		{ IBV_WR_RDMA_WRITE, .remote = 0, .length = 8 },
		{ IBV_WR_RDMA_WRITE, .remote = START - 1, .length = 8 },
		{ IBV_WR_RDMA_WRITE, .remote = START + 1, .length = LENGTH },
		{ IBV_WR_RDMA_READ, .remote = START + LENGTH, .length = 1 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, .remote = START + LENGTH, .operand = 1 },
		{ IBV_WR_ATOMIC_WRITE, .remote = START - 8, .operand = 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		step("request %zu", i);
		outside[i].rkey = open_window(a, b, REMOTE_ACCESS);
		post_request(a, outside[i]);
		expect(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
		check_blank(b->buffer, START + LENGTH + PAGE);
	}
}

SCENARIO(window_zero_based)
{
	uint32_t rkey = open_window(a, b, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);
	size_t zero = -(uintptr_t)b->buffer;

	perform(a, SUCCESS, RDMA_WRITE, .remote = zero + 16, .length = 100, .rkey = rkey);
	check_blank(b->buffer, START + 16);
	check_filled(b->buffer + START + 16, 100, 1);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = zero + LENGTH, .length = 1, .rkey = rkey);
}

SCENARIO(window_invalidation)
{
	uint32_t rkey = open_window(a, b, IBV_ACCESS_REMOTE_WRITE);
	struct ibv_wc received;

	step("by the peer");
	post_receive(b, 1, 0, 8);
	perform(a, SUCCESS, SEND_WITH_INV, .length = 8, .immediate = rkey);
	received = expect(b->recv_cq, 1, IBV_WC_SUCCESS);
	CHECK(received.wc_flags & IBV_WC_WITH_INV);
	CHECK_EQ(received.invalidated_rkey, rkey);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = START, .length = 8, .rkey = rkey);

	step("by its owner");
	rkey = open_window(a, b, IBV_ACCESS_REMOTE_WRITE);
	perform(b, SUCCESS, LOCAL_INV, .immediate = rkey);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = START, .length = 8, .rkey = rkey);
	check_blank(b->buffer + START, LENGTH);
}
