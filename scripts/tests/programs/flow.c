// SPDX-License-Identifier: GPL-2.0
/* Traffic that goes on whatever happens. */

#include <sys/mman.h>

#include "flow.h"

/* A buffer starts with the pattern that all messages copy. Slots for each request follow. */
#define READ_SLOT(id) ((1 + (id) % DEPTH) * SLOT)
#define WRITE_SLOT(id) (READ_SLOT(id) + DEPTH * SLOT)
#define RECEIVE_SLOT(id) (WRITE_SLOT(id) + DEPTH * SLOT)
#define COUNTER (RECEIVE_SLOT(0) + DEPTH * SLOT)
#define BUFFER_SIZE (COUNTER + PAGE)

void open_flow(struct flow *flow, struct end *a, struct end *b)
{
	*flow = (struct flow){ .a = { *a, &flow->b }, .b = { *b, &flow->a } };
	flow->a.end.peer = &flow->b.end;
	flow->b.end.peer = &flow->a.end;
	config.depth = DEPTH;
	config.buffer_size = BUFFER_SIZE;
	connect_pair(&flow->a.end, &flow->b.end);
	fill(flow->a.end.buffer, SLOT, 0);
	fill(flow->b.end.buffer, SLOT, 0);
}

static void close_side(struct side *side)
{
	disconnect(&side->end);
	CHECK_EQ(munmap(side->end.buffer, BUFFER_SIZE), 0);
}

void close_flow(struct flow *flow)
{
	close_side(&flow->a);
	close_side(&flow->b);
}

bool submit(struct side *side, struct request request)
{
	if (side->sends.posted - side->sends.completed == DEPTH)
		return false;
	request.id = side->sends.posted++;
	side->requests[request.id % DEPTH] = request;
	/* The request is in the ring even if the doorbell fails. */
	return !try_request(&side->end, request);
}

static struct request next_request(struct side *side)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	uint64_t id = side->sends.posted;
	bool at_victim = side->victim.rkey && id % 2;
	struct request request = {
		.opcode = opcodes[random() % (at_victim ? 2 : ARRAY_SIZE(opcodes))],
		.length = 1 + random() % (random() % 2 ? SLOT : 100),
		.operand = 1,
	};

	if (request.opcode == IBV_WR_RDMA_WRITE)
		request.remote = WRITE_SLOT(id);
	else if (request.opcode != IBV_WR_SEND)
		request.local = READ_SLOT(id);
	if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		request.remote = COUNTER;
	if (at_victim) {
		request.remote = side->victim.start - side->peer->end.buffer;
		request.rkey = side->victim.rkey;
	}
	return request;
}

static void check_and_blank(uint8_t *start, size_t length)
{
	check_filled(start, length, 0);
	memset(start, BLANK, length);
}

static void check_send(struct side *side, const struct request *request)
{
	if (request->rkey)
		return;
	if (request->opcode == IBV_WR_RDMA_WRITE)
		check_and_blank(side->peer->end.buffer + request->remote, request->length);
	if (request->opcode == IBV_WR_RDMA_READ)
		check_and_blank(side->end.buffer + request->local, request->length);
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		CHECK_EQ(*(uint64_t *)(side->end.buffer + request->local),
			 0x0101010101010101 * (uint64_t)BLANK + side->additions++);
}

/* Says whether the request succeeded. After one has failed, the rest can only be flushed. */
static bool count(struct queue *queue, const struct ibv_wc *done)
{
	CHECK_EQ(done->wr_id, queue->completed);
	CHECK(queue->completed++ < queue->posted);
	if (queue->failure)
		CHECK_EQ(done->status, IBV_WC_WR_FLUSH_ERR);
	else
		queue->failure = done->status;
	return !queue->failure;
}

void reap(struct side *side)
{
	struct ibv_wc done;

	while (ibv_poll_cq(side->end.send_cq, 1, &done))
		if (count(&side->sends, &done))
			check_send(side, &side->requests[done.wr_id % DEPTH]);
	while (ibv_poll_cq(side->end.recv_cq, 1, &done))
		if (count(&side->receives, &done))
			check_and_blank(side->end.buffer + RECEIVE_SLOT(done.wr_id), done.byte_len);
}

bool has_failed(struct side *side)
{
	return side->sends.failure || side->receives.failure;
}

void pump(struct side *side)
{
	struct queue *receives = &side->receives;

	reap(side);
	for (; receives->posted - receives->completed < DEPTH; receives->posted++)
		post_receive(&side->end, receives->posted, RECEIVE_SLOT(receives->posted), SLOT);
	while (!side->is_quiet && submit(side, next_request(side)))
		;
}

void flush(struct side *side)
{
	set_state(&side->end, IBV_QPS_ERR);
	WAIT_UNTIL((reap(side), side->sends.completed == side->sends.posted &&
		    (side->end.srq || side->receives.completed == side->receives.posted)));
}

static void *keep_pumping(void *argument)
{
	struct pumper *pumper = argument;

	for (; !pumper->stops; usleep(50))
		for (size_t i = 0; i < pumper->count; i++)
			pump(pumper->sides[i]);
	return NULL;
}

void start_pumper(struct pumper *pumper, struct side **sides, size_t count)
{
	*pumper = (struct pumper){ .sides = sides, .count = count };
	CHECK_EQ(pthread_create(&pumper->thread, NULL, keep_pumping, pumper), 0);
}

void stop_pumper(struct pumper *pumper)
{
	pumper->stops = true;
	CHECK_EQ(pthread_join(pumper->thread, NULL), 0);
}
