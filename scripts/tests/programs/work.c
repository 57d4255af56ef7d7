// SPDX-License-Identifier: GPL-2.0
/* Requests, completions and events. */

#include <inttypes.h>
#include <poll.h>

#include "scenario.h"

/* How long to watch for something that must not happen. */
#define MOMENT_MS 150

struct ibv_sge sge_at(struct end *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

/* Only the ibv_wr_*() interface can express an ATOMIC_WRITE. */
static int post_atomic_write(struct end *end, const struct ibv_send_wr *wr, uint64_t value)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	ibv_wr_start(qp);
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	ibv_wr_atomic_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, &value);
	return ibv_wr_complete(qp);
}

int try_request(struct end *end, struct request request)
{
	uint64_t remote = (uintptr_t)end->peer->buffer + request.remote;
	uint32_t rkey = request.rkey ?: end->peer->mr->rkey;
	struct ibv_sge sge = sge_at(end, request.local, request.length);
	struct ibv_send_wr *refused, wr = {
		.wr_id = request.id,
		.opcode = request.opcode,
		.sg_list = request.sges ?: &sge,
		.num_sge = request.sges ? request.sge_count : request.length > 0,
		.send_flags = request.flags | (request.unsignalled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = request.immediate,
		.wr.rdma = { remote, rkey },
	};
	bool adds = request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	sge.lkey = request.lkey ?: sge.lkey;
	if (end->qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (adds || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		sge.length = sizeof(uint64_t);
		wr.num_sge = 1;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = adds ? request.operand : request.compare;
		wr.wr.atomic.swap = adds ? 0 : request.operand;
	}

	if (request.opcode == IBV_WR_ATOMIC_WRITE)
		return post_atomic_write(end, &wr, request.operand);
	return ibv_post_send(end->qp, &wr, &refused);
}

void post_request(struct end *end, struct request request)
{
	CHECK_EQ(try_request(end, request), 0);
}

void post_receive(struct end *end, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(end, offset, length);
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = length > 0 };

	if (end->srq)
		CHECK_EQ(ibv_post_srq_recv(end->srq, &wr, &refused), 0);
	else
		CHECK_EQ(ibv_post_recv(end->qp, &wr, &refused), 0);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc completion;

	WAIT_UNTIL(ibv_poll_cq(cq, 1, &completion) == 1);
	return completion;
}

struct ibv_wc expect(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc got = next_completion(cq);

	if (got.wr_id != id || got.status != status)
		fail("expected request %" PRIu64 " with \"%s\", got %" PRIu64 " with \"%s\"",
		     id, ibv_wc_status_str(status), got.wr_id, ibv_wc_status_str(got.status));
	return got;
}

void expect_no_completion(struct ibv_cq *cq)
{
	struct ibv_wc got;

	usleep(MOMENT_MS * 1000);
	if (ibv_poll_cq(cq, 1, &got))
		fail("expected no completion, got %" PRIu64 " with \"%s\"",
		     got.wr_id, ibv_wc_status_str(got.status));
}

bool becomes_readable(int fd, bool expected)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return poll(&watch, 1, expected ? PATIENCE * 1000 : MOMENT_MS) == 1;
}

static struct ibv_async_event take_event(struct end *end)
{
	struct ibv_async_event event;

	CHECK_EQ(ibv_get_async_event(end->context, &event), 0);
	ibv_ack_async_event(&event);
	return event;
}

void expect_event(struct end *end, enum ibv_event_type type, void *object)
{
	struct ibv_async_event event;

	if (!becomes_readable(end->context->async_fd, true))
		fail("expected the event \"%s\", got none", ibv_event_type_str(type));
	event = take_event(end);
	if (event.event_type != type)
		fail("expected the event \"%s\", got \"%s\"",
		     ibv_event_type_str(type), ibv_event_type_str(event.event_type));
	CHECK(event.element.qp == object);
}

void expect_no_event(struct end *end)
{
	if (becomes_readable(end->context->async_fd, false))
		fail("expected no event, got \"%s\"", ibv_event_type_str(take_event(end).event_type));
}
