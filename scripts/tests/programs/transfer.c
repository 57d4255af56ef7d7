// SPDX-License-Identifier: GPL-2.0
/* SEND, WRITE and READ move exactly the bytes asked for. */

#include <stdlib.h>

#include "scenario.h"

/* Blank bytes either side of a message; odd, so that nothing is aligned. */
#define MARGIN 61

static const struct kind {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode sent, received;
	bool immediate, inbound;
} kinds[] = {
	{ "SEND", IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, false, false },
	{ "SEND_IMM", IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, true, false },
	{ "WRITE", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, 0, false, false },
	{ "WRITE_IMM", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM,
	  true, false },
	{ "READ", IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, 0, false, true },
};

/* A message has the same place in both buffers: `slot`, then the margin. */
struct message {
	const struct kind *kind;
	unsigned int id;
	size_t slot, length;
};

static void start(struct end *a, struct end *b, struct message message)
{
	struct end *source = message.kind->inbound ? b : a;
	size_t offset = message.slot + MARGIN;

	fill(source->buffer + offset, message.length, message.id);
	memset(source->peer->buffer + message.slot, BLANK, message.length + 2 * MARGIN);
	if (message.kind->received)
		post_receive(b, message.id, offset, message.length + MARGIN);
	post_request(a, (struct request){
		.opcode = message.kind->opcode,
		.id = message.id,
		.local = offset,
		.remote = offset,
		.length = message.length,
		.immediate = ~message.id,
	});
}

static void finish(struct end *a, struct end *b, struct message message)
{
	const struct kind *kind = message.kind;
	uint8_t *landed = (kind->inbound ? a : b)->buffer + message.slot + MARGIN;
	struct ibv_wc done;

	step("message %u, %s of %zu bytes", message.id, kind->name, message.length);
	done = expect(a->send_cq, message.id, IBV_WC_SUCCESS);
	CHECK_EQ(done.opcode, kind->sent);
	CHECK_EQ(done.qp_num, a->qp->qp_num);
	if (kind->inbound)
		CHECK_EQ(done.byte_len, message.length);
	if (kind->received) {
		done = expect(b->recv_cq, message.id, IBV_WC_SUCCESS);
		CHECK_EQ(done.opcode, kind->received);
		CHECK_EQ(done.qp_num, b->qp->qp_num);
		CHECK_EQ(done.byte_len, message.length);
		CHECK_EQ(!!(done.wc_flags & IBV_WC_WITH_IMM), kind->immediate);
		if (kind->immediate)
			CHECK_EQ(done.imm_data, ~message.id);
	}
	check_blank(landed - MARGIN, MARGIN);
	check_filled(landed, message.length, message.id);
	check_blank(landed + message.length, MARGIN);
}

/* Every operation at every length where segmentation or padding changes. */
SCENARIO(sizes)
{
	size_t mtu = config.mtu, large = number("large", MIB + 3);
	size_t lengths[] = { 0, 1, 2, 3, 4, mtu - 1, mtu, mtu + 1, mtu + 2, mtu + 3,
			     2 * mtu, 3 * mtu, 64 * mtu, 64 * mtu + 1, large };
	unsigned int id = 0;

	config.buffer_size = 65 * mtu + large;
	connect_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (size_t k = 0; k < ARRAY_SIZE(kinds); k++) {
			struct message message = { &kinds[k], id++, 0, lengths[i] };

			start(a, b, message);
			finish(a, b, message);
		}
	}
}

/* A full queue of operations of random kinds and lengths. */
SCENARIO(mixed_stream)
{
	unsigned int count = number("count", 300), depth = config.depth;
	size_t longest = 20 * config.mtu, slot_size = longest + 2 * MARGIN;
	struct message window[depth];

	config.buffer_size = depth * slot_size;
	connect_pair(a, b);
	for (unsigned int i = 0; i < count + depth; i++) {
		struct message *message = &window[i % depth];

		if (i >= depth)
			finish(a, b, *message);
		if (i < count) {
			*message = (struct message){ &kinds[random() % ARRAY_SIZE(kinds)], i,
						     i % depth * slot_size, random() % longest };
			start(a, b, *message);
		}
	}
	expect_no_completion(b->recv_cq);
}

/* `count` WRITEs of `size` bytes on each of `qps` QPs at once. */
SCENARIO(writes)
{
	unsigned int count = number("count", 1), qps = number("qps", 1);
	size_t size = number("size", 64 * KIB);
	struct end senders[qps], receivers[qps];

	config.depth = count;
	config.buffer_size = size;
	for (unsigned int q = 0; q < qps; q++) {
		senders[q] = *a;
		receivers[q] = *b;
		senders[q].peer = &receivers[q];
		receivers[q].peer = &senders[q];
		connect_pair(&senders[q], &receivers[q]);
		fill(senders[q].buffer, size, q);
	}
	for (unsigned int i = 0; i < count * qps; i++)
		post(&senders[i % qps], RDMA_WRITE, .id = i, .length = size);
	for (unsigned int i = 0; i < count * qps; i++)
		expect(senders[i % qps].send_cq, i, IBV_WC_SUCCESS);
	for (unsigned int q = 0; q < qps; q++)
		check_filled(receivers[q].buffer, size, q);
}

SCENARIO(unsignalled)
{
	connect_pair(a, b);
	for (unsigned int id = 1; id <= 10 * config.depth; id++) {
		bool signalled = id % config.depth == 0;

		post(a, RDMA_WRITE, .id = id, .length = 64, .unsignalled = !signalled);
		if (signalled)
			expect(a->send_cq, id, IBV_WC_SUCCESS);
	}
	expect_no_completion(a->send_cq);
}

/* The WRITE sends what the READ before it fetches, so it has to wait for it. */
SCENARIO(fence)
{
	size_t size = 32 * KIB;

	connect_pair(a, b);
	for (unsigned int round = 0; round < 20; round++) {
		fill(b->buffer, size, round);
		post(a, RDMA_READ, .id = 1, .length = size);
		post(a, RDMA_WRITE, .id = 2, .remote = size, .length = size, .flags = IBV_SEND_FENCE);
		expect(a->send_cq, 1, IBV_WC_SUCCESS);
		expect(a->send_cq, 2, IBV_WC_SUCCESS);
		check_filled(b->buffer + size, size, round);
	}
}
