// SPDX-License-Identifier: GPL-2.0
/* Each allocation and each user copy of a verb fails in turn. */

#include "fail_nth.h"
#include "scenario.h"

/* Too many for a ring in the linear map. */
#define MANY 1000

static unsigned int nth;
static bool was_hit;

/* Runs a call under the failure, and gives 0 or an error number. */
#define TRY(error) ({					\
	fail_nth(nth);					\
	int error_ = (error);				\
	was_hit = failure_came();			\
	error_;						\
})
/* The same for a call that returns an object. */
#define TRY_NEW(object) TRY((errno = 0, object) ? 0 : errno ?: -1)

/* Each of these tries one verb, and then destroys all that it has made. */
typedef int attempt_fn(struct end *end, int variant);

static int context(struct end *end, int)
{
	struct ibv_context *made;
	int error = TRY_NEW(made = ibv_open_device(end->context->device));

	CHECK(error || !ibv_close_device(made));
	return error;
}

static int pd(struct end *end, int)
{
	struct ibv_pd *made;
	int error = TRY_NEW(made = ibv_alloc_pd(end->context));

	CHECK(error || !ibv_dealloc_pd(made));
	return error;
}

static int cq(struct end *end, int entries)
{
	struct ibv_cq *made;
	int error = TRY_NEW(made = ibv_create_cq(end->context, entries, NULL, NULL, 0));

	CHECK(error || !ibv_destroy_cq(made));
	return error;
}

static int cq_resize(struct end *end, int entries)
{
	struct ibv_cq *made = create_cq(end, 4);
	int error = TRY(ibv_resize_cq(made, entries));

	CHECK_EQ(ibv_destroy_cq(made), 0);
	/* The provider says so when it cannot map the new ring. */
	return error < 0 ? errno : error;
}

static int srq(struct end *end, int entries)
{
	struct ibv_srq *made;
	int error = TRY_NEW(made = new_srq(end, entries, 1));

	CHECK(error || !ibv_destroy_srq(made));
	return error;
}

static int srq_resize(struct end *end, int entries)
{
	struct ibv_srq_attr attr = { .max_wr = entries };
	struct ibv_srq *made = new_srq(end, 4, 1);
	int error;

	CHECK(made);
	error = TRY(ibv_modify_srq(made, &attr, IBV_SRQ_MAX_WR));
	CHECK_EQ(ibv_destroy_srq(made), 0);
	return error;
}

static int qp(struct end *end, int type)
{
	struct ibv_qp *made;
	struct ibv_qp_init_attr init = {
		.qp_type = type,
		.send_cq = end->send_cq,
		.recv_cq = end->recv_cq,
		.srq = end->srq,
		.cap = { type == IBV_QPT_UC ? MANY / 8 : 4, 4, 1, 1, 0 },
	};
	int error = TRY_NEW(made = ibv_create_qp(end->pd, &init));

	CHECK(error || !ibv_destroy_qp(made));
	return error;
}

static int qp_on_srq(struct end *end, int type)
{
	struct end own = *end;
	int error;

	CHECK(own.srq = new_srq(end, 4, 1));
	error = qp(&own, type);
	CHECK_EQ(ibv_destroy_srq(own.srq), 0);
	return error;
}

/* A change that fails leaves the state as it was, and can be made again. */
static int qp_modify(struct end *end, int state)
{
	static int (*const steps[])(struct end *) = {
		[IBV_QPS_INIT] = try_initialise,
		[IBV_QPS_RTR] = try_ready_to_receive,
		[IBV_QPS_RTS] = try_ready_to_send,
	};
	int error;

	set_state(end, IBV_QPS_RESET);
	for (int before = IBV_QPS_INIT; before < state; before++)
		CHECK_EQ(steps[before](end), 0);
	if ((error = TRY(steps[state](end)))) {
		CHECK_EQ(qp_state(end), state - 1);
		CHECK_EQ(steps[state](end), 0);
	}
	CHECK_EQ(qp_state(end), state);
	return error;
}

static int ah(struct end *end, int)
{
	struct ibv_ah_attr path = path_to(end, end->peer->gid);
	struct ibv_ah *made;
	int error = TRY_NEW(made = ibv_create_ah(end->pd, &path));

	CHECK(error || !ibv_destroy_ah(made));
	return error;
}

static int mr(struct end *end, int access)
{
	struct ibv_mr *made;
	int error = TRY_NEW(made = ibv_reg_mr(end->pd, end->buffer, config.buffer_size, access));

	CHECK(error || !ibv_dereg_mr(made));
	return error;
}

static int mr_change(struct end *end, int flags)
{
	struct ibv_mr *made = ibv_reg_mr(end->pd, end->buffer, PAGE, FULL_ACCESS);
	int error;

	CHECK(made);
	made->length = 3 * PAGE;
	error = TRY(try_reregister(made, flags, end->pd, IBV_ACCESS_LOCAL_WRITE));
	CHECK_EQ(ibv_dereg_mr(made), 0);
	return error;
}

