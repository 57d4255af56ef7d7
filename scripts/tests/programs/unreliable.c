// SPDX-License-Identifier: GPL-2.0
/* UC, UD and multicast. */

#include <netinet/in.h>
#include <netinet/ip.h>

#include "scenario.h"

#define MULTICAST_QPN 0xffffff

SCENARIO(uc)
{
	size_t mtu = config.mtu, lengths[] = { 0, 1, mtu, mtu + 1, 20 * mtu + 3 };

	config.type = IBV_QPT_UC;
	connect_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t length = lengths[i], far = config.buffer_size / 2;

		step("%zu bytes", length);
		fill(a->buffer, length, i);
		post_receive(b, 1, 0, length);
		post_receive(b, 2, 0, 0);
		perform(a, SUCCESS, SEND, .length = length);
		perform(a, SUCCESS, RDMA_WRITE_WITH_IMM, .remote = far, .length = length,
			.immediate = 77);

		CHECK_EQ(expect(b->recv_cq, 1, IBV_WC_SUCCESS).byte_len, length);
		CHECK_EQ(expect(b->recv_cq, 2, IBV_WC_SUCCESS).imm_data, 77);
		check_filled(b->buffer, length, i);
		check_filled(b->buffer + far, length, i);
		check_blank(b->buffer + far + length, 64);
	}
}

/* Messages that cannot be placed vanish whole, and the next one arrives. */
SCENARIO(uc_drops)
{
	size_t size = 3 * config.mtu;

	config.type = IBV_QPT_UC;
	connect_pair(a, b);
	fill(a->buffer, size, 1);
	perform(a, SUCCESS, SEND, .length = size);
	perform(a, SUCCESS, RDMA_WRITE, .length = size, .rkey = BAD_KEY);
	expect_no_completion(b->recv_cq);
	check_blank(b->buffer, size);

	fill(a->buffer, size, 2);
	post_receive(b, 1, 0, size);
	perform(a, SUCCESS, SEND, .length = size);
	expect(b->recv_cq, 1, IBV_WC_SUCCESS);
	check_filled(b->buffer, size, 2);
}

/* The 40 bytes before a datagram are its IPv6 header, or end with its IPv4 header. */
static void check_network_header(const uint8_t *bytes, union ibv_gid from, union ibv_gid to)
{
	const struct ibv_grh *ipv6 = (const void *)bytes;
	const struct iphdr *ipv4 = (const void *)(bytes + GRH_SIZE - sizeof(*ipv4));

	if (IN6_IS_ADDR_V4MAPPED(from.raw)) {
		CHECK_EQ(ipv4->version, 4);
		CHECK(!memcmp(&ipv4->saddr, from.raw + 12, 4));
		CHECK(!memcmp(&ipv4->daddr, to.raw + 12, 4));
	} else {
		CHECK_EQ(bytes[0] >> 4, 6);
		CHECK(!memcmp(&ipv6->sgid, &from, sizeof(from)));
		CHECK(!memcmp(&ipv6->dgid, &to, sizeof(to)));
	}
}

static struct ibv_wc expect_datagram(struct end *b, union ibv_gid to, size_t length)
{
	struct ibv_wc received = expect(b->recv_cq, 1, IBV_WC_SUCCESS);

	CHECK_EQ(received.byte_len, GRH_SIZE + length);
	CHECK_EQ(received.src_qp, b->peer->qp->qp_num);
	CHECK(received.wc_flags & IBV_WC_GRH);
	check_network_header(b->buffer, b->peer->gid, to);
	check_filled(b->buffer + GRH_SIZE, length, length);
	return received;
}

/* Each datagram is answered through an address handle made from its completion. */
SCENARIO(ud)
{
	size_t lengths[] = { 0, 1, 2, 3, config.mtu - 1, config.mtu };

	config.type = IBV_QPT_UD;
	connect_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t length = lengths[i];
		struct ibv_wc received;

		step("%zu bytes", length);
		fill(a->buffer + 2 * PAGE, length, length);
		post_receive(b, 1, 0, GRH_SIZE + length);
		perform(a, SUCCESS, SEND_WITH_IMM, .local = 2 * PAGE, .length = length,
			.immediate = 77);
		received = expect_datagram(b, b->gid, length);
		CHECK_EQ(received.imm_data, 77);

		CHECK(b->ah = ibv_create_ah_from_wc(b->pd, &received, (void *)b->buffer, 1));
		post_receive(a, 1, 0, GRH_SIZE + length);
		perform(b, SUCCESS, SEND, .local = GRH_SIZE, .length = length);
		expect_datagram(a, a->gid, length);
	}
}

SCENARIO(ud_receive_too_short)
{
	config.type = IBV_QPT_UD;
	connect_pair(a, b);
	fill(a->buffer, 100, 1);
	post_receive(b, 1, 0, GRH_SIZE + 99);
	perform(a, SUCCESS, SEND, .length = 100);
	expect(b->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	check_blank(b->buffer + GRH_SIZE + 99, 64);
}

static void send_to_group(struct end *a, union ibv_gid group, size_t length)
{
	struct ibv_sge sge = sge_at(a, 0, length);
	struct ibv_send_wr *refused, wr = {
		.opcode = IBV_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { create_ah(a, group), MULTICAST_QPN, QKEY },
	};

	fill(a->buffer, length, length);
	CHECK_EQ(ibv_post_send(a->qp, &wr, &refused), 0);
	expect(a->send_cq, 0, IBV_WC_SUCCESS);
}

/* Two QPs join `group` and leave one by one. The hook `joined` runs with one left. */
SCENARIO(multicast)
{
	union ibv_gid group = parse_gid(option("group"));
	struct end other = *b;

	config.type = IBV_QPT_UD;
	connect_pair(a, b);
	create_qp(&other);
	ready_to_receive(&other);
	CHECK_EQ(ibv_attach_mcast(b->qp, &group, 0), 0);
	CHECK_EQ(ibv_attach_mcast(other.qp, &group, 0), 0);

	step("two members");
	post_receive(b, 1, 0, PAGE);
	post_receive(&other, 1, 0, PAGE);
	send_to_group(a, group, 100);
	expect_datagram(b, group, 100);
	expect_datagram(&other, group, 100);

	step("one member");
	CHECK_EQ(ibv_detach_mcast(other.qp, &group, 0), 0);
	hook("joined");
	post_receive(b, 1, 0, PAGE);
	post_receive(&other, 1, 0, PAGE);
	send_to_group(a, group, 200);
	expect_datagram(b, group, 200);
	expect_no_completion(b->recv_cq);
	expect_no_completion(other.recv_cq);
	CHECK_EQ(ibv_detach_mcast(b->qp, &group, 0), 0);
}
