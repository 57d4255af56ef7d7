// SPDX-License-Identifier: GPL-2.0
/* An unprivileged process that names what is not its own. */

#include <sys/mman.h>

#include "hostile.h"

#define MARK 0x7373617073657274
#define SIZE 64
#define GSI_QKEY 0x80010000

/* The same device, opened anew. */
static struct end stranger_beside(const struct end *end, const char *address)
{
	struct end stranger = { .peer = end->peer };

	open_end(&stranger, ibv_get_device_name(end->context->device), option(address));
	return stranger;
}

SCENARIO(keys_of_another_pd)
{
	struct end beside_a, beside_b;
	struct ibv_sge sge;

	become_nobody(a, b);
	connect_pair(a, b);
	fill(a->buffer, SIZE, 1);
	/* The strangers register the very same memory, so only the key is wrong. */
	beside_a = stranger_beside(a, "a_address");
	beside_b = stranger_beside(b, "b_address");
	use_memory(&beside_a, a->buffer, PAGE, FULL_ACCESS);
	use_memory(&beside_b, b->buffer, PAGE, FULL_ACCESS);

	for (enum ibv_wr_opcode opcode = 0; opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD; opcode++) {
		struct request request = { opcode, .length = SIZE, .lkey = beside_a.mr->lkey };

		step("opcode %d", opcode);
		connect_pair(a, b);
		post_request(a, request);
		expect(a->send_cq, 0, IBV_WC_LOC_PROT_ERR);
		if (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM)
			continue;
		connect_pair(a, b);
		request.lkey = 0;
		request.rkey = beside_b.mr->rkey;
		post_request(a, request);
		expect(a->send_cq, 0, IBV_WC_REM_ACCESS_ERR);
	}

	step("a receive");
	connect_pair(a, b);
	sge = sge_at(&beside_b, 0, SIZE);
	CHECK(!ibv_post_recv(b->qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
			     &(struct ibv_recv_wr *){ NULL }));
	perform(a, REM_OP_ERR, SEND, .length = SIZE);
	expect(b->recv_cq, 0, IBV_WC_LOC_PROT_ERR);

	check_filled(a->buffer, SIZE, 1);
	check_blank(b->buffer, PAGE);
}

/* Returns a request in the ring, which the driver sees at ibv_wr_complete(). */
static struct rxe_send_wqe *begin_request(struct end *end)
{
	static uint64_t id = MARK;
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	ibv_wr_start(qp);
	qp->wr_id = ++id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	if (end->ah)
		ibv_wr_set_ud_addr(qp, end->ah, end->peer->qp->qp_num, QKEY);
	ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->buffer, SIZE);
	return find_wqe(id);
}

static enum ibv_wc_status finish_request(struct end *end)
{
	CHECK_EQ(ibv_wr_complete(ibv_qp_to_qp_ex(end->qp)), 0);
	return next_completion(end->send_cq).status;
}

static enum ibv_wc_status try_bind(struct end *a, uint32_t window_key, uint32_t region_key)
{
	struct rxe_send_wqe *wqe;

	connect_pair(a, a->peer);
	wqe = begin_request(a);
	wqe->wr.opcode = IBV_WR_BIND_MW;
	wqe->wr.wr.mw = (typeof(wqe->wr.wr.mw)){
		(uintptr_t)a->buffer, SIZE, region_key, window_key, window_key, IBV_ACCESS_REMOTE_READ
	};
	return finish_request(a);
}

SCENARIO(windows_of_another_pd)
{
	struct end stranger, partner;
	struct ibv_mw *own, *foreign;

	become_nobody(a, b);
	connect_pair(a, b);
	stranger = stranger_beside(a, "a_address");
	partner = *b;
	stranger.peer = &partner;
	partner.peer = &stranger;
	use_memory(&stranger, a->buffer, PAGE, FULL_ACCESS);
	connect_pair(&stranger, &partner);
	CHECK(own = ibv_alloc_mw(a->pd, IBV_MW_TYPE_2));
	CHECK(foreign = ibv_alloc_mw(stranger.pd, IBV_MW_TYPE_2));

	CHECK_EQ(try_bind(a, own->rkey, stranger.mr->lkey), IBV_WC_MW_BIND_ERR);
	CHECK_EQ(try_bind(a, foreign->rkey, a->mr->lkey), IBV_WC_MW_BIND_ERR);
	CHECK_EQ(try_bind(a, own->rkey, a->mr->lkey), IBV_WC_SUCCESS);

	bind_window(&stranger, foreign, (struct ibv_mw_bind_info){
		stranger.mr, (uintptr_t)a->buffer, SIZE, IBV_ACCESS_REMOTE_READ
	});
	perform(a, LOC_QP_OP_ERR, LOCAL_INV, .immediate = foreign->rkey);
	perform(&partner, SUCCESS, RDMA_READ, .length = SIZE, .rkey = foreign->rkey);
}

