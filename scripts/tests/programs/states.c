// SPDX-License-Identifier: GPL-2.0
/* The SQE, SQD and RESET states. */

#include "scenario.h"

#define SIZE 100

static void check_send(struct end *from)
{
	post_receive(from->peer, 1, 0, GRH_SIZE + SIZE);
	perform(from, SUCCESS, SEND, .length = SIZE);
	expect(from->peer->recv_cq, 1, IBV_WC_SUCCESS);
}

/* A send error on an unreliable QP stops the send queue alone, until it is restarted. */
static void stop_send_queue(struct end *a, struct end *b, enum ibv_qp_type type)
{
	config.type = type;
	connect_pair(a, b);
	post_receive(b, 9, 0, GRH_SIZE + SIZE);
	post(a, SEND, .id = 1, .length = SIZE, .lkey = BAD_KEY);
	post(a, SEND, .id = 2, .length = SIZE);
	expect(a->send_cq, 1, IBV_WC_LOC_PROT_ERR);
	expect(a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(qp_state(a), IBV_QPS_SQE);
	expect_no_completion(b->recv_cq);
	check_send(b);

	set_state(a, IBV_QPS_RTS);
	perform(a, SUCCESS, SEND, .length = SIZE);
	expect(b->recv_cq, 9, IBV_WC_SUCCESS);
}

SCENARIO(sqe_ud)
{
	stop_send_queue(a, b, IBV_QPT_UD);
}

SCENARIO(sqe_uc)
{
	stop_send_queue(a, b, IBV_QPT_UC);
}

/* The first SEND has begun but finds no receive, which holds up the drain. */
SCENARIO(sqd)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	connect_pair(a, b);
	post(a, SEND, .id = 1, .length = SIZE);
	expect_no_completion(a->send_cq);
	CHECK_EQ(ibv_modify_qp(a->qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	expect_no_event(a);

	post_receive(b, 2, 0, SIZE);
	expect(a->send_cq, 1, IBV_WC_SUCCESS);
	expect_event(a, IBV_EVENT_SQ_DRAINED, a->qp);
	CHECK_EQ(qp_state(a), IBV_QPS_SQD);
}

SCENARIO(sqd_holds_new_work)
{
	connect_pair(a, b);
	set_state(a, IBV_QPS_SQD);
	fill(a->buffer + PAGE, SIZE, 1);
	post(a, RDMA_WRITE, .id = 1, .local = PAGE, .remote = PAGE, .length = SIZE);
	check_send(b);
	expect_no_completion(a->send_cq);
	check_blank(b->buffer + PAGE, SIZE);
	/* Nobody asked to hear of the drain. */
	expect_no_event(a);

	set_state(a, IBV_QPS_RTS);
	expect(a->send_cq, 1, IBV_WC_SUCCESS);
	check_filled(b->buffer + PAGE, SIZE, 1);
}

/* The responder's records are made for RTR, so their number cannot change afterwards. */
SCENARIO(sqd_keeps_responder_resources)
{
	const int mask = IBV_QP_STATE | IBV_QP_MAX_DEST_RD_ATOMIC;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	connect_pair(a, b);
	set_state(a, IBV_QPS_SQD);
	CHECK_EQ(ibv_query_qp(a->qp, &attr, mask, &init), 0);
	CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask), 0);
	attr.max_dest_rd_atomic *= 2;
	CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask), EINVAL);
}

SCENARIO(reset_discards_work)
{
	connect_pair(a, b);
	post_receive(a, 7, 0, SIZE);
	post(a, SEND, .id = 8, .length = SIZE);
	set_state(a, IBV_QPS_RESET);
	set_state(b, IBV_QPS_RESET);
	expect_no_completion(a->send_cq);

	initialise(a);
	initialise(b);
	join(a, b);
	check_send(a);
	check_send(b);
}
