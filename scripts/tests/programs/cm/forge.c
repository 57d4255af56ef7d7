// SPDX-License-Identifier: GPL-2.0
/* Sends datagrams of the test's own making to the server's connection manager. */

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cm.h"

#define GSI_QKEY 0x80010000

/* Where a REQ has its communication ID, and its queue pair number. */
#define COMM_ID 24
#define QPN 56

static struct ibv_qp *datagram_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr wanted = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 2 * MAD_SIZE },
		.qp_type = IBV_QPT_UD, .sq_sig_all = 1,
	};
	struct ibv_qp_attr to = { .qp_state = IBV_QPS_INIT, .port_num = id->port_num, .qkey = GSI_QKEY };
	struct ibv_qp *qp;

	CHECK(qp = ibv_create_qp(pd, &wanted));
	CHECK(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	to.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &to, IBV_QP_STATE));
	to.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}

struct forger open_forger(void)
{
	struct rdma_cm_id *client = resolved(&a, &b, PORT);
	struct ibv_qp_attr path = { .qp_state = IBV_QPS_RTR };
	struct ibv_pd *pd = ibv_alloc_pd(client->verbs);
	struct ibv_cq *cq = ibv_create_cq(client->verbs, 2, NULL, NULL, 0);
	struct forger forger = { .qp = datagram_qp(client, pd, cq) };
	int mask;

	establish(client);
	CHECK(!rdma_init_qp_attr(client, &path, &mask));
	CHECK(forger.server = ibv_create_ah(pd, &path.ah_attr));
	return forger;
}

void send_datagram(struct forger *forger, const uint8_t *mad, size_t length)
{
	struct ibv_sge bytes = { .addr = (uintptr_t)mad, .length = length };
	struct ibv_send_wr *bad, send = {
		.sg_list = &bytes, .num_sge = 1, .opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE, .wr.ud = { forger->server, GSI_QPN, GSI_QKEY },
	};
	struct ibv_wc done;

	CHECK(!ibv_post_send(forger->qp, &send, &bad));
	while (!ibv_poll_cq(forger->qp->send_cq, 1, &done))
		;
	CHECK(done.status == IBV_WC_SUCCESS);
}

size_t parse_datagram(uint8_t *mad, const char *hexadecimal)
{
	size_t length = strlen(hexadecimal) / 2;

	CHECK(length <= MAD_SIZE);
	for (size_t i = 0; i < length; i++)
		CHECK(sscanf(hexadecimal + 2 * i, "%2hhx", &mad[i]) == 1);
	return length;
}

static void add(uint8_t *field, uint32_t amount)
{
	uint32_t value;

	memcpy(&value, field, sizeof(value));
	value = htobe32(be32toh(value) + amount);
	memcpy(field, &value, sizeof(value));
}

/*
 * The arguments are a number of copies, and datagrams in hexadecimal. Each copy
 * looks like another REQ. The server takes no request, and waits to be killed.
 */
void forge(char **arguments)
{
	struct forger forger = open_forger();
	uint8_t mad[MAD_SIZE];

	for (char **text = arguments + 1; *text; text++) {
		size_t length = parse_datagram(mad, *text);

		for (int copies = atoi(arguments[0]); copies; copies--) {
			send_datagram(&forger, mad, length);
			add(mad + COMM_ID, 1);
			add(mad + QPN, 1 << 8);
			/* Lets the server refill its receive queue. */
			if (copies % 64 == 0)
				usleep(1000);
		}
	}
	puts("sent");
	pause();
}