static int prefetch(struct end *end, int)
{
	struct ibv_mr *made = ibv_reg_mr(end->pd, NULL, SIZE_MAX,
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
	struct ibv_sge range = sge_at(end, 0, 2 * PAGE);
	int error;

	CHECK(made);
	range.lkey = made->lkey;
	error = TRY(ibv_cmd_advise_mr(end->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
				      IBV_ADVISE_MR_FLAG_FLUSH, &range, 1));
	CHECK_EQ(ibv_dereg_mr(made), 0);
	return error;
}

static int mw(struct end *end, int type)
{
	struct ibv_mw *made;
	int error = TRY_NEW(made = ibv_alloc_mw(end->pd, type));

	CHECK(error || !ibv_dealloc_mw(made));
	return error;
}

static int attach(struct end *end, int ipv6)
{
	union ibv_gid group = parse_gid(ipv6 ? "ff0e::7" : "239.0.0.7");
	struct end own = *end;
	int error;

	config.type = IBV_QPT_UD;
	create_qp(&own);
	config.type = IBV_QPT_RC;
	error = TRY(ibv_attach_mcast(own.qp, &group, 0));
	CHECK(error || !ibv_detach_mcast(own.qp, &group, 0));
	CHECK_EQ(ibv_destroy_qp(own.qp), 0);
	return error;
}

/* The doorbell grows the queue and builds packets. If its own copies fail, the next rings again. */
static int doorbell(struct end *end, int length)
{
	struct end a = *end, b = *end->peer;
	int error;

	a.peer = &b;
	b.peer = &a;
	connect_pair(&a, &b);
	fill(a.buffer, length, nth);
	error = TRY(try_request(&a, (struct request){ IBV_WR_RDMA_WRITE, 1, .length = length }) ?:
		    try_request(&a, (struct request){ IBV_WR_RDMA_WRITE, 2, .length = length }));
	post(&a, RDMA_WRITE, .id = 3);
	for (struct ibv_wc done = {}; done.wr_id != 3;)
		CHECK_EQ((done = next_completion(a.send_cq)).status, IBV_WC_SUCCESS);
	check_filled(b.buffer, length, nth);
	CHECK(!ibv_destroy_qp(a.qp) && !ibv_destroy_qp(b.qp));
	return error;
}

#define ATTEMPT(verb, variant) { #verb " " #variant, verb, variant }

static const struct attempt {
	const char *name;
	attempt_fn *run;
	int variant;
} attempts[] = {
	ATTEMPT(context, 0),
	ATTEMPT(pd, 0),
	ATTEMPT(cq, 4),
	ATTEMPT(cq, MANY),
	ATTEMPT(cq_resize, 100),
	ATTEMPT(cq_resize, MANY),
	ATTEMPT(srq, 4),
	ATTEMPT(srq, MANY),
	ATTEMPT(srq_resize, MANY),
	ATTEMPT(qp, IBV_QPT_RC),
	ATTEMPT(qp, IBV_QPT_UC),
	ATTEMPT(qp, IBV_QPT_UD),
	ATTEMPT(qp_on_srq, IBV_QPT_RC),
	ATTEMPT(qp_modify, IBV_QPS_INIT),
	ATTEMPT(qp_modify, IBV_QPS_RTR),
	ATTEMPT(qp_modify, IBV_QPS_RTS),
	ATTEMPT(ah, 0),
	ATTEMPT(mr, FULL_ACCESS),
	ATTEMPT(mr, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND),
	ATTEMPT(mr_change, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS),
	ATTEMPT(mr_change, IBV_REREG_MR_CHANGE_TRANSLATION),
	ATTEMPT(prefetch, 0),
	ATTEMPT(mw, IBV_MW_TYPE_1),
	ATTEMPT(mw, IBV_MW_TYPE_2),
	ATTEMPT(attach, false),
	ATTEMPT(attach, true),
	ATTEMPT(doorbell, 5 * KIB),
};

static void sweep(struct end *end, const struct attempt *attempt)
{
	unsigned int refusals = 0;

	/* With 0 nothing fails, and the library's memory is faulted in. */
	for (nth = 0; nth < 2 || was_hit; nth++) {
		int error;

		step("%s, failure %u", attempt->name, nth);
		error = attempt->run(end, attempt->variant);
		CHECK(error >= 0);
		CHECK(!error || (nth && was_hit));
		refusals += error > 0;
	}
	printf("%s: %u failures, %u refusals\n", attempt->name, nth - 2, refusals);
	CHECK(refusals);
}

SCENARIO(fail_each)
{
	config.buffer_size = 4 * PAGE;
	config.timeout = 20;
	connect_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++)
		sweep(a, &attempts[i]);

	step("afterwards");
	fill(a->buffer, PAGE, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = PAGE);
	check_filled(b->buffer, PAGE, 1);
	/* An object that a failure has left behind would hold a CQ or the PD. */
	for (struct end *end = a; end; end = end == a ? b : NULL) {
		disconnect(end);
		CHECK_EQ(ibv_dealloc_pd(end->pd), 0);
	}
	CHECK_EQ(figure("/proc/self/status", "VmPin:"), 0);
}
