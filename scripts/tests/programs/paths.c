// SPDX-License-Identifier: GPL-2.0
/* Traffic for paths that are narrow, or that lose particular packets. */

#include "scenario.h"

#define BURST 16

/* A WRITE or a READ, as the option `operation` says, and the buffers at its two ends. */
struct transfer {
	enum ibv_wr_opcode opcode;
	uint8_t *from, *to;
};

static struct transfer connect_for_transfer(struct end *a, struct end *b)
{
	connect_pair(a, b);
	if (!strcmp(option("operation"), "read"))
		return (struct transfer){ IBV_WR_RDMA_READ, b->buffer, a->buffer };
	return (struct transfer){ IBV_WR_RDMA_WRITE, a->buffer, b->buffer };
}

/* `count` transfers of `size` bytes, all posted at once, each to a place of its own. */
SCENARIO(bulk)
{
	size_t count = number("count", 32), size = number("size", 64 * KIB);
	struct transfer transfer;

	config.depth = count;
	config.buffer_size = count * size;
	transfer = connect_for_transfer(a, b);
	for (size_t i = 0; i < count; i++)
		fill(transfer.from + i * size, size, i);
	for (size_t i = 0; i < count; i++)
		post_request(a, (struct request){ .opcode = transfer.opcode, .id = i, .length = size,
						  .local = i * size, .remote = i * size });
	for (size_t i = 0; i < count; i++)
		expect(a->send_cq, i, IBV_WC_SUCCESS);
	for (size_t i = 0; i < count; i++)
		check_filled(transfer.to + i * size, size, i);
}

/* After some transfers that time the path, one whose end the hook `block` holds up. */
SCENARIO(lost_tail)
{
	struct transfer transfer = connect_for_transfer(a, b);
	struct request request = { .opcode = transfer.opcode, .length = 8 * config.mtu };

	for (int i = 0; i < 8; i++) {
		post_request(a, request);
		expect(a->send_cq, 0, IBV_WC_SUCCESS);
	}
	fill(transfer.from, request.length, 1);
	hook("block");
	post_request(a, request);
	expect_no_completion(a->send_cq);
	hook("unblock");
	expect(a->send_cq, 0, IBV_WC_SUCCESS);
	check_filled(transfer.to, request.length, 1);
}

/* SENDs on the `transport` uc or ud, posted in one call so that they can leave as a batch. */
SCENARIO(unreliable_burst)
{
	bool datagrams = !strcmp(option("transport"), "ud");
	size_t length = datagrams ? config.mtu : 4 * config.mtu, header = datagrams ? GRH_SIZE : 0;
	size_t slot = header + length;
	struct ibv_send_wr *refused, wrs[BURST];
	struct ibv_sge sges[BURST];

	config.type = datagrams ? IBV_QPT_UD : IBV_QPT_UC;
	config.depth = BURST;
	config.buffer_size = BURST * slot;
	connect_pair(a, b);
	for (int i = 0; i < BURST; i++) {
		fill(a->buffer + i * slot, length, i);
		post_receive(b, i, i * slot, slot);
		sges[i] = sge_at(a, i * slot, length);
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < BURST ? &wrs[i + 1] : NULL,
			.opcode = IBV_WR_SEND,
			.sg_list = &sges[i],
			.num_sge = 1,
			.wr.ud = { a->ah, b->qp->qp_num, QKEY },
		};
	}
	CHECK_EQ(ibv_post_send(a->qp, wrs, &refused), 0);
	for (int i = 0; i < BURST; i++) {
		step("message %d", i);
		CHECK_EQ(expect(b->recv_cq, i, IBV_WC_SUCCESS).byte_len, slot);
		check_filled(b->buffer + i * slot + header, length, i);
	}
}
