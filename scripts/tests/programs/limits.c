// SPDX-License-Identifier: GPL-2.0
/* What a process can ask for, and who pays for it. */

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "scenario.h"

#define REFUSED(object, error) do { errno = 0; CHECK(!(object)); CHECK_EQ(errno, error); } while (0)

/* The provider's own call also unmaps the rings, which waits for any fault of the process. */
int ibv_cmd_destroy_qp(struct ibv_qp *qp);

static struct ibv_qp *new_qp(struct end *end, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .send_cq = end->send_cq, .recv_cq = end->recv_cq, .cap = cap,
	};

	return ibv_create_qp(end->pd, &init);
}

static int set_reads_in_flight(struct end *end, int depth)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .max_rd_atomic = depth };

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
			     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

SCENARIO(past_the_limits)
{
	struct ibv_device_attr most;
	union ibv_gid group = parse_gid("239.0.0.8");

	CHECK_EQ(ibv_query_device(a->context, &most), 0);
	create_qp(a);
	create_qp(b);
	CHECK(a->srq = new_srq(a, 1, most.max_srq_sge));

	for (int absurd = 0; absurd < 2; absurd++) {
#define PAST(limit) (absurd ? INT32_MAX : (limit) + 1)
		struct ibv_srq_attr attr = { .max_wr = PAST(most.max_srq_wr) };

		REFUSED(ibv_create_cq(a->context, PAST(most.max_cqe), NULL, NULL, 0), EINVAL);
		CHECK_EQ(ibv_resize_cq(a->send_cq, PAST(most.max_cqe)), EINVAL);
		REFUSED(new_srq(a, PAST(most.max_srq_wr), 1), EINVAL);
		REFUSED(new_srq(a, 1, PAST(most.max_srq_sge)), EINVAL);
		CHECK_EQ(ibv_modify_srq(a->srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
		REFUSED(new_qp(a, (struct ibv_qp_cap){ PAST(most.max_qp_wr), 1, 1, 1, 0 }), EINVAL);
		REFUSED(new_qp(a, (struct ibv_qp_cap){ 1, PAST(most.max_qp_wr), 1, 1, 0 }), EINVAL);
		REFUSED(new_qp(a, (struct ibv_qp_cap){ 1, 1, PAST(most.max_sge), 1, 0 }), EINVAL);
		REFUSED(new_qp(a, (struct ibv_qp_cap){ 1, 1, 1, PAST(most.max_sge), 0 }), EINVAL);
		REFUSED(new_qp(a, (struct ibv_qp_cap){ 1, 1, 1, 1, PAST(512) }), EINVAL);
	}
	REFUSED(ibv_reg_mr(a->pd, a->buffer, SIZE_MAX, FULL_ACCESS), EINVAL);
	ready_to_receive(a);
	CHECK_EQ(set_reads_in_flight(a, most.max_qp_init_rd_atom + 1), EINVAL);
	CHECK_EQ(set_reads_in_flight(a, most.max_qp_init_rd_atom), 0);

	config.type = IBV_QPT_UD;
	for (int members = 0; members <= most.max_mcast_qp_attach; members++) {
		create_qp(b);
		CHECK_EQ(ibv_attach_mcast(b->qp, &group, 0),
			 members < most.max_mcast_qp_attach ? 0 : ENOMEM);
	}
}

/* `give_back` undoes the last `take`. */
#define RUNS_OUT(count, take, give_back) do {		\
	for (int left_ = (count); left_ > 0; left_--)	\
		CHECK(take);				\
	REFUSED(take, ENOMEM);				\
	CHECK_EQ(give_back, 0);				\
	CHECK(take);					\
	REFUSED(take, ENOMEM);				\
} while (0)

static bool one_more_pd(struct end *end)
{
	struct ibv_pd *pd = ibv_alloc_pd(end->context);

	end->pd = pd ?: end->pd;
	return pd;
}

SCENARIO(all_the_pds)
{
	struct ibv_device_attr most;

	CHECK_EQ(ibv_query_device(a->context, &most), 0);
	/* Each end has one already. */
	RUNS_OUT(most.max_pd - number("held", 0) - 2, one_more_pd(a), ibv_dealloc_pd(a->pd));
	REFUSED(one_more_pd(b), ENOMEM);
}

static bool one_more_group(struct end *end, union ibv_gid *last)
{
	union ibv_gid group = *last;

	group.raw[14] += !++group.raw[15];
	errno = ibv_attach_mcast(end->qp, &group, 0);
	if (!errno)
		*last = group;
	return !errno;
}

SCENARIO(all_the_groups)
{
	struct ibv_device_attr most;
	union ibv_gid group = parse_gid(option("first"));

	CHECK_EQ(ibv_query_device(a->context, &most), 0);
	config.type = IBV_QPT_UD;
	create_qp(a);
	create_qp(b);
	RUNS_OUT(most.max_mcast_grp, one_more_group(a, &group), ibv_detach_mcast(a->qp, &group, 0));
	CHECK_EQ(ibv_attach_mcast(b->qp, &group, 0), 0);
}

/* The kernel memory of the cgroup in the option `cgroup`. */
static long charged(void)
{
	char path[256];

	snprintf(path, sizeof(path), "%s/memory.stat", option("cgroup"));
	return figure(path, "kernel");
}

/* The figure lags by some pages for each CPU. */
#define CHARGES(bytes, action) do {				\
	long before_ = charged();				\
	step(#action);						\
	action;							\
	WAIT_UNTIL(charged() - before_ > 0.8 * (bytes));	\
} while (0)

static void prefetch_far_apart(struct end *end, size_t leaves)
{
	uint8_t *start = mmap(NULL, leaves * 2 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	/* The process's own page tables come first. */
	for (size_t i = 0; i < leaves; i++)
		CHECK_EQ(((volatile uint8_t *)start)[i * 2 * MIB], 0);
	use_memory(end, start, leaves * 2 * MIB, IBV_ACCESS_ON_DEMAND);
	CHARGES(leaves * PAGE, for (size_t i = 0; i < leaves; i++) {
		struct ibv_sge page = sge_at(end, i * 2 * MIB, PAGE);

		CHECK_EQ(ibv_cmd_advise_mr(end->pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
					   IBV_ADVISE_MR_FLAG_FLUSH, &page, 1), 0);
	});
}

/* The cgroup allows 128 MiB. */
SCENARIO(charges)
{
	const unsigned int entries = (1 << 16) - 1;
	void *memory = map_blank(16 * MIB);

	create_qp(b);
	step("beyond the cgroup's limit");
	/* vmalloc frees what it got from a worker, and until then any page fault would be fatal. */
	CHECK_EQ(mlockall(MCL_CURRENT), 0);
	REFUSED(new_qp(b, (struct ibv_qp_cap){ 1 << 20, 1, 1, 1, 0 }), ENOMEM);
	sleep(1);
	WAIT_UNTIL(charged() < 2 * (long)MIB);

	CHARGES(4 * MIB, a->send_cq = a->recv_cq = create_cq(a, entries));
	CHARGES(4 * MIB, CHECK_EQ(ibv_resize_cq(a->send_cq, 2 * entries), 0));
	CHARGES(4 * MIB, CHECK(new_srq(a, entries, 1)));
	CHARGES(4 * MIB, CHECK(new_qp(a, (struct ibv_qp_cap){ 1, entries, 1, 1, 0 })));
	CHARGES(16 * MIB, CHECK(new_qp(a, (struct ibv_qp_cap){ entries, 1, 1, 1, 0 })));
	CHARGES(2 * MIB, for (int i = 0; i < 500; i++) create_cq(a, 1));
	CHARGES(2 * MIB, for (int i = 0; i < 64; i++) use_memory(a, memory, 16 * MIB, FULL_ACCESS));
	prefetch_far_apart(a, 512);
}

/* The second half of `count` objects may cost no more than the first, and each at most `most`. */
static void make_many(struct end *a, struct end *b, unsigned int count, long most, scenario_fn *make)
{
	long marks[3] = { charged() };

	for (int half = 1; half <= 2; half++) {
		for (unsigned int i = 0; i < count / 2; i++)
			make(a, b);
		marks[half] = charged();
	}
	printf("%ld bytes each\n", (marks[2] - marks[0]) / count);
	CHECK(marks[2] - marks[1] < 1.1 * (marks[1] - marks[0]) + MIB);
	CHECK(marks[2] - marks[0] < most * count);
}

static void working_pair(struct end *a, struct end *b)
{
	connect_pair(a, b);
	perform(a, SUCCESS, RDMA_WRITE, .length = 8);
}

static void region(struct end *, struct end *b)
{
	use_memory(b, b->buffer, PAGE, FULL_ACCESS);
}

SCENARIO(many_objects)
{
	config.depth = 4;
	config.timeout = 20;
	working_pair(a, b);
	make_many(a, b, number("qps", 2) / 2, 64 * KIB, working_pair);
	make_many(a, b, number("regions", 2), 2 * PAGE, region);
	fill(a->buffer, PAGE, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = PAGE);
	check_filled(b->buffer, PAGE, 1);
}

/* Gives the end memory whose pages cannot be written until the test thaws `folder`. */
static int use_file(struct end *end, size_t size)
{
	int file = open(option("folder"), O_TMPFILE | O_RDWR, 0600);
	void *start;

	CHECK(file >= 0 && !ftruncate(file, size));
	start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	CHECK(start != MAP_FAILED);
	use_memory(end, start, size, ON_DEMAND);
	return file;
}

/* Returns when the test has seen the fault. A hook could not fork until that has ended. */
static void post_into_fault(struct end *end)
{
	char nothing;

	post(end, RDMA_WRITE, .length = 8);
	dprintf(STDOUT_FILENO, "posted\n");
	CHECK_EQ(read(STDIN_FILENO, &nothing, 1), 0);
}

SCENARIO(endless_fault)
{
	int file = use_file(b, PAGE);

	config.retry_count = 3;
	connect_pair(a, b);
	CHECK_EQ(ioctl(file, FIFREEZE, 0), 0);
	post_into_fault(a);
	CHECK_EQ(ibv_cmd_destroy_qp(b->qp), 0);
	CHECK_EQ(ibv_dereg_mr(b->mr), 0);
	expect(a->send_cq, 0, IBV_WC_RETRY_EXC_ERR);
}

/* A packet that waits for a page does not outlive a reset, though its PSN is due again. */
SCENARIO(reset_during_fault)
{
	int file = use_file(b, PAGE);

	config.timeout = 0;
	connect_pair(a, b);
	fill(a->buffer, 8, 1);
	CHECK_EQ(ioctl(file, FIFREEZE, 0), 0);
	post_into_fault(a);
	set_state(a, IBV_QPS_RESET);
	set_state(b, IBV_QPS_RESET);
	initialise(a);
	initialise(b);
	join(a, b);

	CHECK_EQ(ioctl(file, FITHAW, 0), 0);
	perform(a, SUCCESS, RDMA_WRITE, .remote = 8, .length = 8);
	CHECK_EQ(*(uint64_t *)b->buffer, 0);
	check_filled(b->buffer + 8, 8, 1);
}

/* `qps` QPs that wait for a page are each sent 3 MiB, and another goes on working. */
SCENARIO(backlog)
{
	unsigned int count = number("qps", 1);
	struct end senders[count], stuck = *b;
	int file = use_file(&stuck, MIB);

	config.buffer_size = MIB;
	config.timeout = 20;
	connect_pair(a, b);
	config.type = IBV_QPT_UC;
	for (unsigned int i = 0; i < count; i++) {
		senders[i] = *a;
		senders[i].peer = &stuck;
		stuck.peer = &senders[i];
		connect_pair(&senders[i], &stuck);
	}
	CHECK_EQ(ioctl(file, FIFREEZE, 0), 0);
	for (unsigned int i = 0; i < 3 * count; i++)
		perform(&senders[i % count], SUCCESS, RDMA_WRITE, .length = MIB);

	fill(a->buffer, 64 * KIB, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = 64 * KIB);
	check_filled(b->buffer, 64 * KIB, 1);
}
