// SPDX-License-Identifier: GPL-2.0
/* Datagrams that have yet to leave when what they need is taken away. */

#include <pthread.h>
#include <sys/wait.h>

#include "scenario.h"

static void create_sender(struct end *end)
{
	create_qp(end);
	ready_to_receive(end);
	ready_to_send(end);
}

/* Posts a queueful with no completion, and takes the `victim` away at once. */
static void post_and_destroy(struct end *a, const char *victim)
{
	struct ibv_pd *other_pd = ibv_alloc_pd(a->context);

	if (!strcmp(victim, "moved_region")) {
		CHECK(a->mr = ibv_reg_mr(other_pd, a->buffer = map_blank(PAGE), PAGE, 0));
		CHECK_EQ(try_reregister(a->mr, IBV_REREG_MR_CHANGE_PD, a->pd, 0), 0);
	}
	create_sender(a);
	fill(a->buffer, config.mtu, 1);
	for (unsigned int left = config.depth; left; left--)
		post(a, SEND, .length = config.mtu, .unsignalled = true);

	if (!strcmp(victim, "handle"))
		CHECK_EQ(ibv_destroy_ah(a->ah), 0);
	else if (!strcmp(victim, "qp"))
		CHECK_EQ(ibv_destroy_qp(a->qp), 0);
	else if (!strcmp(victim, "key"))
		CHECK_EQ(try_reregister(a->mr, IBV_REREG_MR_CHANGE_PD, other_pd, 0), 0);
	else if (strstr(victim, "region"))
		CHECK_EQ(ibv_dereg_mr(a->mr), 0);
}

SCENARIO(stragglers)
{
	int status;

	config.type = IBV_QPT_UD;
	config.depth = 100;
	connect_pair(a, b);
	for (unsigned int id = 0; id < config.depth; id++)
		post_receive(b, id, 0, PAGE);

	if (!fork()) {
		*a = (struct end){ .peer = b };
		open_end(a, option("a"), option("a_address"));
		post_and_destroy(a, option("victim"));
		_exit(EXIT_SUCCESS);
	}
	CHECK(wait(&status) > 0 && !status);
	for (unsigned int id = 0; id < config.depth; id++) {
		step("datagram %u", id);
		expect(b->recv_cq, id, IBV_WC_SUCCESS);
	}
	check_filled(b->buffer + GRH_SIZE, config.mtu, 1);
}

/* Exits with a datagram that can never leave in each of many protection domains. */
SCENARIO(stuck_stragglers)
{
	config.type = IBV_QPT_UD;
	config.depth = 1;
	create_qp(b);
	for (unsigned int left = number("domains", 1); left; left--) {
		CHECK(a->pd = ibv_alloc_pd(a->context));
		create_sender(a);
		set_state(a, IBV_QPS_SQD);
		post(a, SEND, .unsignalled = true);
	}
}

/* The provider rings the doorbell even for a post that finds the queue full. */
static void *keep_posting(void *end)
{
	for (;; usleep(300000))
		try_request(end, (struct request){ .opcode = IBV_WR_SEND, .unsignalled = true });
	return NULL;
}

/* Destroys a handle while many queues of its protection domain are stuck, and still posted to. */
SCENARIO(insistent_stragglers)
{
	unsigned int count = number("queues", 1);
	struct end *senders = calloc(count, sizeof(*senders));
	pthread_t thread;

	config.type = IBV_QPT_UD;
	config.depth = 1;
	connect_pair(a, b);
	for (struct end *end = senders; end < senders + count; end++) {
		*end = *a;
		create_sender(end);
		set_state(end, IBV_QPS_SQD);
		post(end, SEND, .unsignalled = true);
		CHECK_EQ(pthread_create(&thread, NULL, keep_posting, end), 0);
	}
	CHECK_EQ(ibv_destroy_ah(a->ah), 0);
	/* The threads use `b`, which would not outlive a return. */
	_exit(EXIT_SUCCESS);
}
