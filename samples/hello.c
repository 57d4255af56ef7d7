// SPDX-License-Identifier: GPL-2.0
/*
 * Connects an RC queue pair to itself on the first RDMA device, and moves a
 * greeting with an RDMA WRITE.
 *
 *	cc hello.c -o hello -libverbs
 */

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>

#define PORT 1

static struct {
	char from[32];
	char to[32];
} memory = { .from = "Hello over RDMA" };

static void *need(void *object, const char *what)
{
	if (!object)
		err(1, "cannot %s", what);
	return object;
}

static void modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	if (errno)
		err(1, "cannot move the QP to state %d", state);
}

/* The port has a GID for each address of its netdev, and the link-local one comes first. */
static struct ibv_gid_entry last_gid(struct ibv_context *context)
{
	struct ibv_gid_entry gids[64];
	ssize_t count = ibv_query_gid_table(context, gids, 64, 0);

	if (count <= 0)
		errx(1, "the netdev has no address");
	return gids[count - 1];
}

static void connect_to_self(struct ibv_qp *qp)
{
	struct ibv_gid_entry gid = last_gid(qp->context);
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = {
			.is_global = 1,
			.port_num = PORT,
			.grh = { .dgid = gid.gid, .sgid_index = gid.gid_index, .hop_limit = 1 },
		},
		.timeout = 14,
		.retry_cnt = 7,
	};

	modify(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	modify(qp, &attr, IBV_QPS_RTR,
	       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	modify(qp, &attr, IBV_QPS_RTS,
	       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC);
}

static void write_greeting(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)memory.from, sizeof(memory.from), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)memory.to, mr->rkey },
	};
	struct ibv_wc wc;
	int found;

	errno = ibv_post_send(qp, &wr, &bad);
	if (errno)
		err(1, "cannot post the WRITE");
	do
		found = ibv_poll_cq(qp->send_cq, 1, &wc);
	while (!found);
	if (found < 0)
		errx(1, "cannot poll the CQ");
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "the WRITE failed: %s", ibv_wc_status_str(wc.status));
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1 } };
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	if (!devices || !devices[0])
		errx(1, "there is no RDMA device: add one with 'rdma link add'");
	context = need(ibv_open_device(devices[0]), "open the device");
	pd = need(ibv_alloc_pd(context), "allocate a PD");
	mr = need(ibv_reg_mr(pd, &memory, sizeof(memory), access), "register memory");
	init.send_cq = init.recv_cq = need(ibv_create_cq(context, 2, NULL, NULL, 0), "create a CQ");
	qp = need(ibv_create_qp(pd, &init), "create a QP");

	connect_to_self(qp);
	write_greeting(qp, mr);
	printf("%s, through %s\n", memory.to, ibv_get_device_name(devices[0]));
	return 0;
}
