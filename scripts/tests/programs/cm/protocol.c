// SPDX-License-Identifier: GPL-2.0
/* Scenarios with a connection or two. */

#include <string.h>

#include "cm.h"

enum { INVALID_SERVICE_ID = 8, STALE_CONNECTION = 10, CONSUMER_REJECT = 28 };

void once(char **)
{
	establish(resolved(&a, &b, PORT));
}

/* The server takes longer than the REQ's timeout, so that the REQ comes again. */
void slow(char **)
{
	struct rdma_conn_param request = parameters(), reply = parameters();
	struct rdma_cm_id *client = resolved(&a, &b, PORT), *server;

	CHECK(!rdma_connect(client, &request));
	server = expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	CHECK(!event_by(now() + 6000));
	CHECK(!rdma_accept(server, &reply));
	expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
	CHECK(!rdma_establish(client));
	expect(RDMA_CM_EVENT_ESTABLISHED);
}

static void check_arrived(const struct rdma_cm_event *event, const struct rdma_conn_param *sent,
			  const struct ibv_ece *sent_ece)
{
	const struct rdma_conn_param *got = &event->param.conn;
	struct ibv_ece ece;

	CHECK(!memcmp(got->private_data, sent->private_data, sent->private_data_len));
	CHECK(got->responder_resources == sent->initiator_depth);
	CHECK(got->initiator_depth == sent->responder_resources);
	CHECK(got->flow_control == sent->flow_control && got->srq == sent->srq);
	CHECK(got->retry_count == sent->retry_count);
	CHECK(got->rnr_retry_count == sent->rnr_retry_count);
	CHECK(got->qp_num == sent->qp_num);
	CHECK(!rdma_get_remote_ece(event->id, &ece));
	CHECK(ece.vendor_id == sent_ece->vendor_id && ece.options == sent_ece->options);
}

static struct ibv_qp_attr attributes(struct rdma_cm_id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr result = { .qp_state = state };
	int mask;

	CHECK(!rdma_init_qp_attr(id, &result, &mask));
	return result;
}

static void check_attributes(struct rdma_cm_id *id, struct rdma_cm_id *peer,
			     const struct rdma_conn_param *own, const struct rdma_conn_param *theirs)
{
	struct ibv_qp_attr rtr = attributes(id, IBV_QPS_RTR), rts = attributes(id, IBV_QPS_RTS);

	CHECK(rtr.dest_qp_num == theirs->qp_num);
	CHECK(rtr.max_dest_rd_atomic == own->responder_resources);
	CHECK(rts.max_rd_atomic == own->initiator_depth);
	CHECK(rts.rnr_retry == theirs->rnr_retry_count && rts.retry_cnt == 5);
	CHECK(rts.sq_psn == attributes(peer, IBV_QPS_RTR).rq_psn);
}

/* Takes both ends of a connection through a disconnection that `first` has started. */
static void finish(struct rdma_cm_id *first, struct rdma_cm_id *second)
{
	CHECK(expect(RDMA_CM_EVENT_DISCONNECTED)->id == second);
	CHECK(!rdma_disconnect(second));
	for (int disconnected = 0, over = 0; !disconnected || over < 2;) {
		struct rdma_cm_event *event = event_by(now() + PATIENCE);

		CHECK(event);
		if (event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT)
			over++;
		else
			CHECK(disconnected = event->event == RDMA_CM_EVENT_DISCONNECTED &&
					     event->id == first);
	}
}

static void negotiate(void)
{
	struct ibv_ece asked = { 0x123456, 0xdeadbeef, 0 }, granted = { 0x123456, 0xc0dec0de, 0 };
	struct rdma_conn_param request = { "question", 9, 3, 4, 1, 5, 6, 0, 0x654321 };
	struct rdma_conn_param reply = { "answer", 7, 2, 1, 0, 0, 3, 1, 0x765432 };
	struct rdma_cm_id *client = resolved(&a, &b, PORT), *server, *again;
	struct rdma_cm_event *event;

	CHECK(!rdma_set_local_ece(client, &asked));
	CHECK(!rdma_connect(client, &request));
	event = expect(RDMA_CM_EVENT_CONNECT_REQUEST);
	check_arrived(event, &request, &asked);
	server = event->id;
	CHECK(!rdma_set_local_ece(server, &granted));
	CHECK(!rdma_accept(server, &reply));
	check_arrived(expect(RDMA_CM_EVENT_CONNECT_RESPONSE), &reply, &granted);
	check_attributes(server, client, &reply, &request);
	/* The client's resources are now what the server has granted. */
	request.responder_resources = reply.initiator_depth;
	request.initiator_depth = reply.responder_resources;
	check_attributes(client, server, &request, &reply);
	CHECK(!rdma_establish(client));
	expect(RDMA_CM_EVENT_ESTABLISHED);

	/* The same queue pair in a new connection means that the old one is stale. */
	again = resolved(&a, &b, PORT);
	CHECK(!rdma_connect(again, &request));
	for (int seen = 0; seen < 2; seen++) {
		CHECK(event = event_by(now() + PATIENCE));
		if (event->id == again)
			CHECK(event->event == RDMA_CM_EVENT_REJECTED && event->status == STALE_CONNECTION);
		else
			CHECK(event->event == RDMA_CM_EVENT_DISCONNECTED && event->id == client);
	}
	CHECK(!rdma_destroy_id(again) && !rdma_destroy_id(client));
	CHECK(expect(RDMA_CM_EVENT_DISCONNECTED)->id == server);
	CHECK(!rdma_destroy_id(server));
}

static void refuse(void)
{
	struct rdma_conn_param request = parameters();
	struct rdma_cm_id *client, *server;
	struct rdma_cm_event *event;

	CHECK(!rdma_connect(resolved(&a, &b, PORT + 1), &request));
	CHECK(expect(RDMA_CM_EVENT_REJECTED)->status == INVALID_SERVICE_ID);

	CHECK(!rdma_connect(resolved(&a, &b, PORT), &request));
	CHECK(!rdma_reject(expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id, "no", 3));
	event = expect(RDMA_CM_EVENT_REJECTED);
	CHECK(event->status == CONSUMER_REJECT && !strcmp(event->param.conn.private_data, "no"));

	/* A client that gives up takes its request with it. */
	client = resolved(&a, &b, PORT);
	CHECK(!rdma_connect(client, &request));
	server = expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	CHECK(!rdma_destroy_id(client));
	/* The server hears nothing of a request that it has not accepted, so ask behind the REJ. */
	CHECK(!rdma_connect(resolved(&a, &b, PORT + 1), &request));
	expect(RDMA_CM_EVENT_REJECTED);
	CHECK(rdma_accept(server, &request));
}

void lifecycle(char **)
{
	struct rdma_cm_id *client, *server;

	negotiate();
	refuse();

	/* A packet on the queue pair stands in for the RTU. */
	client = resolved(&a, &b, PORT);
	server = half_open(client);
	CHECK(!rdma_notify(server, IBV_EVENT_COMM_EST));
	CHECK(expect(RDMA_CM_EVENT_ESTABLISHED)->id == server);
	CHECK(!rdma_establish(client));
	CHECK(!rdma_disconnect(client));
	finish(client, server);
}
