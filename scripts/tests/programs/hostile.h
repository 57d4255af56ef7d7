/* SPDX-License-Identifier: GPL-2.0 */
/* What the scenarios with a hostile peer or a misbehaving process share. */
#ifndef HOSTILE_H
#define HOSTILE_H

#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>

#include "scenario.h"

#define BELOW(limit) ((uint32_t)random() % (limit))
#define ONE_IN(odds) (!BELOW(odds))
#define PICK(...) ({						\
	const uint64_t choices_[] = { __VA_ARGS__ };		\
	choices_[BELOW(ARRAY_SIZE(choices_))];			\
})

/* arena.c: memory of which little is granted, and a connection that must not suffer */

#define SECRET 0x5e
#define PUBLIC 0x11
#define SLICE_SIZE 3001

/* Each slice starts and ends off a word, crosses a page, and has secrets on both sides. */
enum slice {
	/* These hold PUBLIC, and the peer may read them. */
	READABLE,
	READABLE_WINDOW,
	READABLE_ON_DEMAND,
	/* The peer may write to these, but not read them. */
	WRITABLE,
	WRITABLE_WINDOW,
	WRITABLE_ON_DEMAND,
	/* The rest are secret. Their keys have every right, but not for us. */
	OF_OTHER_PD,
	OF_OTHER_QP,
	DEREGISTERED,
	SLICES
};

struct arena {
	uint8_t *start;
	uint32_t keys[SLICES];
	/* All of it, with local rights alone. */
	struct ibv_mr *whole;
};

/* Binds the windows through `binder`, which is connected. */
void create_arena(struct arena *arena, struct end *binder);
uint8_t *slice_start(const struct arena *arena, enum slice slice);
/* Whether anything has been stored in a writable slice. */
bool was_written(const struct arena *arena, enum slice slice);
/* No byte outside the writable slices has changed, and no secret word lies in them. */
void check_arena(const struct arena *arena);

/* Gives copies of both ends a connection of their own. */
void connect_bystanders(struct end pair[2], const struct end *a, const struct end *b);
void check_bystanders(struct end pair[2]);
void discard_events(struct end *end);

/* forgery.c: packets of our own making, and a watch on the answers */

#define ROCE_PORT 4791
#define BTH_SIZE 12
#define MAX_BATCH 32

/* From the BTH up to the ICRC. */
struct packet {
	size_t length;
	uint8_t bytes[600];
};

struct forger {
	int sender, watch;
	bool is_ipv6;
	struct sockaddr_in6 from, to;
};

/* Sends as `a` does to `b`, from the network namespace in the option `namespace`. */
void open_forger(struct forger *forger, const struct end *a, const struct end *b);
/* Adds the ICRCs. Several packets leave as one batch, so only the last may be shorter. */
void forge(struct forger *forger, const struct packet *packets, size_t count);
/* Checks that all data sent to us, but for `spared_qpn`, is PUBLIC. Returns how many bytes. */
size_t check_answers(struct forger *forger, uint32_t spared_qpn);

/* rings.c: the queues that the provider shares with the driver */

#define MAX_RINGS 64

struct ring {
	struct rxe_queue_buf *header;
	size_t size, slot_size;
	uint32_t slots;
	off_t offset;
};

/* Lists this process's mappings of rings, whose headers must be intact. Returns their number. */
size_t list_rings(struct ring *rings, size_t most);
/* Searches them for the send request with this ID. */
struct rxe_send_wqe *find_wqe(uint64_t id);
/* Opens both devices again, as a user with no privilege. */
void become_nobody(struct end *a, struct end *b);

#endif
