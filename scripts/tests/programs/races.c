// SPDX-License-Identifier: GPL-2.0
/* Things are taken away while traffic flows through them. */

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "flow.h"

/* A thread pumps side a, whose requests also go to the victim: memory of side b, which is struck. */
struct round {
	struct flow flow;
	struct pumper pumper;
	uint8_t *victim;
	struct ibv_mr *region;
	struct ibv_mw *window;
};

/* Pumps side b until it has completed a random number of requests more. */
static void run_a_while(struct round *round)
{
	struct side *b = &round->flow.b;
	uint64_t target = b->sends.completed + random() % DEPTH;

	WAIT_UNTIL((pump(b), b->sends.completed >= target));
	CHECK(!has_failed(b));
}

/* From now on nothing may touch the victim. */
static void seal(struct round *round)
{
	memset(round->victim, BLANK, SLOT);
}

static unsigned int heard_refusals, unheard_refusals;

/* A QP that has failed repeats no READ response, so one that came out of order hides its NAK. */
static void await_refusal(struct round *round)
{
	struct side *a = &round->flow.a, *b = &round->flow.b;

	WAIT_UNTIL((pump(b), a->sends.failure));
	if (a->sends.failure == IBV_WC_RETRY_EXC_ERR && has_failed(b)) {
		unheard_refusals++;
		return;
	}
	CHECK_EQ(a->sends.failure, IBV_WC_REM_ACCESS_ERR);
	heard_refusals++;
}

static void destroy(struct round *round)
{
	CHECK_EQ(ibv_destroy_qp(round->flow.b.end.qp), 0);
	round->flow.b.end.qp = NULL;
	seal(round);
}

static void fail_qp(struct round *round)
{
	set_state(&round->flow.b.end, IBV_QPS_ERR);
	seal(round);
}

/* Nothing of the old connection completes afterwards, and the QPs can be connected again. */
static void reset(struct round *round)
{
	struct side *a = &round->flow.a, *b = &round->flow.b;

	set_state(&b->end, IBV_QPS_RESET);
	seal(round);
	reap(b);
	b->sends.posted = b->sends.completed;
	b->receives.posted = b->receives.completed;

	stop_pumper(&round->pumper);
	flush(a);
	set_state(&a->end, IBV_QPS_RESET);
	/* Far enough for the packets that are still on their way to be old ones. */
	config.psn = (config.psn + (1 << 20)) % (1 << 24);
	initialise(&a->end);
	initialise(&b->end);
	join(&a->end, &b->end);
	perform(&a->end, SUCCESS, RDMA_WRITE, .remote = SLOT, .length = SLOT);
	check_filled(b->end.buffer + SLOT, SLOT, 0);
	start_pumper(&round->pumper, NULL, 0);
}

static void resize(struct round *round)
{
	struct end *b = &round->flow.b.end;

	for (int i = 0; i < 3; i++) {
		struct ibv_srq_attr attr = { .max_wr = DEPTH + random() % 1000 };

		CHECK_EQ(ibv_resize_cq(b->send_cq, DEPTH + random() % 1000), 0);
		CHECK_EQ(ibv_resize_cq(b->recv_cq, DEPTH + random() % 1000), 0);
		CHECK_EQ(ibv_modify_srq(b->srq, &attr, IBV_SRQ_MAX_WR), 0);
		run_a_while(round);
	}
	CHECK(!has_failed(&round->flow.a));
	round->victim = NULL;
}

static void deregister(struct round *round)
{
	CHECK_EQ(ibv_dereg_mr(round->region), 0);
	round->region = NULL;
	seal(round);
	await_refusal(round);
}

static void invalidate(struct round *round)
{
	struct request request = { IBV_WR_LOCAL_INV, .immediate = round->window->rkey };
	struct side *b = &round->flow.b;

	if (random() % 2) {
		CHECK_EQ(ibv_dealloc_mw(round->window), 0);
		round->window = NULL;
	} else {
		WAIT_UNTIL((reap(b), submit(b, request)));
		b->is_quiet = true;
		WAIT_UNTIL((pump(b), b->sends.completed == b->sends.posted));
	}
	seal(round);
	await_refusal(round);
}

static void unmap(struct round *round)
{
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(madvise(round->victim, SLOT, MADV_DONTNEED), 0);
		run_a_while(round);
	}
	CHECK_EQ(munmap(round->victim, SLOT), 0);
	round->victim = NULL;
	await_refusal(round);
}

static const struct strike {
	const char *name;
	void (*run)(struct round *round);
} strikes[] = {
	{ "destroy", destroy },	      { "error", fail_qp },	    { "reset", reset },
	{ "resize", resize },	      { "deregister", deregister }, { "invalidate", invalidate },
	{ "munmap", unmap },
};

