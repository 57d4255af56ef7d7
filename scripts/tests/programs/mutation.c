// SPDX-License-Identifier: GPL-2.0
/* Makes well-formed messages for a QP, and then spoils some of their packets. */

#include <sys/param.h>

#include "mutation.h"

enum opcode {
	SEND_FIRST = 0x00,
	SEND_ONLY = 0x04,
	WRITE_FIRST = 0x06,
	READ_REQUEST = 0x0c,
	READ_RESPONSE_FIRST = 0x0d,
	READ_RESPONSE_MIDDLE = 0x0e,
	ACKNOWLEDGE = 0x11,
	ATOMIC_ACKNOWLEDGE = 0x12,
	COMPARE_SWAP = 0x13,
	FETCH_ADD = 0x14,
	SEND_ONLY_INVALIDATE = 0x17,
	FLUSH = 0x1c,
	ATOMIC_WRITE = 0x1d,
	UC = 0x20,
	UD = 0x60,
	CONGESTION_NOTICE = 0x81,
};

#define MAX_HEADERS 40
#define MAX_MESSAGE_PACKETS 4
#define FILLER 0xa7

static struct burst *burst;
static struct target target;
static struct packet *packet;

static void put(uint64_t value, size_t size)
{
	while (size--)
		packet->bytes[packet->length++] = value >> 8 * size;
}

static void begin(uint8_t opcode, uint32_t psn)
{
	packet = &burst->packets[burst->count++];
	memset(packet->bytes, FILLER, sizeof(packet->bytes));
	packet->length = 0;
	put(opcode | (target.type == IBV_QPT_UC ? UC : 0), 1);
	put(BELOW(2) << 7, 1);
	put(0xffff, 2);
	put(target.qpn, 4);
	put(BELOW(2) << 31 | (psn & 0xffffff), 4);
}

static void put_payload(uint32_t length)
{
	packet->bytes[1] |= (-length & 3) << 4;
	packet->length += roundup(length, 4);
}

/* Names `length` bytes at an edge of a slice of the kind `first`, or now and then of any. */
static void put_place(enum slice first, uint32_t length, uint32_t alignment)
{
	enum slice slice = ONE_IN(16) ? BELOW(SLICES) : first + BELOW(3);
	uintptr_t start = (uintptr_t)slice_start(target.arena, slice);
	uintptr_t low = roundup(start, alignment), high = start + SLICE_SIZE - length;

	high -= high % alignment;
	put(ONE_IN(16) ? PICK(low - alignment, high + alignment) : PICK(low, high), 8);
	put(target.arena->keys[slice], 4);
}

static void put_range(enum slice first, uint32_t length, uint32_t alignment)
{
	put_place(first, length, alignment);
	put(length, 4);
}

static uint32_t any_length(void)
{
	return PICK(0, 1, 8, BELOW(MUTATION_MTU), MUTATION_MTU, MUTATION_MTU + 1,
		    BELOW(MAX_MESSAGE_PACKETS * MUTATION_MTU));
}

/* The opcodes of a SEND and of a WRITE follow their first in the same order. */
static void make_message(enum opcode first_opcode)
{
	uint32_t length = any_length(), left = length;

	do {
		uint32_t size = MIN(left, MUTATION_MTU);
		bool first = left == length, last = left == size, immediate = last && ONE_IN(4);

		begin(first_opcode + (last ? (first ? 4 : 2) + immediate : !first), target.receive_psn++);
		if (first && first_opcode == WRITE_FIRST)
			put_range(WRITABLE, length, 1);
		if (immediate)
			put(random(), 4);
		put_payload(size);
		left -= size;
	} while (left);
}

static void make_datagram(void)
{
	bool immediate = ONE_IN(4);

	begin(UD | (SEND_ONLY + immediate), random());
	put(QKEY, 4);
	put(random(), immediate ? 8 : 4);
	put_payload(BELOW(MUTATION_MTU + 1));
}

