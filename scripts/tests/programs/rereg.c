// SPDX-License-Identifier: GPL-2.0
/* Re-registration, by a raw command because the provider does not offer it. */

#include <rdma/ib_user_verbs.h>

#include "scenario.h"

static void reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, unsigned int access)
{
	struct ib_uverbs_rereg_mr_resp response;
	struct ib_uverbs_rereg_mr command = {
		.response = (uintptr_t)&response,
		.mr_handle = mr->handle,
		.flags = flags,
		.pd_handle = pd ? pd->handle : 0,
		.access_flags = access,
	};
	uint8_t message[sizeof(struct ib_uverbs_cmd_hdr) + sizeof(command)];
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_REREG_MR,
		.in_words = sizeof(message) / 4,
		.out_words = sizeof(response) / 4,
	};

	memcpy(mempcpy(message, &header, sizeof(header)), &command, sizeof(command));
	CHECK_EQ(write(mr->context->cmd_fd, message, sizeof(message)), sizeof(message));
	mr->lkey = response.lkey;
	mr->rkey = response.rkey;
}

SCENARIO(rereg_access)
{
	use_memory(b, map_blank(PAGE), PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	connect_pair(a, b);
	perform(a, SUCCESS, RDMA_READ, .length = PAGE);

	reregister(b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL,
		   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	fill(a->buffer, PAGE, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = PAGE);
	check_filled(b->buffer, PAGE, 1);
	perform(a, REM_ACCESS_ERR, RDMA_READ, .length = PAGE);
}

SCENARIO(rereg_pd)
{
	connect_pair(a, b);
	fill(a->buffer, PAGE, 1);
	perform(a, SUCCESS, RDMA_WRITE, .length = PAGE);

	CHECK(b->pd = ibv_alloc_pd(b->context));
	reregister(b->mr, IBV_REREG_MR_CHANGE_PD, b->pd, 0);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = PAGE, .length = PAGE);
	check_blank(b->buffer + PAGE, PAGE);

	connect_pair(a, b);
	perform(a, SUCCESS, RDMA_WRITE, .remote = PAGE, .length = PAGE);
	check_filled(b->buffer + PAGE, PAGE, 1);
}
