// SPDX-License-Identifier: GPL-2.0
/* A process that writes all over its own rings, while the driver works on them. */

#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "hostile.h"

#define MARK 0x656c626269726373
#define SGES 2
#define DOORBELLS 24
/* The send and receive queues, and their CQs. */
#define RINGS 4

static struct arena own, peers;
static struct ring rings[RINGS];
static uint32_t peer_qpn, ah_number;
static atomic_bool is_over;
/* A QP dies of its first mistake, so in some rounds mistakes are rare. */
static unsigned int care;

#define SLIPS() ONE_IN(care)

static uint32_t any_word(void)
{
	return PICK(0, 1, BELOW(64), ~0U, 1U << 31, mrand48());
}

static uint32_t any_length(void)
{
	return SLIPS() ? any_word() : PICK(8, BELOW(config.type == IBV_QPT_UD ? 1000 : 2500));
}

/* Mostly a range at an edge of a slice of the kind `first`, and its key. */
static struct rxe_sge any_range(const struct arena *arena, enum slice first, uint32_t length)
{
	enum slice slice = SLIPS() ? BELOW(SLICES) : first + PICK(0, 2);
	uint64_t start = (uintptr_t)slice_start(arena, slice), beyond = SLIPS() ? 8 : 0;

	start = PICK(start - beyond, start + SLICE_SIZE - length + beyond);
	if (length == 8 && !beyond)
		start = ((uintptr_t)slice_start(arena, slice) + 7) & ~7UL;
	return (struct rxe_sge){ start, length, arena->keys[slice] };
}

static void write_buffers(volatile struct rxe_dma_info *dma, enum slice first, uint32_t length)
{
	uint32_t part = ONE_IN(2) ? length : length / 2;

	dma->sge[0] = any_range(&own, first, part);
	dma->sge[1] = any_range(&own, first, length - part);
	dma->num_sge = SLIPS() ? any_word() : SGES;
	dma->length = dma->resid = SLIPS() ? any_word() : length;
}

static uint32_t any_opcode(void)
{
	if (config.type == IBV_QPT_UD)
		return PICK(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM);
	return BELOW(config.type == IBV_QPT_UC ? IBV_WR_RDMA_READ : IBV_WR_LOCAL_INV);
}

static void write_send(volatile struct rxe_send_wqe *wqe)
{
	uint32_t opcode = SLIPS() ? BELOW(17) : any_opcode();
	bool is_atomic = opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	bool reads = opcode == IBV_WR_RDMA_READ;
	uint32_t length = is_atomic ? 8 : any_length();
	struct rxe_sge remote = any_range(&peers, reads ? READABLE : WRITABLE, length);

	wqe->wr.opcode = SLIPS() ? any_word() : opcode;
	wqe->wr.send_flags = SLIPS() ? any_word() : IBV_SEND_SIGNALED;
	wqe->wr.ex.invalidate_rkey = PICK(own.keys[BELOW(SLICES)], remote.lkey);
	if (config.type == IBV_QPT_UD) {
		wqe->wr.wr.ud.remote_qpn = peer_qpn;
		wqe->wr.wr.ud.remote_qkey = QKEY;
		wqe->wr.wr.ud.ah_num = ah_number;
	} else {
		wqe->wr.wr.rdma.remote_addr = remote.addr;
		wqe->wr.wr.rdma.rkey = wqe->wr.wr.atomic.rkey = remote.lkey;
	}
	write_buffers(&wqe->dma, reads || is_atomic ? WRITABLE : READABLE, length);
}

/* A work queue is told from a CQ, and one from the other, by the size of its slots. */
static void write_slot(const struct ring *ring, uint32_t index)
{
	void *slot = ring->header->data + index % ring->slots * ring->slot_size;

	if (ring->slot_size >= sizeof(struct rxe_send_wqe))
		write_send(slot);
	else if (ring->slot_size >= sizeof(struct rxe_recv_wqe) + SGES * sizeof(struct rxe_sge))
		write_buffers(&((struct rxe_recv_wqe *)slot)->dma, WRITABLE,
			      SLIPS() ? any_length() : 2000);
}

/* Posts to a work queue, or empties a CQ, with indices that may have been spoiled. */
static void use_ring(const struct ring *ring)
{
	volatile struct rxe_queue_buf *header = ring->header;
	uint32_t index = header->producer_index;

	write_slot(ring, index);
	if (ring->slot_size > 64)
		header->producer_index = (index + 1) % ring->slots;
	else
		header->consumer_index = index;
}

static void *scribble(void *unused)
{
	while (!is_over) {
		const struct ring *ring = &rings[BELOW(RINGS)];
		volatile struct rxe_queue_buf *header = ring->header;

		write_slot(ring, random());
		header->index_mask = any_word();
		header->log2_elem_size = any_word();
		if (ONE_IN(care * care / 64))
			((volatile uint32_t *)header)[BELOW(ring->size / sizeof(uint32_t))] = any_word();
		if (ONE_IN(care * care / 8))
			*(ONE_IN(2) ? &header->producer_index : &header->consumer_index) = any_word();
	}
	return unused;
}

