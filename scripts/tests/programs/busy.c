// SPDX-License-Identifier: GPL-2.0
/* Changes to a region that is being written without a pause. */

#include <pthread.h>
#include <stdatomic.h>

#include "scenario.h"

#define WRITERS 2

struct writer {
	struct end a, b;
	pthread_t thread;
	atomic_uint done;
	_Atomic enum ibv_wc_status status;
};

static void *write_until_refused(void *argument)
{
	struct writer *writer = argument;

	for (; writer->status == IBV_WC_SUCCESS; writer->done++) {
		post(&writer->a, RDMA_WRITE, .length = config.buffer_size);
		writer->status = next_completion(writer->a.send_cq).status;
	}
	return NULL;
}

/* The writer has QPs and CQs of its own, and a copy of the key that outlasts the region. */
static void start_writer(struct writer *writer, struct end *a, struct end *b)
{
	writer->a = *a;
	writer->b = *b;
	writer->a.peer = &writer->b;
	writer->b.peer = &writer->a;
	writer->a.send_cq = NULL;
	writer->b.mr = memcpy(map_blank(PAGE), b->mr, sizeof(*b->mr));
	connect_pair(&writer->a, &writer->b);
	CHECK_EQ(pthread_create(&writer->thread, NULL, write_until_refused, writer), 0);
	WAIT_UNTIL(writer->done);
}

SCENARIO(busy_region)
{
	static struct writer writers[WRITERS];

	connect_pair(a, b);
	fill(a->buffer, config.buffer_size, 1);
	for (int i = 0; i < WRITERS; i++)
		start_writer(&writers[i], a, b);

	step("an invalidation that is refused disturbs nobody");
	for (int i = 0; i < 200; i++) {
		connect_pair(a, b);
		perform(b, LOC_QP_OP_ERR, LOCAL_INV, .immediate = b->mr->rkey);
	}
	for (int i = 0; i < WRITERS; i++)
		CHECK_EQ(writers[i].status, IBV_WC_SUCCESS);

	step("deregistration gets its turn, and is final");
	CHECK_EQ(ibv_dereg_mr(b->mr), 0);
	memset(b->buffer, BLANK, config.buffer_size);
	for (int i = 0; i < WRITERS; i++) {
		CHECK_EQ(pthread_join(writers[i].thread, NULL), 0);
		CHECK_EQ(writers[i].status, IBV_WC_REM_ACCESS_ERR);
	}
	check_blank(b->buffer, config.buffer_size);
}
