// SPDX-License-Identifier: GPL-2.0
/* Mutated packets with valid ICRCs, at live QPs of every type. */

#include <stdio.h>

#include "mutation.h"

#define MAX_OUTSTANDING 4

/* A QP of `b`, and the QP of `a` that the packets seem to come from. */
struct victim {
	enum ibv_qp_type type;
	bool has_srq;
	struct end end, peer;
	uint64_t posted, completed;
};

static struct arena arena;
static unsigned long sends, receives, revivals;

static void create_victim(struct victim *victim, const struct end *a, const struct end *b)
{
	victim->peer = *a;
	victim->end = *b;
	victim->peer.peer = &victim->end;
	victim->end.peer = &victim->peer;
	victim->end.mr = arena.whole;
	victim->end.buffer = arena.start;
	if (victim->has_srq)
		CHECK(victim->end.srq = new_srq(&victim->end, config.depth, 1));
	config.type = victim->type;
	connect_pair(&victim->peer, &victim->end);
}

/* Sends complete once and in order. A receive, whose ID is its size, holds no more than that. */
static void reap(struct victim *victim)
{
	struct ibv_wc done;

	while (ibv_poll_cq(victim->end.send_cq, 1, &done)) {
		CHECK_EQ(done.wr_id, victim->completed++);
		sends += done.status == IBV_WC_SUCCESS;
	}
	while (ibv_poll_cq(victim->end.recv_cq, 1, &done)) {
		if (done.status == IBV_WC_SUCCESS && done.opcode == IBV_WC_RECV) {
			CHECK(done.byte_len <= done.wr_id);
			receives++;
		}
	}
}

static void flush(struct victim *victim)
{
	set_state(&victim->end, IBV_QPS_ERR);
	WAIT_UNTIL((reap(victim), victim->completed == victim->posted));
}

/* Mostly the peer stays deaf, so that the victim's requests wait for our answers. */
static void revive(struct victim *victim)
{
	bool is_answered = ONE_IN(4);

	config.type = victim->type;
	config.psn = PICK(random(), -BELOW(16)) & 0xffffff;
	flush(victim);
	if (victim->type == IBV_QPT_UD) {
		CHECK_EQ(ibv_destroy_ah(victim->end.ah), 0);
		is_answered = false;
	}
	set_state(&victim->peer, IBV_QPS_RESET);
	set_state(&victim->end, IBV_QPS_RESET);
	initialise(&victim->end);
	ready_to_receive(&victim->end);
	ready_to_send(&victim->end);
	if (is_answered) {
		initialise(&victim->peer);
		ready_to_receive(&victim->peer);
	}
	discard_events(&victim->end);
	discard_events(&victim->peer);
	revivals++;
}

/* The last `length` bytes of a slice, so that one byte too many is a secret. */
static size_t end_of(enum slice slice, uint32_t length)
{
	return slice_start(&arena, slice) + SLICE_SIZE - length - arena.start;
}

static void give_work(struct victim *victim)
{
	struct end *end = &victim->end;
	uint32_t length = PICK(8, MUTATION_MTU, victim->type == IBV_QPT_UD ? 1 : 2 * MUTATION_MTU);
	enum ibv_wr_opcode opcode = IBV_WR_SEND;
	enum slice slice = READABLE;

	for (int count = BELOW(12); count; count--) {
		uint32_t size = PICK(1, GRH_SIZE, 300, 1100, 1100, 1100);
		struct ibv_sge sge = sge_at(end, end_of(WRITABLE, size), size);
		struct ibv_recv_wr *refused, wr = { .wr_id = size, .sg_list = &sge, .num_sge = 1 };

		/* The queue may be full. */
		if (end->srq)
			ibv_post_srq_recv(end->srq, &wr, &refused);
		else
			ibv_post_recv(end->qp, &wr, &refused);
	}

	if (victim->posted - victim->completed >= MAX_OUTSTANDING || ONE_IN(2))
		return;
	if (victim->type == IBV_QPT_RC)
		opcode = PICK(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
	if (opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		slice = WRITABLE;
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		length = 8;
	post_request(end, (struct request){
		opcode, .id = victim->posted++, .local = end_of(slice, length), .length = length
	});
}

static struct ibv_qp_attr query(struct victim *victim)
{
	int mask = IBV_QP_STATE | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(victim->end.qp, &attr, mask, &init), 0);
	return attr;
}

/* Sends each run of packets that can be a batch as one. */
static void send_batches(struct forger *forger, const struct burst *burst)
{
	const struct packet *first = burst->packets, *end = first + burst->count;

	for (size_t count; first < end; first += count) {
		for (count = 1; first + count < end && first[count].length <= first->length; count++)
			if (first[count - 1].length < first->length)
				break;
		forge(forger, first, count);
	}
}

/* Returns how many of the packets were mutated. */
static size_t attack(struct forger *forger, struct victim *victim, struct target target)
{
	bool is_batched = ONE_IN(2);
	struct ibv_qp_attr attr;
	struct burst burst;

	if (ONE_IN(64) || query(victim).qp_state != IBV_QPS_RTS)
		revive(victim);
	give_work(victim);
	attr = query(victim);
	target.type = victim->type;
	target.qpn = victim->end.qp->qp_num;
	target.receive_psn = attr.rq_psn;
	target.send_psn = attr.sq_psn;
	make_burst(&burst, target, is_batched && ONE_IN(2));
	if (is_batched)
		send_batches(forger, &burst);
	else
		for (size_t i = 0; i < burst.count; i++)
			forge(forger, &burst.packets[i], 1);
	return burst.mutated;
}

SCENARIO(mutated_packets)
{
	struct victim victims[] = {
		{ .type = IBV_QPT_RC }, { .type = IBV_QPT_RC }, { .type = IBV_QPT_RC, .has_srq = true },
		{ .type = IBV_QPT_UC }, { .type = IBV_QPT_UD },
	};
	size_t wanted = number("count", 10000), mutated = 0, watched = 0;
	struct target target = { .arena = &arena };
	struct end bystanders[2];
	struct forger forger;

	srandom(number("seed", 1));
	connect_bystanders(bystanders, a, b);
	create_arena(&arena, &bystanders[1]);
	config.mtu = MUTATION_MTU;
	config.timeout = 0;
	config.access |= IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT;
	for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
		create_victim(&victims[i], a, b);
	open_forger(&forger, a, b);
	target.spared_qpns[0] = bystanders[0].qp->qp_num;
	target.spared_qpns[1] = bystanders[1].qp->qp_num;

	for (unsigned long round = 0; mutated < wanted; round++) {
		step("round %lu", round);
		target.neighbour_qpn = victims[BELOW(ARRAY_SIZE(victims))].end.qp->qp_num;
		mutated += attack(&forger, &victims[BELOW(ARRAY_SIZE(victims))], target);
		for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
			reap(&victims[i]);
		watched += check_answers(&forger, target.spared_qpns[0]);
		if (round % 64 == 0) {
			check_arena(&arena);
			check_bystanders(bystanders);
		}
	}

	for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
		flush(&victims[i]);
	check_bystanders(bystanders);
	check_answers(&forger, target.spared_qpns[0]);
	check_arena(&arena);
	for (enum slice slice = WRITABLE; slice <= WRITABLE_ON_DEMAND; slice++)
		CHECK(was_written(&arena, slice));
	printf("mutated=%zu revivals=%lu sends=%lu receives=%lu watched=%zu\n",
	       mutated, revivals, sends, receives, watched);
}