/* A request of one packet. It is sometimes a repeat, which may ask for something else. */
static void make_request(enum opcode opcode)
{
	uint32_t length = any_length(), back = ONE_IN(4) ? 1 + BELOW(4) : 0;

	begin(opcode, target.receive_psn - back);
	if (!back)
		target.receive_psn += opcode == READ_REQUEST ? MAX(howmany(length, MUTATION_MTU), 1) : 1;
	switch (opcode) {
	case READ_REQUEST:
		put_range(READABLE, length, 1);
		break;
	case ATOMIC_WRITE:
		put_range(WRITABLE, 8, 8);
		put(random(), 8);
		break;
	case FLUSH:
		put(PICK(0x01, 0x01, 0x11, 0x02), 4);
		put_range(WRITABLE, length, 1);
		break;
	case SEND_ONLY_INVALIDATE:
		put(target.arena->keys[BELOW(SLICES)], 4);
		break;
	default:
		put_place(WRITABLE, 8, 8);
		put(random(), 8);
		put(random(), 8);
	}
}

/* An answer to one of the QP's latest requests, which need not be of that kind. */
static void make_response(void)
{
	enum opcode opcode = PICK(ACKNOWLEDGE, READ_RESPONSE_FIRST + BELOW(6), CONGESTION_NOTICE);
	uint8_t nak = PICK(0x21, 0x60, 0x60, 0x60 + BELOW(5));

	begin(opcode, target.send_psn - BELOW(6));
	if (opcode != READ_RESPONSE_MIDDLE)
		put((uint32_t)(ONE_IN(4) ? nak : 0x1f) << 24, 4);
	if (opcode == ATOMIC_ACKNOWLEDGE || opcode == CONGESTION_NOTICE)
		put_payload(opcode == CONGESTION_NOTICE ? 12 : 8);
	else if (opcode != ACKNOWLEDGE)
		put_payload(PICK(8, MUTATION_MTU, MUTATION_MTU));
}

static void make_any(unsigned int kind)
{
	if (target.type == IBV_QPT_UD)
		make_datagram();
	else if (target.type == IBV_QPT_UC || kind < 6)
		make_message(kind % 3 ? WRITE_FIRST : SEND_FIRST);
	else if (kind < 9)
		make_request(READ_REQUEST);
	else if (kind < 11)
		make_request(PICK(COMPARE_SWAP, FETCH_ADD, ATOMIC_WRITE));
	else if (kind < 12)
		make_request(PICK(FLUSH, FLUSH, SEND_ONLY_INVALIDATE));
	else
		make_response();
}

static void mutate(void)
{
	size_t headers = MIN(packet->length, MAX_HEADERS);
	uint32_t *word = (uint32_t *)packet->bytes + BELOW(headers / 4);

	switch (BELOW(8)) {
	case 0:
	case 1:
		packet->bytes[BELOW(headers)] ^= 1 << BELOW(8);
		break;
	case 2:
		packet->bytes[PICK(0, BELOW(headers))] = random();
		break;
	case 3:
	case 4:
		*word = htonl(ntohl(*word) + PICK(1, -1, 8, -8, MUTATION_MTU, -MUTATION_MTU));
		break;
	case 5:
		*word = htonl(PICK(0, ~0, 1U << 31, 1 << 23, target.arena->keys[BELOW(SLICES)],
				   target.arena->whole->rkey));
		break;
	case 6:
		((uint32_t *)packet->bytes)[1] = htonl(PICK(target.neighbour_qpn, 0, 1, 0xffffff));
		break;
	default:
		packet->length = BTH_SIZE + PICK(4 * BELOW(8), 4 * BELOW(140), BELOW(560));
	}
}

void make_burst(struct burst *result, struct target known, bool uniform)
{
	size_t wanted = 1 + BELOW(MAX_BATCH - MAX_MESSAGE_PACKETS), odds = PICK(1, 1, 2, 8);
	unsigned int kind = BELOW(16);

	burst = result;
	target = known;
	burst->count = burst->mutated = 0;
	while (burst->count < wanted)
		make_any(uniform ? kind : BELOW(16));

	for (packet = burst->packets; packet < burst->packets + burst->count; packet++) {
		struct packet honest = *packet;
		uint32_t *destination = (uint32_t *)packet->bytes + 1;

		if (ONE_IN(odds))
			for (int changes = PICK(1, 1, 2); changes; changes--)
				mutate();
		if (uniform)
			packet->length = burst->packets[0].length;
		for (size_t i = 0; i < ARRAY_SIZE(target.spared_qpns); i++)
			if ((ntohl(*destination) & 0xffffff) == target.spared_qpns[i])
				*destination = 0;
		burst->mutated += !!memcmp(packet, &honest, sizeof(honest));
	}
}
