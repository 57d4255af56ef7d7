// SPDX-License-Identifier: GPL-2.0
/* What it costs to set things up: QPs, regions, ODP pages and connections. */

#include <rdma/rdma_cma.h>

#include "meter.h"

#define ODP_SIZE (16 * MIB)

/* Connected RC QPs with 32 entries a queue, half at each end. */
SCENARIO(idle_qps)
{
	const int pairs = number("qps", 1000) / 2;
	double creating = 0, before;

	connect_pair(a, b);
	before = kernel_memory();
	for (int i = 0; i < pairs; i++) {
		double start = now();

		create_qp(a);
		create_qp(b);
		creating += now() - start;
		join(a, b);
	}
	report("memory", (kernel_memory() - before) / KIB / (2 * pairs));
	report("time", creating * 1e6 / (2 * pairs));
	report("payload", 0);
}

/* Registers the same small pages again and again, until the regions add up to a GiB. */
SCENARIO(large_regions)
{
	const size_t size = 64 * MIB;
	void *memory = memset(map_untouched(size), BLANK, size);
	double before = kernel_memory(), start = now();

	(void)b;
	for (size_t total = 0; total < GIB; total += size)
		use_memory(a, memory, size, FULL_ACCESS);
	report("time", (now() - start) * 1e3);
	report("memory", (kernel_memory() - before) / KIB);
	report("payload", 0);
}

SCENARIO(small_regions)
{
	const int count = number("regions", 2000);
	void *memory = map_blank(PAGE);
	double start = now();

	(void)b;
	for (int i = 0; i < count; i++)
		use_memory(a, memory, PAGE, FULL_ACCESS);
	report("time", (now() - start) * 1e6 / count);
	report("payload", 0);
}

/* WRITEs to pages that the responder has to fault in. */
SCENARIO(first_touch)
{
	const size_t size = 64 * KIB, count = ODP_SIZE / size;
	size_t posted = 0;
	double start;

	use_memory(b, map_untouched(ODP_SIZE), ODP_SIZE, ON_DEMAND);
	connect_pair(a, b);
	start = now();
	for (size_t done = 0; done < count; done++) {
		for (; posted < count && posted < done + config.depth; posted++)
			post(a, RDMA_WRITE, .id = posted, .remote = posted * size, .length = size);
		expect(a->send_cq, done, IBV_WC_SUCCESS);
	}
	report_transfer(ODP_SIZE, now() - start);
}

SCENARIO(prefetch)
{
	struct ibv_sge all;
	double start;

	(void)b;
	use_memory(a, map_untouched(4 * ODP_SIZE), 4 * ODP_SIZE, ON_DEMAND);
	all = sge_at(a, 0, a->mr->length);
	start = now();
	CHECK_EQ(ibv_cmd_advise_mr(a->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
				   IBV_ADVISE_MR_FLAG_FLUSH, &all, 1), 0);
	report("bandwidth", all.length / MIB / (now() - start));
	report("payload", 0);
}

static struct rdma_cm_id *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK_EQ(rdma_get_cm_event(channel, &event), 0);
	if (event->event != type)
		fail("expected %s, got %s", rdma_event_str(type), rdma_event_str(event->event));
	id = event->id;
	CHECK_EQ(rdma_ack_cm_event(event), 0);
	return id;
}

static struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 32, 32, 1, 1, 0 } };

	CHECK_EQ(rdma_create_qp(id, NULL, &init), 0);
	return id;
}

static void connect_one(struct rdma_event_channel *client, struct rdma_event_channel *server)
{
	struct sockaddr_in address = server_address();
	struct rdma_cm_id *id;

	CHECK_EQ(rdma_create_id(client, &id, NULL, RDMA_PS_TCP), 0);
	CHECK_EQ(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, PATIENCE * 1000), 0);
	await(client, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_EQ(rdma_resolve_route(id, PATIENCE * 1000), 0);
	await(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK_EQ(rdma_connect(with_qp(id), NULL), 0);
	CHECK_EQ(rdma_accept(with_qp(await(server, RDMA_CM_EVENT_CONNECT_REQUEST)), NULL), 0);
	await(client, RDMA_CM_EVENT_ESTABLISHED);
	await(server, RDMA_CM_EVENT_ESTABLISHED);
}

/* One connection after another, from resolving the address until both ends are established. */
MEASURE(connections)
{
	struct rdma_event_channel *client = rdma_create_event_channel();
	struct rdma_event_channel *server = rdma_create_event_channel();
	struct sockaddr_in address = server_address();
	struct rdma_cm_id *listener;
	const int count = 200;
	double start;

	CHECK(client && server);
	enter_namespace("b_namespace");
	CHECK_EQ(rdma_create_id(server, &listener, NULL, RDMA_PS_TCP), 0);
	CHECK_EQ(rdma_bind_addr(listener, (struct sockaddr *)&address), 0);
	CHECK_EQ(rdma_listen(listener, 1), 0);

	enter_namespace("a_namespace");
	/* The first one also opens the devices. */
	connect_one(client, server);
	start = now();
	for (int i = 0; i < count; i++)
		connect_one(client, server);
	report("time", (now() - start) * 1e6 / count);
	/* A request, a reply and a confirmation, of 256 bytes each. */
	report("payload", count * 3 * 256);
}
