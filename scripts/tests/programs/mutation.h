/* SPDX-License-Identifier: GPL-2.0 */
/* Makes well-formed messages for a QP, and then spoils some of their packets. */
#ifndef MUTATION_H
#define MUTATION_H

#include "hostile.h"

#define MUTATION_MTU 256

/* What a peer knows of the QP that it sends to. */
struct target {
	enum ibv_qp_type type;
	uint32_t qpn;
	/* The next request that it expects, and the next that it will send. */
	uint32_t receive_psn, send_psn;
	const struct arena *arena;
	/* A QP whose number a packet may be given instead, and those whose numbers it never has. */
	uint32_t neighbour_qpn, spared_qpns[2];
};

struct burst {
	struct packet packets[MAX_BATCH];
	size_t count;
	/* How many of them are not as an honest peer would have sent them. */
	size_t mutated;
};

/* A burst that is `uniform` has packets of one length, and so can leave as one batch. */
void make_burst(struct burst *burst, struct target target, bool uniform);

#endif
