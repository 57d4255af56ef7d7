// SPDX-License-Identifier: GPL-2.0
/* Connections that come and go, with and without failures. */

#include <arpa/inet.h>
#include <stdlib.h>

#include "../fail_nth.h"
#include "cm.h"

enum verb { LISTEN, CONNECT, ACCEPT, ESTABLISH, DISCONNECT, VERBS };

/* The call that is to fail, and at which of its allocations and copies. */
static enum verb target = VERBS;
static unsigned int nth, refusals;
static bool was_hit;

/* Says whether to go on, which a connection does up to the target. */
#define STEP(verb, call) ((verb) != target ? (CHECK(!(call)), true) :			\
			  (fail_nth(nth), errno = 0, note(call), false))

static void note(int result)
{
	was_hit = failure_came();
	CHECK(!result || (nth && was_hit && errno));
	refusals += !!result;
}

/* One connection, on a port of its own so that nothing late reaches the next. */
static void cycle(void)
{
	static unsigned int cycles;
	struct rdma_conn_param request = parameters(), reply = parameters();
	struct rdma_cm_id *listener = new_id(&b), *client = NULL, *server = NULL;
	struct sockaddr_in address = b.address;
	int port = PORT + 1 + cycles++ % 1000;

	address.sin_port = htons(port);
	CHECK(!rdma_bind_addr(listener, (void *)&address));
	if (STEP(LISTEN, rdma_listen(listener, 1)) &&
	    (client = resolved(&a, &b, port)) &&
	    STEP(CONNECT, rdma_connect(client, &request)) &&
	    (server = expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id) &&
	    STEP(ACCEPT, rdma_accept(server, &reply)) &&
	    expect(RDMA_CM_EVENT_CONNECT_RESPONSE) &&
	    STEP(ESTABLISH, rdma_establish(client)) &&
	    expect(RDMA_CM_EVENT_ESTABLISHED) &&
	    STEP(DISCONNECT, rdma_disconnect(client)))
		CHECK(expect(RDMA_CM_EVENT_DISCONNECTED)->id == server);

	CHECK(!rdma_destroy_id(listener));
	CHECK(!server || !rdma_destroy_id(server));
	CHECK(!client || !rdma_destroy_id(client));
}

/* Makes and ends as many connections as the argument says. */
void churn(char **arguments)
{
	for (long left = atol(arguments[0]), first = left; left; left--) {
		cycle();
		if (left == first)
			puts("flowing");
	}
}

/* Each allocation and each user copy of each call fails in turn. */
void fail_each(char **)
{
	for (target = 0; target < VERBS; target++) {
		refusals = 0;
		for (nth = 0; nth < 2 || was_hit; nth++)
			cycle();
		printf("call %d: %u failures, %u refusals\n", target, nth - 2, refusals);
		CHECK(refusals);
	}
	cycle();
}
