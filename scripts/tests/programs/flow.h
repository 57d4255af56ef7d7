/* SPDX-License-Identifier: GPL-2.0 */
/* Traffic that goes on whatever happens, and checks that each request completes once, in order. */
#ifndef FLOW_H
#define FLOW_H

#include <pthread.h>
#include <stdatomic.h>

#include "scenario.h"

#define DEPTH 16
/* The longest message. */
#define SLOT (24 * KIB)

/* One of an end's two queues. Requests are numbered from 0. */
struct queue {
	uint64_t posted;
	_Atomic uint64_t completed;
	/* The status of the first request that failed. */
	_Atomic enum ibv_wc_status failure;
};

struct side {
	struct end end;
	struct side *peer;
	struct queue sends, receives;
	struct request requests[DEPTH];
	uint64_t additions;
	/* If it has a key, every other request is a WRITE or READ of these bytes of the peer's. */
	struct {
		uint8_t *start;
		uint32_t rkey;
	} victim;
	atomic_bool is_quiet;
};

/* A connection on which both sides send, write, read and add. It must not move. */
struct flow {
	struct side a, b;
};

/* Connects copies of the two ends, which get CQs and regions of their own. */
void open_flow(struct flow *flow, struct end *a, struct end *b);
/* Destroys what is left of it. */
void close_flow(struct flow *flow);

/* Posts a send request in its turn. Returns false if the queue is full or the device has gone. */
bool submit(struct side *side, struct request request);
/* Takes and checks the completions that are there. */
void reap(struct side *side);
/* Reaps, and fills the receive queue and, unless the side is quiet, the send queue. */
void pump(struct side *side);
/* Puts the QP in error, and waits until every request has completed. */
void flush(struct side *side);
bool has_failed(struct side *side);

/* A thread that pumps sides. */
struct pumper {
	struct side **sides;
	size_t count;
	pthread_t thread;
	atomic_bool stops;
};

void start_pumper(struct pumper *pumper, struct side **sides, size_t count);
void stop_pumper(struct pumper *pumper);

#endif