/* Fills in the whole address that the oldest providers put in a request, with another source. */
static void claim_source(struct rxe_send_wqe *wqe, const struct end *to)
{
	struct rxe_av *address = &wqe->wr.wr.ud.av;

	*address = (struct rxe_av){ .port_num = 1, .network_type = RXE_NETWORK_TYPE_IPV4 };
	memcpy(&address->grh.dgid, &to->gid, sizeof(to->gid));
	address->grh.hop_limit = 64;
	address->dgid_addr._sockaddr_in.sin_family = AF_INET;
	memcpy(&address->dgid_addr._sockaddr_in.sin_addr, to->gid.raw + 12, sizeof(in_addr_t));
	address->sgid_addr = address->dgid_addr;
	address->sgid_addr._sockaddr_in.sin_addr.s_addr ^= htonl(0x80);
}

SCENARIO(addresses_of_its_own_choice)
{
	const size_t ipv4_source = GRH_SIZE - 8;
	struct rxe_send_wqe *wqe;
	struct end stranger;
	uint32_t numbers[] = { 0, 0, ~0 };

	become_nobody(a, b);
	config.type = IBV_QPT_UD;
	connect_pair(a, b);
	stranger = stranger_beside(a, "a_address");
	create_qp(&stranger);
	ready_to_receive(&stranger);
	numbers[0] = begin_request(&stranger)->wr.wr.ud.ah_num;
	CHECK(numbers[0]);
	post_receive(b, 0, 0, PAGE);

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		step("the address handle %#x", numbers[i]);
		wqe = begin_request(a);
		wqe->wr.wr.ud.ah_num = numbers[i];
		claim_source(wqe, b);
		CHECK_EQ(finish_request(a), IBV_WC_LOC_QP_OP_ERR);
		set_state(a, IBV_QPS_RTS);
	}
	expect_no_completion(b->recv_cq);

	step("its own handle, beside another address");
	claim_source(begin_request(a), b);
	CHECK_EQ(finish_request(a), IBV_WC_SUCCESS);
	CHECK_EQ(expect(b->recv_cq, 0, IBV_WC_SUCCESS).src_qp, a->qp->qp_num);
	CHECK(!memcmp(b->buffer + ipv4_source, a->gid.raw + 12, sizeof(in_addr_t)));

	step("the Q_Key of QP1 stands for its own");
	post_receive(b, 1, 0, PAGE);
	begin_request(a)->wr.wr.ud.remote_qkey = GSI_QKEY;
	CHECK_EQ(finish_request(a), IBV_WC_SUCCESS);
	expect(b->recv_cq, 1, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .qkey = GSI_QKEY }, IBV_QP_QKEY), EPERM);
}

SCENARIO(rings_of_another_context)
{
	struct ring rings[MAX_RINGS];
	int fd, stranger_fd;

	become_nobody(a, b);
	fd = a->context->cmd_fd;
	stranger_fd = stranger_beside(a, "a_address").context->cmd_fd;
	create_qp(a);
	CHECK_EQ(list_rings(rings, MAX_RINGS), 4);
	for (struct ring *ring = rings; ring < rings + 4; ring++) {
		CHECK(mmap(NULL, ring->size, PROT_READ, MAP_SHARED, fd, ring->offset) != MAP_FAILED);
		CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, stranger_fd, ring->offset) == MAP_FAILED);
		CHECK(mmap(NULL, ring->size + PAGE, PROT_READ, MAP_SHARED, fd, ring->offset) == MAP_FAILED);
		CHECK(mremap(ring->header, ring->size, 2 * ring->size, MREMAP_MAYMOVE) == MAP_FAILED);
	}
}

/* A CQ that is destroyed straight after its QP is freed in a softirq, where vfree() takes a word. */
SCENARIO(rings_after_their_queues)
{
	struct ring rings[MAX_RINGS];
	void *kept;

	become_nobody(a, b);
	for (int i = 0; i < 8; i++) {
		a->send_cq = a->recv_cq = create_cq(a, 4000);
		CHECK_EQ(list_rings(rings, MAX_RINGS), 1);
		kept = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, a->context->cmd_fd,
			       rings[0].offset);
		CHECK(kept != MAP_FAILED);
		create_qp(a);
		memset(kept, BLANK, PAGE);
		CHECK(!ibv_destroy_qp(a->qp) && !ibv_destroy_cq(a->send_cq));
		usleep(50000);
		check_blank(kept, PAGE);
		munmap(kept, PAGE);
	}
}