static void prepare(struct round *round, struct end *a, struct end *b, const struct strike *strike)
{
	int access = strike->run == unmap ? ON_DEMAND : FULL_ACCESS;
	struct flow *flow = &round->flow;

	if (strike->run == resize)
		CHECK(b->srq = new_srq(b, DEPTH, 1));
	open_flow(flow, a, b);
	b->srq = NULL;
	flow->a.victim.start = round->victim = map_blank(SLOT);
	CHECK(round->region = ibv_reg_mr(b->pd, round->victim, SLOT, access));
	flow->a.victim.rkey = round->region->rkey;
	if (strike->run == invalidate) {
		CHECK(round->window = ibv_alloc_mw(b->pd, IBV_MW_TYPE_2));
		bind_window(&flow->b.end, round->window, (struct ibv_mw_bind_info){
			round->region, (uintptr_t)round->victim, SLOT, REMOTE_ACCESS });
		flow->a.victim.rkey = round->window->rkey;
	}
}

static void play(struct end *a, struct end *b, const struct strike *strike)
{
	struct round round = {};
	struct flow *flow = &round.flow;
	struct side *pumped = &flow->a;

	prepare(&round, a, b, strike);
	start_pumper(&round.pumper, &pumped, 1);
	WAIT_UNTIL((pump(&flow->b), flow->a.sends.completed > 1));
	run_a_while(&round);
	strike->run(&round);
	usleep(random() % 2000);
	stop_pumper(&round.pumper);

	flush(&flow->a);
	if (flow->b.end.qp)
		flush(&flow->b);
	reap(&flow->b);
	if (round.victim)
		check_blank(round.victim, SLOT);

	CHECK(!round.window || !ibv_dealloc_mw(round.window));
	CHECK(!round.region || !ibv_dereg_mr(round.region));
	CHECK_EQ(munmap(flow->a.victim.start, SLOT), 0);
	close_flow(flow);
	CHECK(!flow->b.end.srq || !ibv_destroy_srq(flow->b.end.srq));
}

/* Each kind of strike, `rounds` times. */
SCENARIO(races)
{
	for (size_t i = 0; i < ARRAY_SIZE(strikes); i++) {
		for (unsigned int round = 0; round < number("rounds", 1); round++) {
			step("%s, round %u", strikes[i].name, round);
			play(a, b, &strikes[i]);
		}
	}
	printf("refusals heard %u, unheard %u\n", heard_refusals, unheard_refusals);
	CHECK(heard_refusals > unheard_refusals);
}

static void reopen(struct end *end)
{
	CHECK(end->context = ibv_open_device(end->context->device));
	CHECK(end->pd = ibv_alloc_pd(end->context));
}

/* A child that keeps traffic going and keeps making connections is killed, `rounds` times. */
SCENARIO(killed)
{
	for (unsigned int round = number("rounds", 1); round; round--) {
		int flowing[2], status;
		pid_t child;

		CHECK(!pipe(flowing) && (child = fork()) >= 0);
		if (!child) {
			struct flow flow, other;
			struct pumper pumper;

			reopen(a);
			reopen(b);
			open_flow(&flow, a, b);
			start_pumper(&pumper, (struct side *[]){ &flow.a, &flow.b }, 2);
			WAIT_UNTIL(flow.a.sends.completed && flow.b.sends.completed);
			close(flowing[1]);
			for (;; close_flow(&other))
				open_flow(&other, a, b);
		}
		close(flowing[1]);
		CHECK_EQ(read(flowing[0], &status, 1), 0);
		close(flowing[0]);
		usleep(random() % 50000);
		CHECK(!kill(child, SIGKILL) && waitpid(child, &status, 0) == child);
		CHECK_EQ(status, SIGKILL);
	}
}

static void await_progress(struct side **sides, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t before = sides[i]->sends.completed;

		WAIT_UNTIL(sides[i]->sends.completed > before);
		CHECK_EQ(sides[i]->sends.failure, IBV_WC_SUCCESS);
	}
}

/*
 * Keeps `flows` connections busy until standard input is closed. With `fate`
 * "survives" they must still work then, with "fails" they may have failed, and
 * with "vanishes" their devices may be gone.
 */
SCENARIO(traffic)
{
	size_t count = number("flows", 2);
	struct flow *flows = calloc(count, sizeof(*flows));
	struct side *sides[2 * count];
	struct pumper pumper;

	CHECK(flows);
	for (size_t i = 0; i < count; i++) {
		open_flow(&flows[i], a, b);
		sides[2 * i] = &flows[i].a;
		sides[2 * i + 1] = &flows[i].b;
	}
	start_pumper(&pumper, sides, 2 * count);
	await_progress(sides, 2 * count);
	dprintf(STDOUT_FILENO, "flowing\n");
	CHECK_EQ(getchar(), EOF);

	if (!strcmp(option("fate"), "survives"))
		await_progress(sides, 2 * count);
	stop_pumper(&pumper);
	for (size_t i = 0; i < 2 * count; i++)
		(strcmp(option("fate"), "vanishes") ? flush : reap)(sides[i]);
}
