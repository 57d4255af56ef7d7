// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: sdp-stream CLIENT-NAMESPACE SERVER-NAMESPACE SERVER-ADDRESS MIB SEED
 *
 * Moves so much each way at once, in calls of every size that signals keep interrupting, and
 * compares every byte. Prints how many sends were cut short, and what went without a copy.
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define AF_SDP 27
#define SOL_SDP 257
#define SDP_ZCOPY_BYTES 1

#define LONGEST_BITS 22
#define LONGEST (1 << LONGEST_BITS)
/* A stream repeats with this period, which is prime and longer than any call. */
#define PERIOD 5000011

#define MUST(call) ({ long result = (call); if (result < 0) err(1, #call); result; })

struct task {
	pthread_t thread;
	int fd;
	unsigned int seed;
	/* Where in the pattern the stream starts. */
	size_t phase;
};

static char pattern[PERIOD + LONGEST];
static size_t total;
static atomic_int finished, cut_short;

/* As many lengths have one number of digits as another. */
static size_t any_length(struct task *task)
{
	return 1 + rand_r(&task->seed) % (2 << rand_r(&task->seed) % LONGEST_BITS);
}

static const char *expected(const struct task *task, size_t position)
{
	return pattern + (task->phase + position) % PERIOD;
}

static unsigned long long in_place(int fd)
{
	unsigned long long counts[2];
	socklen_t size = sizeof(counts);

	MUST(getsockopt(fd, SOL_SDP, SDP_ZCOPY_BYTES, counts, &size));
	return counts[0] + counts[1];
}

static void *sender(void *argument)
{
	struct task *task = argument;
	char *buffer = malloc(2 * LONGEST);

	/* A receiver that is also sending declines most adverts, so one direction starts alone. */
	while (!task->phase && !finished && !in_place(task->fd))
		usleep(1000);
	for (size_t done = 0; done < total;) {
		size_t wanted = any_length(task), length = MIN(wanted, total - done);
		char *start = memcpy(buffer + any_length(task), expected(task, done), length);
		ssize_t sent = send(task->fd, start, length, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			err(1, "send");
		cut_short += sent != (ssize_t)length;
		done += MAX(sent, 0);
		/* Whatever the peer reads from now on is wrong. */
		memset(start, 0, length);
	}
	MUST(shutdown(task->fd, SHUT_WR));
	finished++;
	return NULL;
}

static void *receiver(void *argument)
{
	static const int styles[8] = { MSG_PEEK, MSG_DONTWAIT, MSG_WAITALL, MSG_WAITALL };
	struct task *task = argument;
	char *buffer = malloc(2 * LONGEST);
	size_t done = 0;

	for (ssize_t length = 1; length;) {
		int flags = styles[rand_r(&task->seed) % 8];
		char *start = buffer + any_length(task);

		length = recv(task->fd, start, rand_r(&task->seed) % 2 ? LONGEST : any_length(task), flags);
		if (length < 0 && errno != EINTR && errno != EAGAIN)
			err(1, "recv");
		if (length > 0 && memcmp(start, expected(task, done), length))
			errx(1, "the %zd bytes from %zu on are wrong", length, done);
		if (length > 0 && flags != MSG_PEEK)
			done += length;
	}
	if (done != total)
		errx(1, "%zu bytes of %zu have arrived", done, total);
	finished++;
	return NULL;
}

static int socket_in(const char *namespace)
{
	MUST(setns(MUST(open(namespace, O_RDONLY)), CLONE_NEWNET));
	return MUST(socket(AF_SDP, SOCK_STREAM, 0));
}

static void interrupt(int)
{
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t size = sizeof(address);
	struct task tasks[4];
	int listener, fds[2];

	if (argc != 6 || !inet_aton(argv[3], &address.sin_addr))
		errx(2, "bad arguments");
	total = strtoul(argv[4], NULL, 0) << 20;
	srandom(atoi(argv[5]));
	for (size_t i = 0; i < PERIOD; i++)
		pattern[i] = i < 65521 ? random() : pattern[i - 65521] + (char)(i >> 8);
	memcpy(pattern + PERIOD, pattern, LONGEST);

	listener = socket_in(argv[2]);
	MUST(bind(listener, (struct sockaddr *)&address, size));
	MUST(listen(listener, 1));
	MUST(getsockname(listener, (struct sockaddr *)&address, &size));
	fds[0] = socket_in(argv[1]);
	MUST(connect(fds[0], (struct sockaddr *)&address, size));
	fds[1] = MUST(accept(listener, NULL, NULL));
	puts("connected");
	fflush(stdout);

	MUST(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	for (int i = 0; i < 4; i++) {
		int end = i % 2, sends = i / 2;

		tasks[i] = (struct task){ .fd = fds[end], .seed = random(), .phase = (end ^ sends) * 999 };
		if (pthread_create(&tasks[i].thread, NULL, sends ? sender : receiver, &tasks[i]))
			errx(1, "no thread");
	}
	while (finished < 4) {
		usleep(random() % 8000);
		pthread_kill(tasks[random() % 4].thread, SIGUSR1);
	}

	printf("cut short %d, in place %llu\n", cut_short, in_place(fds[0]));
	return 0;
}
