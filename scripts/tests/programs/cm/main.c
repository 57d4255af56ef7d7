// SPDX-License-Identifier: GPL-2.0

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cm.h"

struct end a, b;
static struct rdma_event_channel *channel;

long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* An ID belongs to the namespace in which it is created. */
struct rdma_cm_id *new_id(const struct end *at)
{
	struct rdma_cm_id *id;

	CHECK(!setns(at->namespace, CLONE_NEWNET));
	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

void listen_at(const struct end *at)
{
	struct sockaddr_in address = at->address;
	struct rdma_cm_id *id = new_id(at);

	address.sin_port = htons(PORT);
	CHECK(!rdma_bind_addr(id, (void *)&address));
	CHECK(!rdma_listen(id, 1024));
}

struct rdma_cm_id *resolved(const struct end *from, const struct end *to, int port)
{
	struct sockaddr_in address = to->address;
	struct rdma_cm_id *id = new_id(from);

	address.sin_port = htons(port);
	/* The core misses a neighbour that answers at once, and looks again only at the timeout. */
	CHECK(!rdma_resolve_addr(id, (void *)&from->address, (void *)&address, 5000));
	expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(id, PATIENCE));
	expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

struct rdma_conn_param parameters(void)
{
	static uint32_t qpn = 0x100000;

	return (struct rdma_conn_param){ .qp_num = qpn++ };
}

static struct rdma_cm_event *event_within(long milliseconds)
{
	struct pollfd readable = { channel->fd, POLLIN, 0 };
	static struct rdma_cm_event copy;
	static char private_data[256];
	struct rdma_cm_event *event;

	if (milliseconds < 0 || !poll(&readable, 1, milliseconds))
		return NULL;
	CHECK(!rdma_get_cm_event(channel, &event));
	copy = *event;
	if (event->param.conn.private_data)
		memcpy(private_data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	copy.param.conn.private_data = private_data;
	rdma_ack_cm_event(event);
	return &copy;
}

struct rdma_cm_event *waiting_event(void)
{
	return event_within(0);
}

struct rdma_cm_event *event_by(long deadline)
{
	return event_within(deadline - now());
}

struct rdma_cm_event *expect(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = event_by(now() + PATIENCE);

	if (!event || event->event != type)
		errx(1, "expected %s, got %s with status %d", rdma_event_str(type),
		     event ? rdma_event_str(event->event) : "nothing", event ? event->status : 0);
	return event;
}

struct rdma_cm_id *half_open(struct rdma_cm_id *client)
{
	struct rdma_conn_param request = parameters(), reply = parameters();
	struct rdma_cm_id *server;

	CHECK(!rdma_connect(client, &request));
	server = expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	CHECK(!rdma_accept(server, &reply));
	CHECK(expect(RDMA_CM_EVENT_CONNECT_RESPONSE)->id == client);
	return server;
}

struct rdma_cm_id *establish(struct rdma_cm_id *client)
{
	struct rdma_cm_id *server = half_open(client);

	CHECK(!rdma_establish(client));
	CHECK(expect(RDMA_CM_EVENT_ESTABLISHED)->id == server);
	return server;
}

static struct end open_end(const char *namespace, const char *address)
{
	struct end end = { open(namespace, O_RDONLY), { .sin_family = AF_INET } };

	CHECK(end.namespace >= 0);
	CHECK(inet_pton(AF_INET, address, &end.address.sin_addr) == 1);
	return end;
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} scenarios[] = {
		{ "storm", storm }, { "withheld", withheld },	{ "park", park },   { "once", once },
		{ "slow", slow },   { "lifecycle", lifecycle }, { "forge", forge },
		{ "churn", churn }, { "fail_each", fail_each }, { "mutate", mutate },
	};

	if (count < 6)
		errx(2, "usage: cm-scenario NAME NAMESPACE ADDRESS NAMESPACE ADDRESS [ARGUMENT]...");
	setlinebuf(stdout);
	a = open_end(words[2], words[3]);
	b = open_end(words[4], words[5]);
	CHECK(channel = rdma_create_event_channel());
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (!strcmp(scenarios[i].name, words[1])) {
			listen_at(&b);
			scenarios[i].run(words + 6);
			return 0;
		}
	}
	errx(2, "no scenario is named %s", words[1]);
}
