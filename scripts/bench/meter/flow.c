// SPDX-License-Identifier: GPL-2.0
/* The objects and the requests of a flow. */

#include <sys/param.h>

#include "flow.h"

#define GROUP "239.1.2.3"
#define MULTICAST_QPN 0xffffff
/* Keeps neighbouring SGEs from being one run of memory. */
#define SGE_GAP 64

static enum ibv_wr_opcode opcode_named(const char *name)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "write",
		[IBV_WR_SEND] = "send",
		[IBV_WR_RDMA_READ] = "read",
		[IBV_WR_BIND_MW] = "window",
		[IBV_WR_FLUSH] = "flush",
		[IBV_WR_ATOMIC_WRITE] = "atomic_write",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i] && !strcmp(names[i], name))
			return i;
	fail("there is no operation %s", name);
}

struct plan read_plan(void)
{
	struct plan plan = {
		.opcode = opcode_named(option("op")),
		.size = number("size", 64 * KIB),
		.sges = number("sges", 1),
		.flags = IBV_SEND_SIGNALED | (number("inline", 0) ? IBV_SEND_INLINE : 0) |
			 (number("fence", 0) ? IBV_SEND_FENCE : 0),
		.extended = number("extended", 0),
		.shared_receives = number("srq", 0),
		.multicast = number("multicast", 0),
		.events = number("events", 0),
	};

	CHECK(plan.size && plan.sges && plan.sges <= MAX_SGES && plan.size % plan.sges == 0);
	/* About a MiB in flight, so that a slow driver soon drains. */
	plan.depth = number("depth", MAX(2, MIN(64, MIB / plan.size)));

	config.type = plan.multicast ? IBV_QPT_UD : IBV_QPT_RC;
	/* A window takes two requests. */
	config.depth = 2 * plan.depth;
	config.sges = plan.sges;
	config.inline_size = plan.flags & IBV_SEND_INLINE ? plan.size : 0;
	config.buffer_size = plan.size + plan.sges * SGE_GAP;
	if (plan.opcode == IBV_WR_FLUSH)
		config.access |= IBV_ACCESS_FLUSH_GLOBAL;
	return plan;
}

void equip(struct end *end, const struct plan *plan, unsigned int qps)
{
	struct ibv_srq_init_attr shared = { .attr = { qps * config.depth, plan->sges, 0 } };
	struct ibv_comp_channel *channel = NULL;

	if (plan->events)
		CHECK(channel = ibv_create_comp_channel(end->context));
	CHECK(end->send_cq = ibv_create_cq(end->context, 2 * qps * config.depth, NULL, channel, 0));
	end->recv_cq = end->send_cq;
	if (plan->events)
		CHECK_EQ(ibv_req_notify_cq(end->send_cq, 0), 0);
	if (plan->shared_receives)
		CHECK(end->srq = ibv_create_srq(end->pd, &shared));
	use_memory(end, map_blank(config.buffer_size), config.buffer_size,
		   FULL_ACCESS | config.access);
}

static void add_qp(struct end *end)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = config.type,
		.send_cq = end->send_cq,
		.recv_cq = end->recv_cq,
		.srq = end->srq,
		.cap = { config.depth, config.depth, config.sges, config.sges, config.inline_size },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};

	if (config.type == IBV_QPT_RC) {
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_FLUSH |
				      IBV_QP_EX_WITH_ATOMIC_WRITE;
	}
	CHECK(end->qp = ibv_create_qp_ex(end->context, &init));
	initialise(end);
}

void open_pair(struct end pair[2], const struct end *a, const struct end *b)
{
	for (int i = 0; i < 2; i++) {
		pair[i] = i ? *b : *a;
		pair[i].peer = &pair[!i];
		add_qp(&pair[i]);
	}
	join(&pair[0], &pair[1]);
}

/* The C driver leaves it to a socket to join the group at the IP level. */
static void join_group(struct end *member, union ibv_gid group)
{
	struct ip_mreq membership = { .imr_interface = server_address().sin_addr };
	int fd;

	memcpy(&membership.imr_multiaddr, group.raw + 12, sizeof(struct in_addr));
	enter_namespace("b_namespace");
	CHECK((fd = socket(AF_INET, SOCK_DGRAM, 0)) >= 0);
	CHECK_EQ(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof(membership)), 0);
	CHECK_EQ(ibv_attach_mcast(member->qp, &group, 0), 0);
}