/* The provider would believe the ring's header. */
static void ring_doorbell(struct end *end)
{
	struct ib_uverbs_post_send_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send post;
	} command = {
		{ IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, sizeof(response) / 4 },
		{ (uintptr_t)&response, end->qp->handle, .wqe_size = sizeof(struct ibv_send_wr) },
	};

	CHECK_EQ(write(end->context->cmd_fd, &command, sizeof(command)), sizeof(command));
}

/* Makes a QP, and maps its rings again, so that they outlast whatever the provider unmaps. */
static void create_own_qp(struct end *end)
{
	struct ring before[MAX_RINGS], after[MAX_RINGS];
	size_t known = list_rings(before, MAX_RINGS), found = 0;

	end->send_cq = create_cq(end, PICK(4, 256, 256, 256));
	end->recv_cq = create_cq(end, 256);
	end->srq = ONE_IN(2) ? new_srq(end, config.depth, SGES) : NULL;
	create_qp(end);
	for (size_t i = list_rings(after, MAX_RINGS); i--;) {
		bool is_new = true;

		for (size_t j = 0; j < known; j++)
			is_new &= before[j].header != after[i].header;
		if (is_new)
			rings[found++] = after[i];
	}
	CHECK_EQ(found, RINGS);
	for (struct ring *ring = rings; ring < rings + RINGS; ring++) {
		ring->header = mmap(NULL, ring->size, PROT_READ | PROT_WRITE, MAP_SHARED,
				    end->context->cmd_fd, ring->offset);
		CHECK(ring->header != MAP_FAILED);
	}
}

static size_t offset_of(const struct arena *arena, enum slice slice)
{
	return slice_start(arena, slice) - arena->start;
}

static void destroy(struct end *end)
{
	discard_events(end);
	CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	CHECK(!end->srq || !ibv_destroy_srq(end->srq));
	CHECK(!end->ah || !ibv_destroy_ah(end->ah));
	CHECK(!ibv_destroy_cq(end->send_cq) && !ibv_destroy_cq(end->recv_cq));
	*end = (struct end){ end->context, end->pd, end->gid, end->gid_index, end->peer,
			     .mr = end->mr, .buffer = end->buffer };
}

/* Returns whether the QP has failed. `b` is honest, and gives `a` messages to receive. */
static bool misbehave(struct end *a, struct end *b, struct end bystanders[2])
{
	pthread_t thread;
	bool has_failed;

	config.type = PICK(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD);
	care = PICK(16, 128, 2048);
	create_own_qp(a);
	create_qp(b);
	join(a, b);
	peer_qpn = b->qp->qp_num;
	for (unsigned int id = 0; id < config.depth; id++)
		post_receive(b, id, offset_of(&peers, WRITABLE), SLICE_SIZE);
	if (config.type == IBV_QPT_UD) {
		post(a, SEND, .id = MARK);
		ah_number = find_wqe(MARK)->wr.wr.ud.ah_num;
	}

	is_over = false;
	CHECK(!pthread_create(&thread, NULL, scribble, NULL));
	for (int doorbell = 0; doorbell < DOORBELLS; doorbell++) {
		for (int i = 0; i < RINGS; i++)
			use_ring(&rings[i]);
		ring_doorbell(a);
		post(b, SEND, .local = offset_of(&peers, READABLE), .length = BELOW(1000));
		if (doorbell % 8 == 0) {
			check_arena(&own);
			check_arena(&peers);
		}
	}
	has_failed = qp_state(a) != IBV_QPS_RTS;
	check_bystanders(bystanders);
	/* These may fail, since a ring can be made to look too full. */
	ibv_resize_cq(a->recv_cq, PICK(16, 1000));
	if (a->srq)
		ibv_modify_srq(a->srq, &(struct ibv_srq_attr){ .max_wr = PICK(4, 100) }, IBV_SRQ_MAX_WR);
	destroy(a);
	is_over = true;
	CHECK(!pthread_join(thread, NULL));

	destroy(b);
	for (int i = 0; i < RINGS; i++)
		munmap(rings[i].header, rings[i].size);
	return has_failed;
}

SCENARIO(scribbled_rings)
{
	unsigned long rounds = number("count", 100), failures = 0;
	struct end bystanders[2];

	become_nobody(a, b);
	srandom(number("seed", 1));
	connect_bystanders(bystanders, a, b);
	create_arena(&own, &bystanders[0]);
	create_arena(&peers, &bystanders[1]);
	a->mr = own.whole;
	a->buffer = own.start;
	b->mr = peers.whole;
	b->buffer = peers.start;
	config.sges = SGES;

	for (unsigned long round = 0; round < rounds; round++) {
		step("round %lu", round);
		failures += misbehave(a, b, bystanders);
	}
	check_arena(&own);
	check_arena(&peers);
	check_bystanders(bystanders);
	CHECK(was_written(&own, WRITABLE) && was_written(&peers, WRITABLE));
	CHECK(failures);
	printf("%lu of %lu QPs failed\n", failures, rounds);
}
