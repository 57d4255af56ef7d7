// SPDX-License-Identifier: GPL-2.0
/* Packets of our own making, and a watch on the answers. */

#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <sched.h>
#include <sys/param.h>

#include "hostile.h"

#define ICRC_SIZE 4

static void set_option(int socket, int level, int name, int value)
{
	CHECK(!setsockopt(socket, level, name, &value, sizeof(value)));
}

void open_forger(struct forger *forger, const struct end *a, const struct end *b)
{
	socklen_t size = sizeof(forger->from);

	forger->from = forger->to = (struct sockaddr_in6){ .sin6_family = AF_INET6 };
	memcpy(&forger->from.sin6_addr, &a->gid, sizeof(a->gid));
	memcpy(&forger->to.sin6_addr, &b->gid, sizeof(b->gid));
	forger->to.sin6_port = htons(ROCE_PORT);
	forger->is_ipv6 = !IN6_IS_ADDR_V4MAPPED(&forger->to.sin6_addr);

	CHECK(!setns(open(option("namespace"), O_RDONLY), CLONE_NEWNET));
	forger->sender = socket(AF_INET6, SOCK_DGRAM, 0);
	CHECK(!bind(forger->sender, &forger->from, size));
	CHECK(!getsockname(forger->sender, &forger->from, &size));
	/* With DF and no connection, the IPv4 IDs of each send count from zero. */
	set_option(forger->sender, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);

	forger->watch = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(ETH_P_ALL));
	set_option(forger->watch, SOL_PACKET, PACKET_VNET_HDR, 1);
	set_option(forger->watch, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
	set_option(forger->watch, SOL_SOCKET, SO_RCVBUFFORCE, 16 * MIB);
}

static uint32_t crc32(uint32_t state, const void *start, size_t size)
{
	static uint32_t table[256];

	for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = (table[byte] >> 1) ^ (table[byte] & 1) * 0xedb88320;
	}
	for (const uint8_t *byte = start; size--; byte++)
		state = (state >> 8) ^ table[(uint8_t)state ^ *byte];
	return state;
}

/* What a router may change counts as all ones. */
static uint32_t icrc(const struct forger *forger, struct packet packet, uint16_t id)
{
	const struct in6_addr *from = &forger->from.sin6_addr, *to = &forger->to.sin6_addr;
	uint16_t length = sizeof(struct udphdr) + packet.length + ICRC_SIZE;
	struct udphdr udp = {
		.source = forger->from.sin6_port, .dest = forger->to.sin6_port,
		.len = htons(length), .check = 0xffff,
	};
	struct ip6_hdr ipv6 = {
		.ip6_ctlun.ip6_un1 = { htonl(0x6fffffff), htons(length), IPPROTO_UDP, 0xff },
		.ip6_src = *from, .ip6_dst = *to,
	};
	struct iphdr ipv4 = {
		.version = 4, .ihl = 5, .tos = 0xff, .tot_len = htons(sizeof(ipv4) + length),
		.id = htons(id), .frag_off = htons(IP_DF), .ttl = 0xff, .protocol = IPPROTO_UDP,
		.check = 0xffff, .saddr = from->s6_addr32[3], .daddr = to->s6_addr32[3],
	};
	uint32_t state = crc32(~0, &(uint64_t){ ~0UL }, sizeof(uint64_t));

	state = forger->is_ipv6 ? crc32(state, &ipv6, sizeof(ipv6)) :
				  crc32(state, &ipv4, sizeof(ipv4));
	packet.bytes[4] = 0xff;
	return htole32(~crc32(crc32(state, &udp, sizeof(udp)), packet.bytes, packet.length));
}

void forge(struct forger *forger, const struct packet *packets, size_t count)
{
	uint8_t bytes[MAX_BATCH * (sizeof(packets->bytes) + ICRC_SIZE)], *end = bytes;
	static int segment_size;
	int wanted = count > 1 ? packets->length + ICRC_SIZE : 0;

	for (size_t i = 0; i < count; i++) {
		end = mempcpy(end, packets[i].bytes, packets[i].length);
		end = mempcpy(end, &(uint32_t){ icrc(forger, packets[i], i) }, ICRC_SIZE);
	}
	if (segment_size != wanted)
		set_option(forger->sender, SOL_UDP, UDP_SEGMENT, segment_size = wanted);
	CHECK_EQ(sendto(forger->sender, bytes, end - bytes, 0, &forger->to, sizeof(forger->to)),
		 end - bytes);
}

/* The length of the headers after the BTH, for what a QP without immediate data sends. */
static size_t extension_size(uint8_t opcode)
{
	static const uint8_t sizes[32] = {
		[0x06] = 16, [0x0a] = 16, [0x0c] = 16, [0x0d] = 4, [0x0f] = 4, [0x10] = 4,
		[0x11] = 4, [0x12] = 12, [0x13] = 28, [0x14] = 28,
	};

	return opcode == 0x81 ? 16 : opcode >> 5 == 3 ? 8 : sizes[opcode & 31];
}

static size_t check_answer(const uint8_t *bth, size_t size)
{
	const uint8_t *end = bth + size - ICRC_SIZE, *pad = end - (bth[1] >> 4 & 3);
	const uint8_t *payload = bth + BTH_SIZE + extension_size(bth[0]);

	CHECK(payload <= pad);
	for (const uint8_t *byte = payload; byte < end; byte++)
		if (*byte != (byte < pad ? PUBLIC : 0))
			fail("opcode %#x discloses %#x at byte %td of %td", bth[0], *byte,
			     byte - payload, pad - payload);
	if (bth[0] == 0x12 && !memcmp(payload - 8, (uint8_t[]){ [0 ... 7] = SECRET }, 8))
		fail("an atomic discloses a secret");
	return pad - payload;
}

size_t check_answers(struct forger *forger, uint32_t spared_qpn)
{
	static struct __attribute__((packed)) {
		struct virtio_net_hdr offload;
		struct ethhdr ethernet;
		uint8_t ip[64 * KIB];
	} frame;
	size_t ip_size = forger->is_ipv6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr), total = 0;
	const uint8_t *udp = frame.ip + ip_size;
	struct tpacket_stats statistics;
	ssize_t size;

	while ((size = recv(forger->watch, &frame, sizeof(frame), 0)) > 0) {
		const uint8_t *bth = udp + sizeof(struct udphdr), *end = (uint8_t *)&frame + size;
		ptrdiff_t segment = frame.offload.gso_size ?: end - bth;

		/* Our own packets pass through the loopback device on their way to this host. */
		if (frame.ethernet.h_proto != htons(forger->is_ipv6 ? ETH_P_IPV6 : ETH_P_IP) ||
		    frame.ip[forger->is_ipv6 ? 6 : 9] != IPPROTO_UDP ||
		    !memcmp(udp, &forger->from.sin6_port, sizeof(in_port_t)) ||
		    (uint32_t)(bth[5] << 16 | bth[6] << 8 | bth[7]) == spared_qpn)
			continue;
		for (; bth < end; bth += segment)
			total += check_answer(bth, MIN(segment, end - bth));
	}
	CHECK_EQ(errno, EAGAIN);
	CHECK(!getsockopt(forger->watch, SOL_PACKET, PACKET_STATISTICS, &statistics,
			  &(socklen_t){ sizeof(statistics) }));
	CHECK_EQ(statistics.tp_drops, 0);
	return total;
}
