// SPDX-License-Identifier: GPL-2.0
/* WQEs as some providers write them, with a length that is not the sum of the SGEs. */

#include "hostile.h"

#define MARK 0x6b72616d5f657177
#define SIZE (2 * KIB)

/* The WRITE may fail or send what its SGE holds, but never what lies behind that. */
SCENARIO(wqe_length_mismatch)
{
	struct rxe_send_wqe *wqe;
	struct ibv_qp_ex *qp;
	struct ibv_wc done;

	connect_pair(a, b);
	fill(a->buffer, config.buffer_size, 1);
	qp = ibv_qp_to_qp_ex(a->qp);
	ibv_wr_start(qp);
	qp->wr_id = MARK;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, b->mr->rkey, (uintptr_t)b->buffer);
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buffer, SIZE);
	wqe = find_wqe(MARK);
	CHECK_EQ(wqe->dma.length, SIZE);
	wqe->dma.length = wqe->dma.resid = number("length", 2 * SIZE);
	CHECK_EQ(ibv_wr_complete(qp), 0);

	done = next_completion(a->send_cq);
	CHECK_EQ(done.wr_id, MARK);
	if (done.status == IBV_WC_SUCCESS)
		check_filled(b->buffer, SIZE, 1);
	check_blank(b->buffer + SIZE, config.buffer_size - SIZE);
}

/* The SENDs find no receive, so the driver has begun them all each time that it needs more room. */
SCENARIO(send_queue_fills_up)
{
	const size_t size = 48;

	config.depth = 200;
	config.inline_size = size;
	connect_pair(a, b);
	perform(a, SUCCESS, RDMA_WRITE, .length = size);
	for (uint64_t id = 0; id < config.depth; id++) {
		fill(a->buffer + id * size, size, id);
		post(a, SEND, .id = id, .local = id * size, .length = size,
		     .flags = id % 2 ? IBV_SEND_INLINE : 0);
	}
	for (uint64_t id = 0; id < config.depth; id++)
		post_receive(b, id, id * size, size);
	for (uint64_t id = 0; id < config.depth; id++) {
		expect(a->send_cq, id, IBV_WC_SUCCESS);
		expect(b->recv_cq, id, IBV_WC_SUCCESS);
		check_filled(b->buffer + id * size, size, id);
	}
}
