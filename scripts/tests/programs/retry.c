// SPDX-License-Identifier: GPL-2.0
/* Peers that are not ready, stalled or gone. */

#include "scenario.h"

#define SIZE (5 * KIB)

SCENARIO(rnr_wait)
{
	connect_pair(a, b);
	fill(a->buffer, SIZE, 1);
	post(a, SEND, .id = 1, .length = SIZE);
	post(a, RDMA_WRITE_WITH_IMM, .id = 2, .remote = SIZE, .length = SIZE);

	for (unsigned int id = 1; id <= 2; id++) {
		expect_no_completion(a->send_cq);
		post_receive(b, id, 0, SIZE);
		expect(a->send_cq, id, IBV_WC_SUCCESS);
		CHECK_EQ(expect(b->recv_cq, id, IBV_WC_SUCCESS).byte_len, SIZE);
		check_filled(b->buffer + (id - 1) * SIZE, SIZE, 1);
	}
}

SCENARIO(rnr_exceeded)
{
	config.rnr_retry = number("rnr_retry", 0);
	config.rnr_timer = number("rnr_timer", config.rnr_timer);
	connect_pair(a, b);
	post(a, SEND, .id = 1, .length = SIZE);
	post(a, RDMA_WRITE, .id = 2, .length = SIZE);
	expect(a->send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	expect(a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(qp_state(b), IBV_QPS_RTS);
}

/* Only an RNR NAK can fail the send. A busy host may cause one, but not every time. */
SCENARIO(late_receive)
{
	config.rnr_retry = 0;
	config.rnr_timer = 0;
	for (int tries = 0; tries < 20; tries++) {
		connect_pair(a, b);
		fill(a->buffer, SIZE, tries);
		post(a, SEND, .length = SIZE);
		usleep(3000);
		post_receive(b, 0, 0, SIZE);
		if (next_completion(a->send_cq).status == IBV_WC_SUCCESS) {
			expect(b->recv_cq, 0, IBV_WC_SUCCESS);
			check_filled(b->buffer, SIZE, tries);
			return;
		}
	}
	fail("no send waited for its receive");
}

SCENARIO(black_hole)
{
	double posted;

	connect_pair(a, b);
	hook("block");
	posted = now();
	post(a, RDMA_WRITE, .id = 1, .length = SIZE);
	post(a, RDMA_WRITE, .id = 2, .length = SIZE);
	expect(a->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK(now() - posted < 12);
	expect(a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
}

/* No byte of a WRITE of `size` arrives during `pause_ms`, and all do afterwards. */
SCENARIO(outage)
{
	size_t size = number("size", SIZE);

	connect_pair(a, b);
	fill(a->buffer, size, 1);
	hook("block");
	post(a, RDMA_WRITE, .length = size);
	usleep(number("pause_ms", 0) * 1000);
	expect_no_completion(a->send_cq);
	check_blank(b->buffer, size);
	hook("unblock");
	expect(a->send_cq, 0, IBV_WC_SUCCESS);
	check_filled(b->buffer, size, 1);
}
