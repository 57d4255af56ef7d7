/* SPDX-License-Identifier: GPL-2.0 */
/* One kind of request, posted over and over to a QP. */
#ifndef FLOW_H
#define FLOW_H

#include "meter.h"

#define MAX_SGES 32

/* What the options ask for. */
struct plan {
	enum ibv_wr_opcode opcode;
	unsigned int size, sges, flags;
	/* Requests in flight on each QP. */
	unsigned int depth;
	bool extended, shared_receives, multicast, events;
};

/* A flow's requests, and the receives that they consume, have its address as their ID. */
struct flow {
	const struct plan *plan;
	struct end *from;
	struct ibv_sge local[MAX_SGES], remote[MAX_SGES];
	struct ibv_send_wr request;
	unsigned long posted, completed, received;
};

struct plan read_plan(void);
/* Gives a device what its QPs share: a CQ, a region and perhaps an SRQ. */
void equip(struct end *end, const struct plan *plan, unsigned int qps);
/* Fills `pair` with copies of two equipped ends, each with a new QP, and joins them. */
void open_pair(struct end pair[2], const struct end *a, const struct end *b);
void open_flow(struct flow *flow, const struct plan *plan, struct end *from);
void post_next(struct flow *flow);
void post_next_receive(struct flow *flow);

#endif
