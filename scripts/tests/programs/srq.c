// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */

#include "scenario.h"

#define SIZE (2 * KIB)

static void connect_with_srq(struct end *a, struct end *b)
{
	CHECK(b->srq = new_srq(b, 15, 1));
	connect_pair(a, b);
}

static void post_receives(struct end *b, uint64_t from, uint64_t to)
{
	for (uint64_t id = from; id < to; id++)
		post_receive(b, id, id * SIZE, SIZE);
}

static void consume(struct end *a, uint64_t from, uint64_t to)
{
	struct end *b = a->peer;

	for (uint64_t id = from; id < to; id++) {
		fill(a->buffer, SIZE, id);
		perform(a, SUCCESS, SEND, .length = SIZE);
		CHECK_EQ(expect(b->recv_cq, id, IBV_WC_SUCCESS).qp_num, b->qp->qp_num);
		check_filled(b->buffer + id * SIZE, SIZE, id);
	}
}

static int modify(struct end *end, int mask, uint32_t value)
{
	struct ibv_srq_attr attr = { .max_wr = value, .srq_limit = value };

	return ibv_modify_srq(end->srq, &attr, mask);
}

static struct ibv_srq_attr query(struct end *end)
{
	struct ibv_srq_attr attr;

	CHECK_EQ(ibv_query_srq(end->srq, &attr), 0);
	return attr;
}

SCENARIO(srq_resize)
{
	connect_with_srq(a, b);
	/* Move on, so that the waiting receives wrap around the end of the ring. */
	post_receives(b, 0, 10);
	consume(a, 0, 10);
	post_receives(b, 10, 22);

	CHECK_EQ(modify(b, IBV_SRQ_MAX_WR, 2), EINVAL);
	CHECK_EQ(modify(b, IBV_SRQ_MAX_WR, 100), 0);
	CHECK(query(b).max_wr >= 100);
	post_receives(b, 22, 110);
	consume(a, 10, 110);
}

/* More receives than the driver moves at once, while SENDs are taking them. */
SCENARIO(srq_resize_in_steps)
{
	const unsigned int count = 3000, early = count / 2;

	config.depth = count;
	connect_with_srq(a, b);
	CHECK_EQ(modify(b, IBV_SRQ_MAX_WR, count), 0);
	for (uint64_t id = 0; id < count; id++)
		post_receive(b, id, 0, SIZE);
	for (uint64_t id = 0; id < count; id++) {
		if (id == early)
			CHECK_EQ(modify(b, IBV_SRQ_MAX_WR, 2 * count), 0);
		post(a, SEND, .id = id, .length = SIZE);
	}
	for (uint64_t id = 0; id < count; id++)
		expect(b->recv_cq, id, IBV_WC_SUCCESS);
}

SCENARIO(srq_limit)
{
	connect_with_srq(a, b);
	post_receives(b, 0, 8);
	CHECK_EQ(modify(b, IBV_SRQ_LIMIT, 5), 0);
	CHECK_EQ(query(b).srq_limit, 5);

	consume(a, 0, 3);
	expect_no_event(b);
	consume(a, 3, 4);
	expect_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq);
	CHECK_EQ(query(b).srq_limit, 0);
	consume(a, 4, 8);
	expect_no_event(b);
}

/* A QP in error says once that it is done, and leaves the receives to the others. */
SCENARIO(srq_last_wqe)
{
	connect_with_srq(a, b);
	post_receives(b, 0, 4);
	consume(a, 0, 1);

	set_state(b, IBV_QPS_ERR);
	expect_event(b, IBV_EVENT_QP_LAST_WQE_REACHED, b->qp);
	perform(b, WR_FLUSH_ERR, SEND);
	expect_no_event(b);
	expect_no_completion(b->recv_cq);

	connect_pair(a, b);
	consume(a, 1, 4);
}
