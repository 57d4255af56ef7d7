/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Scenarios on libibverbs, in which one process drives both ends.
 *
 *	scenario NAME a=DEVICE a_address=IP b=DEVICE b_address=IP [KEY=VALUE...]
 *
 * A scenario passes by returning. It frees nothing, so every run also has the
 * driver clean up after a process that exits with live objects.
 */
#ifndef SCENARIO_H
#define SCENARIO_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB 1024UL
#define MIB (1024 * KIB)
#define PAGE (4 * KIB)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define QKEY 0x1badcafe
#define GRH_SIZE sizeof(struct ibv_grh)
#define BAD_KEY 0x7fff00aa
/* What a buffer holds until something is written to it. */
#define BLANK 0xee

#define REMOTE_ACCESS \
	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS)
#define ON_DEMAND (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_ON_DEMAND)

/* One end of a conversation. A scenario is given everything above `send_cq`. */
struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	union ibv_gid gid;
	int gid_index;
	struct end *peer;

	/* create_qp() makes the CQs and the region unless they are there already. */
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_ah *ah;
};

/* How the next QP is made. A scenario changes what it cares about. */
extern struct config {
	enum ibv_qp_type type;
	unsigned int depth, sges, inline_size, access;
	size_t buffer_size;
	/* These three are also options. */
	unsigned int mtu, psn, timeout;
	unsigned int retry_count, rnr_retry, rnr_timer;
} config;

/* main.c: registration, options and failure */

typedef void scenario_fn(struct end *a, struct end *b);
void register_scenario(const char *name, scenario_fn *run);

#define SCENARIO(name)							\
	static scenario_fn scenario_##name;				\
	__attribute__((constructor)) static void register_##name(void)	\
	{								\
		register_scenario(#name, scenario_##name);		\
	}								\
	static void scenario_##name(struct end *a, struct end *b)

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
/* Names the step that a later failure is reported under. */
__attribute__((format(printf, 1, 2))) void step(const char *format, ...);

#define CHECK(condition)						\
	do {								\
		if (!(condition))					\
			fail("%s:%d: not true: %s (errno: %m)",		\
			     __FILE__, __LINE__, #condition);		\
	} while (0)

#define CHECK_EQ(actual, expected)					\
	do {								\
		long long got_ = (actual), want_ = (expected);		\
		if (got_ != want_)					\
			fail("%s:%d: %s is %lld, not %lld",		\
			     __FILE__, __LINE__, #actual, got_, want_);	\
	} while (0)

/* The seconds after which something that must happen counts as never happening. */
#define PATIENCE (20 * atoi(getenv("RXE_PATIENCE") ?: "1"))

#define WAIT_UNTIL(condition)						\
	for (double limit_ = now() + PATIENCE; !(condition); usleep(100)) \
		if (now() > limit_)					\
			fail("%s:%d: never true: %s", __FILE__, __LINE__, #condition)

const char *option(const char *key);
unsigned long number(const char *key, unsigned long fallback);
/* Runs the shell command that the option `key` holds. */
void hook(const char *key);
double now(void);
/* The number after `key`, which starts a line of the file. */
long figure(const char *path, const char *key);

/* end.c: devices, memory and connections */

union ibv_gid parse_gid(const char *address);
void open_end(struct end *end, const char *device, const char *address);
uint64_t counter(struct end *end, const char *name);

void *map_blank(size_t size);
void use_memory(struct end *end, void *start, size_t size, unsigned int access);
/* Bytes that differ with `seed`, up to MAX_PATTERN of them. */
#define MAX_PATTERN (2 * MIB)
const uint8_t *pattern(unsigned int seed);
void fill(void *start, size_t size, unsigned int seed);
void check_filled(const void *start, size_t size, unsigned int seed);
void check_blank(const void *start, size_t size);

struct ibv_cq *create_cq(struct end *end, int entries);
/* Returns NULL if that fails. */
struct ibv_srq *new_srq(struct end *end, uint32_t entries, uint32_t sges);
struct ibv_ah_attr path_to(struct end *end, union ibv_gid destination);
struct ibv_ah *create_ah(struct end *end, union ibv_gid destination);
/* Leaves the new QP in INIT. */
void create_qp(struct end *end);
/* These three return 0 or an error number. */
int try_initialise(struct end *end);
int try_ready_to_receive(struct end *end);
int try_ready_to_send(struct end *end);
#define initialise(end) CHECK_EQ(try_initialise(end), 0)
#define ready_to_receive(end) CHECK_EQ(try_ready_to_receive(end), 0)
#define ready_to_send(end) CHECK_EQ(try_ready_to_send(end), 0)
/* Takes both QPs from INIT to RTS. */
void join(struct end *a, struct end *b);
/* Creates and joins two QPs. Call it again for a fresh pair. */
void connect_pair(struct end *a, struct end *b);
/* Destroys the QP, if there is one, the CQs and the region. */
void disconnect(struct end *end);
void set_state(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state qp_state(struct end *end);

/* work.c: requests, completions and events */

/* A send request. Fields left at zero take the two ends' own buffers and keys. */
struct request {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	/* Offsets into this end's buffer and the peer's. */
	size_t local, remote;
	uint32_t length, lkey, rkey;
	struct ibv_sge *sges;
	int sge_count;
	unsigned int flags;
	bool unsignalled;
	/* Immediate data, or the key to invalidate. */
	uint32_t immediate;
	/* What an atomic adds, swaps in or writes. */
	uint64_t operand, compare;
};

/* Returns 0 or an error number. */
int try_request(struct end *end, struct request request);
void post_request(struct end *end, struct request request);
#define post(end, operation, ...) \
	post_request(end, (struct request){ .opcode = IBV_WR_##operation, __VA_ARGS__ })
/* Posts a request with ID 0 and waits until it completes with `status`. */
#define perform(end, status, ...) \
	(post(end, __VA_ARGS__), expect((end)->send_cq, 0, IBV_WC_##status))

struct ibv_sge sge_at(struct end *end, size_t offset, uint32_t length);
void post_receive(struct end *end, uint64_t id, size_t offset, uint32_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
struct ibv_wc expect(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void expect_no_completion(struct ibv_cq *cq);
/* Waits for the next event, which must be `type` and concern `object`. */
void expect_event(struct end *end, enum ibv_event_type type, void *object);
void expect_no_event(struct end *end);
/* Whether `fd` becomes readable, within PATIENCE if `expected`, else within a moment. */
bool becomes_readable(int fd, bool expected);

/* rereg.c: returns 0 or an error number. A change of range names the range that is in `mr`. */
int try_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, unsigned int access);

/* windows.c: binds a window of either type, and leaves its new key in it. */
void bind_window(struct end *end, struct ibv_mw *window, struct ibv_mw_bind_info info);

/* The rxe provider has no ibv_advise_mr(). This is what other providers call for it. */
int ibv_cmd_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		      struct ibv_sge *sges, uint32_t count);

#endif
