// SPDX-License-Identifier: GPL-2.0
/* Asynchronous events of a QP, each raised once. */

#include "scenario.h"

SCENARIO(event_comm_est)
{
	create_qp(a);
	create_qp(b);
	ready_to_receive(a);
	ready_to_receive(b);
	ready_to_send(a);
	expect_no_event(b);

	perform(a, SUCCESS, RDMA_WRITE, .length = 8);
	perform(a, SUCCESS, RDMA_WRITE, .length = 8);
	expect_event(b, IBV_EVENT_COMM_EST, b->qp);
	expect_no_event(b);
	expect_no_event(a);
}

static void expect_failure(struct end *end, enum ibv_event_type type)
{
	expect_event(end, type, end->qp);
	expect_no_event(end);
	CHECK_EQ(qp_state(end), IBV_QPS_ERR);
}

SCENARIO(event_access_error)
{
	connect_pair(a, b);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .length = 8, .rkey = BAD_KEY);
	expect_failure(b, IBV_EVENT_QP_ACCESS_ERR);
}

/* The ends disagree about the path MTU, so the first packet has an invalid length. */
SCENARIO(event_request_error)
{
	create_qp(a);
	create_qp(b);
	config.mtu = 256;
	ready_to_receive(a);
	config.mtu = 512;
	ready_to_receive(b);
	ready_to_send(a);
	ready_to_send(b);
	perform(a, REM_INV_REQ_ERR, RDMA_WRITE, .length = PAGE);
	expect_failure(b, IBV_EVENT_QP_REQ_ERR);
}
