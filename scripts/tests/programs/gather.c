// SPDX-License-Identifier: GPL-2.0
/* Messages in many pieces, and inline data. */

#include "scenario.h"

#define PIECES 32
#define STRIDE (2 * PAGE - 7)
#define FLAT (PIECES * STRIDE)
#define MAX_INLINE 512

/* Lays out pieces of uneven lengths, one of them empty, backwards through the buffer. */
static size_t lay_out(struct end *end, struct ibv_sge *sges, bool reversed)
{
	size_t total = 0;

	for (unsigned int i = 0; i < PIECES; i++) {
		unsigned int n = reversed ? PIECES - 1 - i : i;

		sges[i] = sge_at(end, (PIECES - 1 - i) * STRIDE, n == 5 ? 0 : 1 + n * n * 5);
		total += sges[i].length;
	}
	return total;
}

static void fill_pieces(const struct ibv_sge *sges, unsigned int seed)
{
	const uint8_t *bytes = pattern(seed);

	for (unsigned int i = 0; i < PIECES; bytes += sges[i++].length)
		memcpy((void *)(uintptr_t)sges[i].addr, bytes, sges[i].length);
}

static void check_pieces(const struct ibv_sge *sges, unsigned int seed)
{
	const uint8_t *bytes = pattern(seed);

	for (unsigned int i = 0; i < PIECES; bytes += sges[i++].length) {
		uint8_t *piece = (uint8_t *)(uintptr_t)sges[i].addr;

		CHECK(!memcmp(piece, bytes, sges[i].length));
		check_blank(piece + sges[i].length, STRIDE - sges[i].length);
	}
}

SCENARIO(many_sges)
{
	struct ibv_sge ours[PIECES], theirs[PIECES];
	struct ibv_recv_wr *refused, receive = { .sg_list = theirs, .num_sge = PIECES };
	size_t total;

	config.sges = PIECES;
	config.buffer_size = 2 * FLAT;
	connect_pair(a, b);
	total = lay_out(a, ours, false);
	lay_out(b, theirs, true);

	step("SEND");
	fill_pieces(ours, 1);
	CHECK_EQ(ibv_post_recv(b->qp, &receive, &refused), 0);
	perform(a, SUCCESS, SEND, .sges = ours, .sge_count = PIECES);
	CHECK_EQ(expect(b->recv_cq, 0, IBV_WC_SUCCESS).byte_len, total);
	check_pieces(theirs, 1);

	step("WRITE");
	perform(a, SUCCESS, RDMA_WRITE, .sges = ours, .sge_count = PIECES, .remote = FLAT);
	check_filled(b->buffer + FLAT, total, 1);

	step("READ");
	fill(b->buffer + FLAT, total, 2);
	perform(a, SUCCESS, RDMA_READ, .sges = ours, .sge_count = PIECES, .remote = FLAT);
	check_pieces(ours, 2);
}

/* Inline bytes need no key, and their buffer is free again once they are posted. */
SCENARIO(inline_data)
{
	uint32_t lengths[] = { 1, 15, 16, 17, 255, 256, 257, MAX_INLINE };

	config.mtu = 256;
	config.inline_size = MAX_INLINE;
	connect_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint32_t length = lengths[i];

		step("%u bytes", length);
		fill(a->buffer, length, i);
		post(a, SEND, .id = 1, .length = length, .lkey = BAD_KEY, .flags = IBV_SEND_INLINE);
		post(a, RDMA_WRITE, .id = 2, .remote = PAGE, .length = length, .lkey = BAD_KEY,
		     .flags = IBV_SEND_INLINE);
		memset(a->buffer, 0, length);
		post_receive(b, 3, 0, PAGE);

		expect(a->send_cq, 1, IBV_WC_SUCCESS);
		expect(a->send_cq, 2, IBV_WC_SUCCESS);
		CHECK_EQ(expect(b->recv_cq, 3, IBV_WC_SUCCESS).byte_len, length);
		check_filled(b->buffer, length, i);
		check_filled(b->buffer + PAGE, length, i);
		check_blank(b->buffer + PAGE + length, 64);
	}
}

/* The provider does not set the inline flag for ibv_wr_set_inline_data(). */
SCENARIO(inline_data_without_flag)
{
	struct ibv_qp_ex *qp;

	config.inline_size = MAX_INLINE;
	connect_pair(a, b);
	post_receive(b, 1, 0, PAGE);
	qp = ibv_qp_to_qp_ex(a->qp);
	ibv_wr_start(qp);
	qp->wr_id = 2;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, (void *)pattern(1), 100);
	CHECK_EQ(ibv_wr_complete(qp), 0);

	expect(a->send_cq, 2, IBV_WC_SUCCESS);
	CHECK_EQ(expect(b->recv_cq, 1, IBV_WC_SUCCESS).byte_len, 100);
	check_filled(b->buffer, 100, 1);
}

/* Finds the limit by bisection, as libfabric does, and sends that much. */
SCENARIO(inline_limit)
{
	struct ibv_cq *cq = create_cq(a, 1);
	uint32_t works = 0, fails = MIB;

	while (fails - works > 1) {
		uint32_t size = (works + fails) / 2;
		struct ibv_qp_init_attr init = {
			.qp_type = IBV_QPT_RC,
			.send_cq = cq,
			.recv_cq = cq,
			.cap = { 1, 1, 1, 1, size },
		};

		if (ibv_create_qp(a->pd, &init)) {
			CHECK(init.cap.max_inline_data >= size);
			works = size;
		} else {
			CHECK_EQ(errno, EINVAL);
			fails = size;
		}
	}
	CHECK(works >= MAX_INLINE);

	config.inline_size = works;
	connect_pair(a, b);
	fill(a->buffer, works, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = works, .flags = IBV_SEND_INLINE);
	check_filled(b->buffer, works, 1);
}
