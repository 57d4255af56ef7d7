// SPDX-License-Identifier: GPL-2.0
/* Keeps QPs full for a while, and counts what they finish. One thread serves both ends. */

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "flow.h"

struct stream {
	struct plan plan;
	struct ibv_cq *cqs[2];
	struct flow *flows;
	unsigned int count;
	unsigned long in_flight, finished;
	/* Whether an empty CQ should give way to the driver's threads. */
	bool one_cpu;
};

/* A SEND also waits for its receive, so that the next one always finds a buffer. */
static unsigned long finished(const struct flow *flow)
{
	if (flow->plan->opcode == IBV_WR_SEND)
		return MIN(flow->completed, flow->received);
	return flow->completed;
}

static void complete(struct stream *stream, const struct ibv_wc *completion, bool refill)
{
	struct flow *flow = (struct flow *)completion->wr_id;
	unsigned long before = finished(flow);

	if (completion->status != IBV_WC_SUCCESS)
		fail("a request ended with \"%s\"", ibv_wc_status_str(completion->status));
	if (completion->opcode & IBV_WC_RECV) {
		flow->received++;
		post_next_receive(flow);
	} else {
		flow->completed++;
	}

	if (finished(flow) == before)
		return;
	stream->finished++;
	if (refill)
		post_next(flow);
	else
		stream->in_flight--;
}

static void await_event(struct stream *stream)
{
	struct pollfd channels[2];

	for (int i = 0; i < 2; i++)
		channels[i] = (struct pollfd){ stream->cqs[i]->channel->fd, POLLIN, 0 };
	CHECK(poll(channels, 2, PATIENCE * 1000) > 0);
	for (int i = 0; i < 2; i++) {
		struct ibv_cq *cq;
		void *context;

		if (!channels[i].revents)
			continue;
		CHECK_EQ(ibv_get_cq_event(stream->cqs[i]->channel, &cq, &context), 0);
		ibv_ack_cq_events(cq, 1);
		CHECK_EQ(ibv_req_notify_cq(cq, 0), 0);
	}
}

static void serve(struct stream *stream, bool refill)
{
	struct ibv_wc completions[16];
	bool idle = true;

	for (int i = 0; i < 2; i++) {
		int count = ibv_poll_cq(stream->cqs[i], ARRAY_SIZE(completions), completions);

		CHECK(count >= 0);
		for (int j = 0; j < count; j++)
			complete(stream, &completions[j], refill);
		idle &= !count;
	}
	if (idle && stream->plan.events)
		await_event(stream);
	else if (idle && stream->one_cpu)
		sched_yield();
}

/* Posts for `seconds`, and until `least` requests have finished. The queues stay full. */
static void run(struct stream *stream, double seconds, unsigned long least)
{
	double end = now() + seconds;

	for (unsigned int i = 0; i < stream->plan.depth; i++)
		for (unsigned int j = 0; j < stream->count; j++, stream->in_flight++)
			post_next(&stream->flows[j]);
	while (now() < end || stream->finished < least)
		serve(stream, true);
}

static void drain(struct stream *stream)
{
	for (double limit = now() + PATIENCE; stream->in_flight; serve(stream, false))
		if (now() > limit)
			fail("%lu requests never finished", stream->in_flight);
}

/* What the least served flow has finished, in percent of the mean. */
static double least_share(const struct stream *stream)
{
	unsigned long least = ULONG_MAX;

	for (unsigned int i = 0; i < stream->count; i++)
		least = MIN(least, finished(&stream->flows[i]));
	return least ? 100.0 * least * stream->count / stream->finished : 0;
}

SCENARIO(stream)
{
	unsigned int qps = number("qps", 1), directions = number("both", 0) ? 2 : 1;
	struct stream stream = {
		.plan = read_plan(),
		.flows = calloc(qps * directions, sizeof(struct flow)),
		.one_cpu = sysconf(_SC_NPROCESSORS_ONLN) == 1,
	};
	struct end *ends = calloc(2 * qps, sizeof(*ends));
	double start, seconds, cpu, bytes;

	CHECK(stream.flows && ends);
	equip(a, &stream.plan, qps);
	equip(b, &stream.plan, qps);
	stream.cqs[0] = a->send_cq;
	stream.cqs[1] = b->send_cq;
	for (struct end *pair = ends; pair < ends + 2 * qps; pair += 2) {
		open_pair(pair, a, b);
		for (unsigned int i = 0; i < directions; i++)
			open_flow(&stream.flows[stream.count++], &stream.plan, &pair[i]);
	}

	cpu = cpu_time();
	start = now();
	run(&stream, duration(), number("each", 0) * stream.count);
	report("least_share", least_share(&stream));
	drain(&stream);
	seconds = now() - start;
	cpu = cpu_time() - cpu;

	bytes = (double)stream.finished * stream.plan.size;
	report("rate", stream.finished / 1e3 / seconds);
	report("cpu", cpu * GIB / bytes);
	if (stream.plan.opcode == IBV_WR_BIND_MW || stream.plan.opcode == IBV_WR_FLUSH)
		bytes = 0;
	report_transfer(bytes, seconds);
}
