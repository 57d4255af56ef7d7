// SPDX-License-Identifier: GPL-2.0
/* A failing request completes with its own status, and all after it are flushed. */

#include "scenario.h"

#define SIZE (3 * KIB)

/*
 * Posts `good` WRITEs, then `bad`, then ten queue depths of WRITEs, keeping the
 * queue full. Every other one of those is unsignalled, and must complete too.
 */
static void fail_after(struct end *a, struct end *b, unsigned int good, struct request bad,
		       enum ibv_wc_status status)
{
	unsigned int depth, count;

	connect_pair(a, b);
	depth = a->cap.max_send_wr;
	count = good + 1 + 10 * depth;
	fill(a->buffer, SIZE, 1);
	bad.id = good;
	bad.remote = good * SIZE;
	bad.length = SIZE;

	for (unsigned int i = 0; i < count + depth; i++) {
		unsigned int oldest = i - depth;

		if (i >= depth)
			expect(a->send_cq, oldest, oldest < good ? IBV_WC_SUCCESS :
			       oldest == good ? status : IBV_WC_WR_FLUSH_ERR);
		if (i < good)
			post(a, RDMA_WRITE, .id = i, .remote = i * SIZE, .length = SIZE);
		else if (i == good)
			post_request(a, bad);
		else if (i < count)
			post(a, RDMA_WRITE, .id = i, .remote = bad.remote + SIZE, .length = SIZE,
			     .unsignalled = i % 2);
	}
	expect_no_completion(a->send_cq);
	CHECK_EQ(qp_state(a), IBV_QPS_ERR);
	for (unsigned int i = 0; i < good; i++)
		check_filled(b->buffer + i * SIZE, SIZE, 1);
	check_blank(b->buffer + bad.remote, 2 * SIZE);
}

SCENARIO(bad_rkey)
{
	fail_after(a, b, number("good", 0),
		   (struct request){ .opcode = IBV_WR_RDMA_WRITE, .rkey = BAD_KEY },
		   IBV_WC_REM_ACCESS_ERR);
}

SCENARIO(bad_lkey)
{
	fail_after(a, b, number("good", 0),
		   (struct request){ .opcode = IBV_WR_RDMA_WRITE, .lkey = BAD_KEY },
		   IBV_WC_LOC_PROT_ERR);
}

/* Posting a receive makes no system call, so the driver has to come and look. */
SCENARIO(late_receives)
{
	uint64_t id = 0;

	connect_pair(a, b);
	post_receive(b, id, 0, SIZE);
	set_state(b, IBV_QPS_ERR);
	expect(b->recv_cq, id++, IBV_WC_WR_FLUSH_ERR);

	/* The longer pauses catch a driver that looks less and less often. */
	for (unsigned int pause_ms = 100; pause_ms < 2000; pause_ms *= 4) {
		double posted;

		usleep(pause_ms * 1000);
		for (unsigned int i = 0; i < config.depth; i++)
			post_receive(b, id + i, 0, SIZE);
		posted = now();
		for (unsigned int i = 0; i < config.depth; i++)
			expect(b->recv_cq, id++, IBV_WC_WR_FLUSH_ERR);
		CHECK(now() - posted < 1);
	}
	expect_no_completion(b->recv_cq);
}

/* The peer never answers, so the QP is moved to error at all phases of a retry. */
SCENARIO(flush_while_retrying)
{
	config.timeout = 10;
	for (unsigned int round = 0; round < 20; round++) {
		connect_pair(a, b);
		set_state(b, IBV_QPS_RESET);
		for (unsigned int id = 0; id < 8; id++)
			post(a, RDMA_WRITE, .id = id, .length = SIZE);
		usleep(round * 1000);
		set_state(a, IBV_QPS_ERR);
		for (unsigned int id = 0; id < 8; id++)
			expect(a->send_cq, id, IBV_WC_WR_FLUSH_ERR);
	}
	expect_no_completion(a->send_cq);
}

SCENARIO(receive_too_short)
{
	connect_pair(a, b);
	fill(a->buffer, SIZE, 1);
	post_receive(b, 1, 0, SIZE - 1);
	post_receive(b, 2, SIZE, SIZE);
	perform(a, REM_INV_REQ_ERR, SEND, .length = SIZE);
	expect(b->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	expect(b->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
	check_blank(b->buffer + SIZE - 1, SIZE);
}
