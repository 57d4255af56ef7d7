/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Scenarios for the connection manager. One process drives both ends through
 * librdmacm, with made-up queue pair numbers, so that it decides when each
 * message is sent.
 */

#ifndef CM_H
#define CM_H

#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdlib.h>

#define CHECK(condition) \
	((condition) ? (void)0 : err(1, "%s:%d: %s", __FILE__, __LINE__, #condition))

struct end {
	int namespace;
	struct sockaddr_in address;
};

/* The client and the server. */
extern struct end a, b;

/* The port on which listen_at() listens. */
#define PORT 7500

/* The milliseconds after which something that must happen counts as never happening. */
#define PATIENCE (20000 * atoi(getenv("RXE_PATIENCE") ?: "1"))

/* Milliseconds, from some time before the program started. */
long now(void);

struct rdma_cm_id *new_id(const struct end *at);
void listen_at(const struct end *at);
/* Returns an ID that is ready to connect. */
struct rdma_cm_id *resolved(const struct end *from, const struct end *to, int port);
/* Returns parameters with a queue pair number that has not been used. */
struct rdma_conn_param parameters(void);

/* These return an event that lasts until the next call. */
struct rdma_cm_event *waiting_event(void);
struct rdma_cm_event *event_by(long deadline);
struct rdma_cm_event *expect(enum rdma_cm_event_type type);

/* Takes a connection as far as the REP. Returns the server's ID. */
struct rdma_cm_id *half_open(struct rdma_cm_id *client);
struct rdma_cm_id *establish(struct rdma_cm_id *client);

#define GSI_QPN 1
#define MAD_SIZE 256

/* A queue pair of the client's, from which datagrams reach the server's connection manager. */
struct forger {
	struct ibv_qp *qp;
	struct ibv_ah *server;
};

struct forger open_forger(void);
void send_datagram(struct forger *forger, const uint8_t *mad, size_t length);
/* Returns the length. */
size_t parse_datagram(uint8_t *mad, const char *hexadecimal);

/* Each takes the arguments that follow the ends. */
void storm(char **arguments);
void withheld(char **arguments);
void park(char **arguments);
void once(char **arguments);
void lifecycle(char **arguments);
void slow(char **arguments);
void forge(char **arguments);
void churn(char **arguments);
void fail_each(char **arguments);
void mutate(char **arguments);

#endif
