// SPDX-License-Identifier: GPL-2.0
/* Scenarios that fill the MAD layer's window of outstanding requests. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm.h"

#define WINDOW 128
#define EACH_WAY 256

static bool is_at(struct rdma_cm_id *id, const struct end *end)
{
	return id->route.addr.src_sin.sin_addr.s_addr == end->address.sin_addr.s_addr;
}

static void accept_request(struct rdma_cm_id *id)
{
	struct rdma_conn_param reply = parameters();

	CHECK(!rdma_accept(id, &reply));
}

/*
 * Connects each end to the other, or the one end to itself, and accepts nothing
 * until each has seen a window of requests. Prints how many connections were
 * established within the milliseconds given.
 */
void storm(char **arguments)
{
	static struct rdma_cm_id *clients[2 * EACH_WAY], *held[2 * EACH_WAY];
	bool one_end = a.address.sin_addr.s_addr == b.address.sin_addr.s_addr;
	int total = one_end ? EACH_WAY : 2 * EACH_WAY;
	int at_a = 0, at_b = 0, holding = 0, established = 0;
	struct rdma_cm_event *event;
	long deadline;

	if (!one_end)
		listen_at(&a);
	for (int i = 0; i < total; i++)
		clients[i] = i % 2 ? resolved(&a, &b, PORT) : resolved(&b, &a, PORT);

	deadline = now() + atol(arguments[0]);
	for (int i = 0; i < total; i++) {
		struct rdma_conn_param request = parameters();

		CHECK(!rdma_connect(clients[i], &request));
	}
	while (established < total && (event = event_by(deadline))) {
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			held[holding++] = event->id;
			at_a += is_at(event->id, &a);
			at_b += is_at(event->id, &b);
			while (holding && at_a >= WINDOW && at_b >= WINDOW)
				accept_request(held[--holding]);
		} else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
			CHECK(!rdma_establish(event->id));
		} else {
			CHECK(event->event == RDMA_CM_EVENT_ESTABLISHED);
			established++;
		}
	}
	CHECK(at_a >= WINDOW && at_b >= WINDOW && !holding);
	printf("%d\n", established);
}

/* While a window of clients withhold their RTU, the server accepts and makes new connections. */
void withheld(char **)
{
	struct rdma_cm_id *silent[WINDOW], *others[16];

	listen_at(&a);
	for (int i = 0; i < WINDOW; i++)
		silent[i] = resolved(&a, &b, PORT);
	for (int i = 0; i < 16; i++)
		others[i] = i % 2 ? resolved(&a, &b, PORT) : resolved(&b, &a, PORT);

	for (int i = 0; i < WINDOW; i++)
		half_open(silent[i]);
	for (int i = 0; i < 16; i++)
		establish(others[i]);
}

/* Leaves connections in every state that lasts, and waits to be killed. */
void park(char **)
{
	struct rdma_cm_id *unanswered[WINDOW + 8];

	for (int i = 0; i < 8; i++) {
		establish(resolved(&a, &b, PORT));
		half_open(resolved(&a, &b, PORT));
	}
	for (int i = 0; i < WINDOW + 8; i++)
		unanswered[i] = resolved(&a, &b, PORT);
	for (int i = 0; i < WINDOW + 8; i++) {
		struct rdma_conn_param request = parameters();

		CHECK(!rdma_connect(unanswered[i], &request));
	}
	for (int i = 0; i < WINDOW / 2; i++)
		expect(RDMA_CM_EVENT_CONNECT_REQUEST);
	puts("parked");
	pause();
}
