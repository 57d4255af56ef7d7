// SPDX-License-Identifier: GPL-2.0
/* FETCH_ADD, CMP_SWAP and ATOMIC_WRITE take effect exactly once. */

#include <pthread.h>

#include "scenario.h"

#define WORD sizeof(uint64_t)

static uint64_t load(struct end *end, size_t index)
{
	return __atomic_load_n((uint64_t *)end->buffer + index, __ATOMIC_ACQUIRE);
}

static void store(struct end *end, size_t index, uint64_t value)
{
	__atomic_store_n((uint64_t *)end->buffer + index, value, __ATOMIC_SEQ_CST);
}

SCENARIO(fetch_adds)
{
	unsigned int count = number("count", 10000), depth = config.depth;

	config.buffer_size = count * WORD;
	connect_pair(a, b);
	store(b, 0, 0);
	for (unsigned int i = 0; i < count + depth; i++) {
		if (i >= depth) {
			struct ibv_wc done = expect(a->send_cq, i - depth, IBV_WC_SUCCESS);

			CHECK_EQ(done.opcode, IBV_WC_FETCH_ADD);
			CHECK_EQ(load(a, i - depth), i - depth);
		}
		if (i < count)
			post(a, ATOMIC_FETCH_AND_ADD, .id = i, .local = i * WORD, .operand = 1);
	}
	CHECK_EQ(load(b, 0), count);
}

SCENARIO(compare_swap)
{
	uint64_t old = 0x0102030405060708, new = 0x1112131415161718;

	connect_pair(a, b);
	store(b, 0, old);
	perform(a, SUCCESS, ATOMIC_CMP_AND_SWP, .compare = old + 1, .operand = new);
	CHECK_EQ(load(a, 0), old);
	CHECK_EQ(load(b, 0), old);

	CHECK_EQ(perform(a, SUCCESS, ATOMIC_CMP_AND_SWP, .local = WORD, .compare = old,
			 .operand = new).opcode, IBV_WC_COMP_SWAP);
	CHECK_EQ(load(a, 1), old);
	CHECK_EQ(load(b, 0), new);
	check_blank(b->buffer + WORD, WORD);
}

/* Once a word has been stored it is overwritten here, which a second store would undo. */
SCENARIO(atomic_writes)
{
	unsigned int count = number("count", 2000), depth = config.depth, seen = 0;

	config.buffer_size = count * WORD;
	connect_pair(a, b);
	for (unsigned int i = 0; i < count + depth; i++) {
		while (seen < count && load(b, seen) == seen) {
			store(b, seen, count + seen);
			seen++;
		}
		if (i >= depth)
			expect(a->send_cq, i - depth, IBV_WC_SUCCESS);
		if (i < count)
			post(a, ATOMIC_WRITE, .id = i, .remote = i * WORD, .operand = i);
	}
	for (unsigned int i = 0; i < count; i++)
		CHECK_EQ(load(b, i), i < seen ? count + i : i);
}

/*
 * Loses every response until the responder has seen the request again, which
 * makes the replay certain. In between, the word changes from 7 to 1000.
 */
static void replay(struct end *a, struct end *b, struct request request)
{
	uint64_t duplicates;

	config.timeout = 17;
	connect_pair(a, b);
	store(b, 0, 5);
	hook("block");
	post_request(a, request);
	WAIT_UNTIL(load(b, 0) == 7);
	store(b, 0, 1000);
	/* The core answers from a cache for 10 ms. */
	usleep(30000);
	duplicates = counter(b, "duplicate_request");
	WAIT_UNTIL(counter(b, "duplicate_request") > duplicates);
	hook("unblock");
	expect(a->send_cq, 0, IBV_WC_SUCCESS);
	CHECK_EQ(load(b, 0), 1000);
}

SCENARIO(fetch_add_replay)
{
	replay(a, b, (struct request){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .operand = 2 });
	CHECK_EQ(load(a, 0), 5);
}

SCENARIO(compare_swap_replay)
{
	replay(a, b, (struct request){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .compare = 5,
				       .operand = 7 });
	CHECK_EQ(load(a, 0), 5);
}

SCENARIO(atomic_write_replay)
{
	replay(a, b, (struct request){ .opcode = IBV_WR_ATOMIC_WRITE, .operand = 7 });
}

SCENARIO(atomic_write_alignment)
{
	for (size_t offset = 1; offset < WORD; offset *= 2) {
		step("offset %zu", offset);
		connect_pair(a, b);
		perform(a, REM_INV_REQ_ERR, ATOMIC_WRITE, .remote = offset, .operand = 1);
		check_blank(b->buffer, 2 * WORD);
	}
}

/* ATOMIC_WRITE goes by the right to write, the other two by the right to atomics. */
SCENARIO(atomic_rights)
{
	void *memory = map_blank(2 * PAGE);

	step("a region for atomics only");
	use_memory(b, memory, PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	connect_pair(a, b);
	perform(a, SUCCESS, ATOMIC_FETCH_AND_ADD, .operand = 0);
	perform(a, REM_ACCESS_ERR, ATOMIC_WRITE, .operand = 1);

	step("a region for writes only");
	use_memory(b, memory, PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	connect_pair(a, b);
	perform(a, REM_ACCESS_ERR, ATOMIC_FETCH_AND_ADD, .operand = 1);
	connect_pair(a, b);
	perform(a, REM_ACCESS_ERR, ATOMIC_WRITE, .remote = PAGE, .operand = 1);
	check_blank(memory, 2 * PAGE);

	step("a QP for writes only");
	config.access = IBV_ACCESS_REMOTE_WRITE;
	connect_pair(a, b);
	CHECK_EQ(perform(a, SUCCESS, ATOMIC_WRITE, .operand = 0x0102030405060708).opcode,
		 IBV_WC_ATOMIC_WRITE);
	CHECK_EQ(load(b, 0), 0x0102030405060708);
	check_blank(b->buffer + WORD, WORD);
}

#define RECORDS 64
#define RECORD (24 * KIB)

/* Word 0 names the last record that is complete. */
static void *read_records(void *end)
{
	struct end *b = end;

	for (uint64_t record = 1; record <= RECORDS; record++) {
		while (load(b, 0) < record)
			sched_yield();
		check_filled(b->buffer + record * RECORD, RECORD, record);
	}
	return NULL;
}

SCENARIO(atomic_write_order)
{
	pthread_t reader;

	config.depth = 2 * RECORDS;
	config.buffer_size = (RECORDS + 1) * RECORD;
	connect_pair(a, b);
	store(b, 0, 0);
	for (size_t record = 1; record <= RECORDS; record++)
		fill(a->buffer + record * RECORD, RECORD, record);
	CHECK_EQ(pthread_create(&reader, NULL, read_records, b), 0);

	for (size_t record = 1; record <= RECORDS; record++) {
		post(a, RDMA_WRITE, .local = record * RECORD, .remote = record * RECORD,
		     .length = RECORD, .unsignalled = true);
		post(a, ATOMIC_WRITE, .id = record, .operand = record);
	}
	for (size_t record = 1; record <= RECORDS; record++)
		expect(a->send_cq, record, IBV_WC_SUCCESS);
	CHECK_EQ(load(b, 0), RECORDS);
	CHECK_EQ(pthread_join(reader, NULL), 0);
}
