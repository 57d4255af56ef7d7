// SPDX-License-Identifier: GPL-2.0
/* Transfers that use no verbs: TCP, SDP, rsockets, UDP and memcpy(). */

#include <netinet/udp.h>
#include <pthread.h>
#include <rdma/rsocket.h>
#include <sys/param.h>
#include <zlib.h>

#include "meter.h"

#define AF_SDP 27

#define CHUNK (64 * KIB)
/* The most that UDP takes in one call. */
#define BATCH 65000

/* Calls a function of the sockets interface, or its twin. */
#define CALL(name, ...) (over_rdma ? r##name(__VA_ARGS__) : name(__VA_ARGS__))

static bool over_rdma;
static int family = AF_INET, type = SOCK_STREAM;
/* The length of a datagram, with the CRC at its end. */
static int datagram;

static void set_option(int fd, int level, int name, int value)
{
	CHECK_EQ(setsockopt(fd, level, name, &value, sizeof(value)), 0);
}

/* The option `buffer` gives rsockets as much room as SDP has. */
static int socket_in(const char *namespace)
{
	int fd, buffer = number("buffer", 0);

	enter_namespace(namespace);
	CHECK((fd = CALL(socket, family, type, 0)) >= 0);
	if (buffer) {
		CHECK_EQ(CALL(setsockopt, fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof(buffer)), 0);
		CHECK_EQ(CALL(setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer)), 0);
	}
	return fd;
}

static int bound_socket(void)
{
	struct sockaddr_in address = server_address();
	int fd = socket_in("b_namespace");

	if (!over_rdma)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	CHECK_EQ(CALL(bind, fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

static void seal(uint8_t *start)
{
	uint32_t crc = fast_crc32(start, datagram - sizeof(crc));

	memcpy(start + datagram - sizeof(crc), &crc, sizeof(crc));
}

static bool is_sealed(const uint8_t *start)
{
	uint32_t crc = fast_crc32(start, datagram - sizeof(crc));

	return !memcmp(start + datagram - sizeof(crc), &crc, sizeof(crc));
}

/* Sends until the process ends. With the option `echo`, it waits for each call's bytes to return. */
static void *sender(void *)
{
	struct sockaddr_in address = server_address();
	size_t length = datagram ? BATCH - BATCH % datagram : (int)number("write", CHUNK);
	uint8_t *buffer = map_blank(length);
	int fd = socket_in("a_namespace");
	bool echo = number("echo", 0);

	CHECK_EQ(CALL(connect, fd, (struct sockaddr *)&address, sizeof(address)), 0);
	if (datagram)
		set_option(fd, SOL_UDP, UDP_SEGMENT, datagram);
	for (;;) {
		for (size_t at = 0; datagram && at < length; at += datagram)
			seal(buffer + at);
		CHECK(CALL(send, fd, buffer, length, 0) > 0);
		if (echo)
			CHECK_EQ(CALL(recv, fd, buffer, length, MSG_WAITALL), length);
	}
	return NULL;
}

static void start_sender(void)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, sender, NULL), 0);
}

/* Counts what arrives after the first bytes. */
static void receive(int fd)
{
	size_t room = MAX(CHUNK, number("write", 0));
	uint8_t *buffer = map_blank(room);
	double seconds = duration(), bytes = 0, start, cpu;

	CHECK(CALL(recv, fd, buffer, room, 0) > 0);
	cpu = cpu_time();
	for (start = now(); now() - start < seconds;) {
		ssize_t length = CALL(recv, fd, buffer, room, 0);

		CHECK(length > 0);
		for (ssize_t at = 0; datagram && at < length; at += datagram)
			CHECK(is_sealed(buffer + at));
		bytes += length;
	}
	report_transfer(bytes, now() - start);
	report("cpu", (cpu_time() - cpu) * GIB / bytes);
}

/* Returns what arrives, and reports half a round trip. */
static void echo(int fd)
{
	size_t length = number("write", 0);
	uint8_t *buffer = map_blank(length);
	double seconds = duration(), trips = 0, start;

	for (start = now(); now() - start < seconds; trips++) {
		CHECK_EQ(CALL(recv, fd, buffer, length, MSG_WAITALL), length);
		CHECK_EQ(CALL(send, fd, buffer, length, 0), length);
	}
	report("time", (now() - start) * 1e6 / trips / 2);
	report("payload", trips * length);
}

static void byte_stream(void)
{
	int listener = bound_socket(), fd;

	CHECK_EQ(CALL(listen, listener, 1), 0);
	start_sender();
	CHECK((fd = CALL(accept, listener, NULL, NULL)) >= 0);
	if (number("echo", 0))
		echo(fd);
	else
		receive(fd);
}

MEASURE(tcp)
{
	byte_stream();
}

MEASURE(sdp)
{
	family = AF_SDP;
	byte_stream();
}

MEASURE(rsockets)
{
	over_rdma = true;
	byte_stream();
}

/* Batches that are sent and received whole, with a CRC made and checked for each datagram. */
MEASURE(udp)
{
	int fd;

	type = SOCK_DGRAM;
	datagram = number("size", 0);
	CHECK(datagram > 100 && datagram <= BATCH);
	CHECK_EQ(fast_crc32(pattern(1), datagram), crc32(0, pattern(1), datagram));

	fd = bound_socket();
	set_option(fd, SOL_UDP, UDP_GRO, 1);
	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, 4 * MIB);
	start_sender();
	receive(fd);
}

MEASURE(memcpy)
{
	uint8_t *from = map_blank(CHUNK), *to = map_blank(CHUNK);
	double seconds = duration(), bytes = 0, start;

	for (start = now(); now() - start < seconds; bytes += CHUNK) {
		memcpy(to, from, CHUNK);
		/* Keeps the compiler from dropping a copy that nothing reads. */
		asm volatile("" : : "r"(to) : "memory");
	}
	report("bandwidth", bytes / MIB / (now() - start));
	report("payload", 0);
}
