// SPDX-License-Identifier: GPL-2.0
/* Resizing, overflow and notification of CQs. */

#include "scenario.h"

/* Leaves `count` completions unread in the send CQ, after giving them a moment to arrive. */
static void complete_unread(struct end *a, uint64_t first, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		post(a, RDMA_WRITE, .id = first + i, .length = 8);
	expect_no_completion(a->recv_cq);
}

SCENARIO(cq_resize)
{
	uint64_t read = 0;

	a->send_cq = create_cq(a, 15);
	connect_pair(a, b);
	/* Move on, so that the unread entries wrap around the end of the ring. */
	for (int i = 0; i < a->send_cq->cqe - 3; i++)
		perform(a, SUCCESS, RDMA_WRITE, .length = 8);
	complete_unread(a, 0, 12);

	CHECK_EQ(ibv_resize_cq(a->send_cq, 2), EINVAL);
	CHECK_EQ(ibv_resize_cq(a->send_cq, 200), 0);
	CHECK(a->send_cq->cqe >= 200);
	complete_unread(a, 12, 30);
	while (read < 40)
		expect(a->send_cq, read++, IBV_WC_SUCCESS);

	CHECK_EQ(ibv_resize_cq(a->send_cq, 2), 0);
	while (read < 42)
		expect(a->send_cq, read++, IBV_WC_SUCCESS);
	perform(a, SUCCESS, RDMA_WRITE, .length = 8);
}

/* More entries than the driver moves at once, with others still on their way. */
SCENARIO(cq_resize_in_steps)
{
	const unsigned int count = 3000;

	config.depth = count;
	a->send_cq = create_cq(a, count);
	connect_pair(a, b);
	for (uint64_t round = 0; round < 3; round++) {
		complete_unread(a, 0, count / 2);
		for (uint64_t id = count / 2; id < count; id++)
			post(a, RDMA_WRITE, .id = id, .length = PAGE);
		CHECK_EQ(ibv_resize_cq(a->send_cq, count + round), 0);
		for (uint64_t id = 0; id < count; id++)
			expect(a->send_cq, id, IBV_WC_SUCCESS);
	}
}

/* Returns how many completions the CQ took before the one too many. */
static int overflow(struct end *a, struct end *b)
{
	a->send_cq = create_cq(a, 3);
	connect_pair(a, b);
	complete_unread(a, 0, a->send_cq->cqe);
	expect_no_event(a);
	post(a, RDMA_WRITE, .id = a->send_cq->cqe, .length = 8);
	return a->send_cq->cqe;
}

SCENARIO(cq_overflow)
{
	int held = overflow(a, b);

	expect_event(a, IBV_EVENT_CQ_ERR, a->send_cq);
	for (int id = 0; id < held; id++)
		expect(a->send_cq, id, IBV_WC_SUCCESS);
}

SCENARIO(cq_overflow_is_fatal)
{
	overflow(a, b);
	expect_event(a, IBV_EVENT_CQ_ERR, a->send_cq);
	expect_event(a, IBV_EVENT_QP_FATAL, a->qp);
	expect_no_event(a);
	CHECK_EQ(qp_state(a), IBV_QPS_ERR);
}

static void expect_notified(struct ibv_cq *cq, bool expected)
{
	void *context;

	CHECK_EQ(becomes_readable(cq->channel->fd, expected), expected);
	if (expected) {
		CHECK_EQ(ibv_get_cq_event(cq->channel, &cq, &context), 0);
		ibv_ack_cq_events(cq, 1);
	}
}

static void connect_with_channel(struct end *a, struct end *b)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(b->context);

	CHECK(channel);
	CHECK(b->recv_cq = ibv_create_cq(b->context, config.depth, NULL, channel, 0));
	connect_pair(a, b);
	for (unsigned int id = 0; id < config.depth; id++)
		post_receive(b, id, 0, 8);
}

SCENARIO(cq_notification)
{
	connect_with_channel(a, b);

	step("armed once");
	CHECK_EQ(ibv_req_notify_cq(b->recv_cq, false), 0);
	perform(a, SUCCESS, SEND, .length = 8);
	expect_notified(b->recv_cq, true);
	perform(a, SUCCESS, SEND, .length = 8);
	expect_notified(b->recv_cq, false);

	step("solicited only");
	CHECK_EQ(ibv_req_notify_cq(b->recv_cq, true), 0);
	perform(a, SUCCESS, SEND, .length = 8);
	expect_notified(b->recv_cq, false);
	perform(a, SUCCESS, SEND, .length = 8, .flags = IBV_SEND_SOLICITED);
	expect_notified(b->recv_cq, true);
}

SCENARIO(cq_errors_are_solicited)
{
	connect_with_channel(a, b);
	CHECK_EQ(ibv_req_notify_cq(b->recv_cq, true), 0);
	set_state(b, IBV_QPS_ERR);
	expect_notified(b->recv_cq, true);
}
