// SPDX-License-Identifier: GPL-2.0
/* Two QPs that a test sets up, rightly or wrongly, and then directs line by line. */

#include <stdio.h>

#include "scenario.h"

static void connect_end(struct end *end, const char *peer_key, const char *mtu_key)
{
	end->peer->gid = parse_gid(option(peer_key));
	config.mtu = number(mtu_key, number("mtu", 1024));
	ready_to_receive(end);
	ready_to_send(end);
}

/* Puts this QP and a new one into the multicast group. */
static void attach_two(struct end *end)
{
	union ibv_gid group = parse_gid(option("group"));
	struct end other = *end;

	create_qp(&other);
	ready_to_receive(&other);
	CHECK_EQ(ibv_attach_mcast(end->qp, &group, 0), 0);
	CHECK_EQ(ibv_attach_mcast(other.qp, &group, 0), 0);
}

static void receive_under(struct end *end, uint32_t length, uint32_t lkey)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, length, lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_recv(end->qp, &wr, &refused), 0);
}

static const char *obey(struct end *end, const char *verb, uint32_t length, uint32_t key)
{
	if (!strcmp(verb, "send"))
		post(end, SEND, .id = length, .length = length, .lkey = key);
	else if (!strcmp(verb, "write"))
		post(end, RDMA_WRITE, .id = length, .length = length, .rkey = key);
	else if (!strcmp(verb, "read"))
		post(end, RDMA_READ, .id = length, .length = length, .rkey = key);
	else if (!strcmp(verb, "receive"))
		receive_under(end, length, key ?: end->mr->lkey);
	else if (!strcmp(verb, "fail"))
		set_state(end, IBV_QPS_ERR);
	else if (!strcmp(verb, "reset"))
		set_state(end, IBV_QPS_RESET);
	else if (!strcmp(verb, "attach"))
		attach_two(end);
	else if (!strcmp(verb, "poll"))
		return ibv_wc_status_str(next_completion(end->send_cq).status);
	else
		fail("there is no verb %s", verb);
	return "done";
}

/*
 * Prints the numbers of both QPs. Then it takes lines of "END VERB [LENGTH [bad_key]]", and answers
 * each with its number and the outcome. A send request's ID is its length.
 */
SCENARIO(puppet)
{
	const char *transport = option("transport");
	char line[64];

	if (strcmp(transport, "rc"))
		config.type = strcmp(transport, "uc") ? IBV_QPT_UD : IBV_QPT_UC;
	config.retry_count = number("retry_count", config.retry_count);
	config.rnr_retry = number("rnr_retry", config.rnr_retry);
	for (unsigned int spare = number("spare", 0); spare; spare--)
		connect_pair(a, b);
	create_qp(a);
	create_qp(b);
	connect_end(a, "a_peer", "a_mtu");
	connect_end(b, "b_peer", "b_mtu");
	printf("QPs %u %u\n", a->qp->qp_num, b->qp->qp_num);

	for (int count = 1; fgets(line, sizeof(line), stdin); count++) {
		uint32_t length = 0, key = strstr(line, "bad_key") ? BAD_KEY : 0;
		char end, verb[16];

		CHECK(sscanf(line, "%c %15s %u", &end, verb, &length) >= 2);
		printf("%d: %s\n", count, obey(end == 'a' ? a : b, verb, length, key));
	}
}