void open_flow(struct flow *flow, const struct plan *plan, struct end *from)
{
	struct ibv_send_wr *request = &flow->request;
	unsigned int piece = plan->size / plan->sges;
	struct end *to = from->peer;

	*flow = (struct flow){ .plan = plan, .from = from };
	for (unsigned int i = 0; i < plan->sges; i++) {
		flow->local[i] = sge_at(from, i * (piece + SGE_GAP), piece);
		flow->remote[i] = sge_at(to, i * (piece + SGE_GAP), piece);
	}
	*request = (struct ibv_send_wr){
		.wr_id = (uintptr_t)flow,
		.opcode = plan->opcode,
		.sg_list = flow->local,
		.num_sge = plan->sges,
		.send_flags = plan->flags,
		.wr.rdma = { (uintptr_t)to->buffer, to->mr->rkey },
	};

	if (plan->multicast) {
		union ibv_gid group = parse_gid(GROUP);

		join_group(to, group);
		request->wr.ud.ah = create_ah(from, group);
		request->wr.ud.remote_qpn = MULTICAST_QPN;
		request->wr.ud.remote_qkey = QKEY;
		flow->remote[0].length += GRH_SIZE;
	}
	if (plan->opcode == IBV_WR_BIND_MW) {
		request->num_sge = request->send_flags = 0;
		CHECK(request->bind_mw.mw = ibv_alloc_mw(from->pd, IBV_MW_TYPE_2));
		request->bind_mw.bind_info = (struct ibv_mw_bind_info){
			from->mr, (uintptr_t)from->buffer, plan->size, IBV_ACCESS_REMOTE_WRITE
		};
	}
	for (unsigned int i = 0; plan->opcode == IBV_WR_SEND && i < plan->depth; i++)
		post_next_receive(flow);
}

static void post_extended(struct flow *flow)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(flow->from->qp);
	uint64_t remote = flow->request.wr.rdma.remote_addr;
	uint32_t rkey = flow->request.wr.rdma.rkey;
	const struct plan *plan = flow->plan;

	ibv_wr_start(qp);
	qp->wr_id = flow->request.wr_id;
	qp->wr_flags = plan->flags;
	if (plan->opcode == IBV_WR_FLUSH) {
		ibv_wr_flush(qp, rkey, remote, plan->size, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	} else if (plan->opcode == IBV_WR_ATOMIC_WRITE) {
		ibv_wr_atomic_write(qp, rkey, remote, flow->from->buffer);
	} else {
		CHECK_EQ(plan->opcode, IBV_WR_RDMA_WRITE);
		ibv_wr_rdma_write(qp, rkey, remote);
		ibv_wr_set_sge_list(qp, plan->sges, flow->local);
	}
	CHECK_EQ(ibv_wr_complete(qp), 0);
}

static void bind_and_invalidate(struct flow *flow)
{
	struct ibv_send_wr *refused, bind = flow->request;
	struct ibv_send_wr invalidate = {
		.wr_id = bind.wr_id,
		.opcode = IBV_WR_LOCAL_INV,
		.send_flags = IBV_SEND_SIGNALED,
		.invalidate_rkey = ibv_inc_rkey(bind.bind_mw.mw->rkey),
	};

	bind.bind_mw.rkey = invalidate.invalidate_rkey;
	bind.next = &invalidate;
	CHECK_EQ(ibv_post_send(flow->from->qp, &bind, &refused), 0);
	bind.bind_mw.mw->rkey = bind.bind_mw.rkey;
}

void post_next(struct flow *flow)
{
	struct ibv_send_wr *refused;

	if (flow->plan->extended)
		post_extended(flow);
	else if (flow->plan->opcode == IBV_WR_BIND_MW)
		bind_and_invalidate(flow);
	else
		CHECK_EQ(ibv_post_send(flow->from->qp, &flow->request, &refused), 0);
	flow->posted++;
}

void post_next_receive(struct flow *flow)
{
	struct end *to = flow->from->peer;
	struct ibv_recv_wr *refused, receive = {
		.wr_id = (uintptr_t)flow,
		.sg_list = flow->remote,
		.num_sge = flow->plan->sges,
	};

	if (to->srq)
		CHECK_EQ(ibv_post_srq_recv(to->srq, &receive, &refused), 0);
	else
		CHECK_EQ(ibv_post_recv(to->qp, &receive, &refused), 0);
}
