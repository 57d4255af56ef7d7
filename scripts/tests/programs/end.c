// SPDX-License-Identifier: GPL-2.0
/* Devices, memory and connections. */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "scenario.h"

#define PORT 1
#define READS_IN_FLIGHT 16
#define PATTERNS 65521

struct config config = {
	.type = IBV_QPT_RC,
	.depth = 32,
	.sges = 1,
	.access = REMOTE_ACCESS,
	.buffer_size = 256 * KIB,
	.mtu = 1024,
	.psn = 0x123456,
	.timeout = 14,
	.retry_count = 7,
	.rnr_retry = 7,
	.rnr_timer = 14,
};

union ibv_gid parse_gid(const char *address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	CHECK(inet_pton(AF_INET, address, gid.raw + 12) || inet_pton(AF_INET6, address, gid.raw));
	return gid;
}

static int find_gid(struct end *end)
{
	struct ibv_gid_entry table[64];
	ssize_t count = ibv_query_gid_table(end->context, table, ARRAY_SIZE(table), 0);

	for (ssize_t i = 0; i < count; i++)
		if (!memcmp(&table[i].gid, &end->gid, sizeof(end->gid)))
			return table[i].gid_index;
	return -1;
}

void open_end(struct end *end, const char *device, const char *address)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	CHECK(list);
	while (*list && strcmp(ibv_get_device_name(*list), device))
		list++;
	if (!*list)
		fail("there is no device %s", device);
	CHECK(end->context = ibv_open_device(*list));
	CHECK(end->pd = ibv_alloc_pd(end->context));
	end->gid = parse_gid(address);
	/* The core fills the GID table from a worker. */
	WAIT_UNTIL((end->gid_index = find_gid(end)) >= 0);
}

uint64_t counter(struct end *end, const char *name)
{
	char path[512];
	uint64_t value;
	FILE *file;

	snprintf(path, sizeof(path), "%s/ports/%d/hw_counters/%s",
		 end->context->device->ibdev_path, PORT, name);
	CHECK(file = fopen(path, "r"));
	CHECK_EQ(fscanf(file, "%" SCNu64, &value), 1);
	fclose(file);
	return value;
}

void *map_blank(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	return memset(start, BLANK, size);
}

void use_memory(struct end *end, void *start, size_t size, unsigned int access)
{
	end->buffer = start;
	CHECK(end->mr = ibv_reg_mr(end->pd, start, size, access));
}

const uint8_t *pattern(unsigned int seed)
{
	static uint64_t noise[(MAX_PATTERN + PATTERNS) / 8 + 1];

	if (!noise[0]) {
		uint64_t state = 1;

		for (size_t i = 0; i < ARRAY_SIZE(noise); i++) {
			state = state * 6364136223846793005 + 1442695040888963407;
			noise[i] = state ^ (state >> 32);
		}
	}
	return (uint8_t *)noise + seed * 251UL % PATTERNS;
}

void fill(void *start, size_t size, unsigned int seed)
{
	CHECK(size <= MAX_PATTERN);
	memcpy(start, pattern(seed), size);
}

void check_filled(const void *start, size_t size, unsigned int seed)
{
	const uint8_t *actual = start, *expected = pattern(seed);
	size_t i = 0;

	if (!memcmp(actual, expected, size))
		return;
	while (i < size - 1 && actual[i] == expected[i])
		i++;
	fail("byte %zu of %zu is %#x, not %#x", i, size, actual[i], expected[i]);
}

void check_blank(const void *start, size_t size)
{
	const uint8_t *bytes = start;

	for (size_t i = 0; i < size; i++)
		if (bytes[i] != BLANK)
			fail("byte %zu of %zu that should be untouched is %#x", i, size, bytes[i]);
}

struct ibv_cq *create_cq(struct end *end, int entries)
{
	struct ibv_cq *cq = ibv_create_cq(end->context, entries, NULL, NULL, 0);

	CHECK(cq);
	return cq;
}

struct ibv_srq *new_srq(struct end *end, uint32_t entries, uint32_t sges)
{
	return ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { entries, sges } });
}

struct ibv_ah_attr path_to(struct end *end, union ibv_gid destination)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = destination, .sgid_index = end->gid_index, .hop_limit = 64 },
		.is_global = 1,
		.port_num = PORT,
	};
}

struct ibv_ah *create_ah(struct end *end, union ibv_gid destination)
{
	struct ibv_ah_attr path = path_to(end, destination);
	struct ibv_ah *ah = ibv_create_ah(end->pd, &path);

	CHECK(ah);
	return ah;
}

int try_initialise(struct end *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = config.access,
	};
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

	mask |= config.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	return ibv_modify_qp(end->qp, &attr, mask);
}

void create_qp(struct end *end)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = config.type,
		.send_cq = end->send_cq ?: create_cq(end, 4 * config.depth),
		.recv_cq = end->recv_cq ?: create_cq(end, 4 * config.depth),
		.srq = end->srq,
		.cap = { config.depth, config.depth, config.sges, config.sges, config.inline_size },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	if (config.type == IBV_QPT_RC)
		init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_WRITE;
	CHECK(end->qp = ibv_create_qp_ex(end->context, &init));
	end->send_cq = init.send_cq;
	end->recv_cq = init.recv_cq;
	end->cap = init.cap;
	if (!end->mr)
		use_memory(end, map_blank(config.buffer_size), config.buffer_size, FULL_ACCESS);
	initialise(end);
}

int try_ready_to_receive(struct end *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_256 + __builtin_ctz(config.mtu / 256),
		.dest_qp_num = end->peer->qp->qp_num,
		.rq_psn = config.psn,
		.ah_attr = path_to(end, end->peer->gid),
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = config.rnr_timer,
	};
	int mask = IBV_QP_STATE;

	if (config.type == IBV_QPT_UD)
		end->ah = create_ah(end, end->peer->gid);
	else
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (config.type == IBV_QPT_RC)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	return ibv_modify_qp(end->qp, &attr, mask);
}

int try_ready_to_send(struct end *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = config.psn,
		.timeout = config.timeout,
		.retry_cnt = config.retry_count,
		.rnr_retry = config.rnr_retry,
		.max_rd_atomic = READS_IN_FLIGHT,
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (config.type == IBV_QPT_RC)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	return ibv_modify_qp(end->qp, &attr, mask);
}

void join(struct end *a, struct end *b)
{
	ready_to_receive(a);
	ready_to_receive(b);
	ready_to_send(a);
	ready_to_send(b);
}

void connect_pair(struct end *a, struct end *b)
{
	create_qp(a);
	create_qp(b);
	join(a, b);
}

void disconnect(struct end *end)
{
	CHECK(!end->qp || !ibv_destroy_qp(end->qp));
	CHECK_EQ(ibv_destroy_cq(end->send_cq), 0);
	CHECK_EQ(ibv_destroy_cq(end->recv_cq), 0);
	CHECK_EQ(ibv_dereg_mr(end->mr), 0);
	end->send_cq = end->recv_cq = NULL;
}

void set_state(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), 0);
}

enum ibv_qp_state qp_state(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}
