// SPDX-License-Identifier: GPL-2.0
/* Makes connections, and sends the server mutated copies of their datagrams. */

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cm.h"

#define BELOW(limit) ((uint32_t)random() % (limit))
#define KEPT 32
#define BURST 16

/* Offsets in a captured packet: IPv4, UDP, the BTH, the DETH and a MAD. */
#define SOURCE_QPN (20 + 8 + 12 + 4)
#define MAD (SOURCE_QPN + 4)
/* Offsets in a MAD. */
#define CLASS 1
#define METHOD 3
#define ATTRIBUTE 17
#define IDS 24
#define SIDR_PKEY 28
#define REQ_PKEY 72
/* From here on, every message has private data. */
#define PRIVATE_DATA 120

enum { CLASS_PERFORMANCE = 4, CLASS_CM = 7, METHOD_GET = 1, METHOD_SEND = 3 };
enum { REQ = 0x10, SIDR_REQ = 0x17, KINDS = 11 };

static uint8_t samples[KEPT][MAD_SIZE];
static struct rdma_cm_id *ids[KEPT];
static unsigned long sampled, adopted, established;

/* Keeps the latest IDs, in whatever state they are. */
static void adopt(struct rdma_cm_id *id)
{
	struct rdma_cm_id **slot = &ids[adopted++ % KEPT];

	CHECK(!*slot || !rdma_destroy_id(*slot));
	*slot = id;
}

/* A forged message may have overtaken an event, so any of these calls can fail. */
static void react(struct rdma_cm_event *event)
{
	struct rdma_conn_param wish = parameters();

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		adopt(event->id);
	established += event->event == RDMA_CM_EVENT_ESTABLISHED;
	if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED && !BELOW(6))
		return;
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		rdma_resolve_route(event->id, 5000);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		rdma_connect(event->id, &wish);
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		BELOW(8) ? rdma_accept(event->id, &wish) : rdma_reject(event->id, NULL, 0);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		rdma_establish(event->id);
		break;
	default:
		if (BELOW(2))
			rdma_disconnect(event->id);
	}
}

static void start_connection(const struct end *from, const struct end *to)
{
	struct sockaddr_in address = to->address;
	struct rdma_cm_id *id = new_id(from);

	address.sin_port = htons(PORT);
	adopt(id);
	CHECK(!rdma_resolve_addr(id, (void *)&from->address, (void *)&address, 5000));
}

/* Keeps what the connection managers have sent, in which we have given them no private data. */
static void sample(int watch)
{
	static const uint8_t from_qp1[] = { 0, 0, 0, GSI_QPN }, zeros[MAD_SIZE];
	uint8_t packet[MAD + MAD_SIZE + 8], *mad = packet + MAD;
	ssize_t size;

	while ((size = recv(watch, packet, sizeof(packet), MSG_DONTWAIT)) > 0) {
		if (size != MAD + MAD_SIZE + 4 || memcmp(packet + SOURCE_QPN, from_qp1, 4) ||
		    mad[CLASS] != CLASS_CM || mad[METHOD] != METHOD_SEND)
			continue;
		CHECK(mad[ATTRIBUTE] == REQ ||
		      !memcmp(mad + PRIVATE_DATA, zeros, MAD_SIZE - PRIVATE_DATA));
		memcpy(samples[1 + sampled++ % (KEPT - 1)], mad, MAD_SIZE);
	}
}

/* Returns the new length. */
static size_t mutate_once(uint8_t *mad, size_t length)
{
	uint8_t local[4];

	switch (BELOW(16)) {
	case 0 ... 3:
		mad[ATTRIBUTE] = REQ + BELOW(KINDS + 1);
		break;
	case 4 ... 5:
		memcpy(local, mad + IDS, 4);
		memcpy(mad + IDS, mad + IDS + 4, 4);
		memcpy(mad + IDS + 4, local, 4);
		break;
	case 6:
		mad[CLASS] = BELOW(2) ? CLASS_PERFORMANCE : random();
		mad[METHOD] = METHOD_GET + BELOW(2);
		mad[ATTRIBUTE] = BELOW(0x20);
		break;
	case 7:
		return BELOW(2 * MAD_SIZE);
	case 8 ... 11:
		mad[BELOW(IDS + 48)] ^= 1 << BELOW(8);
		break;
	default:
		mad[BELOW(200)] = random();
	}
	return length;
}

static void send_mutant(struct forger *forger)
{
	uint8_t mad[2 * MAD_SIZE] = {};
	size_t length = MAD_SIZE;

	memcpy(mad, samples[BELOW(sampled < KEPT ? 1 + sampled : KEPT)], MAD_SIZE);
	for (int changes = 1 + BELOW(3); changes; changes--)
		length = mutate_once(mad, length);
	/* rdma_cm itself warns of a request for another partition, or cut short of naming one. */
	if (mad[ATTRIBUTE] == REQ || mad[ATTRIBUTE] == SIDR_REQ)
		memset(mad + (mad[ATTRIBUTE] == REQ ? REQ_PKEY : SIDR_PKEY), 0xff, 2);
	if (length > SIDR_PKEY && length < REQ_PKEY + 2)
		length = REQ_PKEY + 2;
	send_datagram(forger, mad, length);
}

/* The arguments are a count, a seed, and a REQ in hexadecimal. */
void mutate(char **arguments)
{
	struct forger forger = open_forger();
	unsigned long count = atol(arguments[0]);
	struct rdma_cm_event *event;
	int watch;

	srandom(atoi(arguments[1]));
	parse_datagram(samples[0], arguments[2]);
	if (a.address.sin_addr.s_addr != b.address.sin_addr.s_addr)
		listen_at(&a);
	CHECK(!setns(a.namespace, CLONE_NEWNET));
	CHECK((watch = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL))) >= 0);

	for (unsigned long sent = 0; sent < count; sent += BURST) {
		if (!BELOW(4))
			BELOW(2) ? start_connection(&a, &b) : start_connection(&b, &a);
		while ((event = waiting_event()))
			react(event);
		sample(watch);
		for (int i = 0; i < BURST; i++)
			send_mutant(&forger);
	}
	printf("sampled=%lu established=%lu\n", sampled, established);
}
