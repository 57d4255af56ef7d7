// SPDX-License-Identifier: GPL-2.0
/* Re-registration, by a raw command because the provider does not offer it. */

#include <rdma/ib_user_verbs.h>

#include "scenario.h"

int try_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, unsigned int access)
{
	struct ib_uverbs_rereg_mr_resp response;
	struct ib_uverbs_rereg_mr command = {
		.response = (uintptr_t)&response,
		.mr_handle = mr->handle,
		.flags = flags,
		.start = (uintptr_t)mr->addr,
		.length = mr->length,
		.hca_va = (uintptr_t)mr->addr,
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
	if (write(mr->context->cmd_fd, message, sizeof(message)) < 0)
		return errno;
	mr->lkey = response.lkey;
	mr->rkey = response.rkey;
	return 0;
}

static void reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, unsigned int access)
{
	CHECK_EQ(try_reregister(mr, flags, pd, access), 0);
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

SCENARIO(rereg_range)
{
	struct ibv_mw *window = ibv_alloc_mw(b->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED };
	uint32_t old_key;

	CHECK(window);
	connect_pair(a, b);
	old_key = b->mr->rkey;
	bind.bind_info = (struct ibv_mw_bind_info){
		b->mr, (uintptr_t)b->buffer, PAGE, IBV_ACCESS_REMOTE_READ
	};
	CHECK_EQ(ibv_bind_mw(b->qp, window, &bind), 0);
	expect(b->send_cq, 0, IBV_WC_SUCCESS);

	b->mr->length = PAGE;
	CHECK_EQ(try_reregister(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, 0), EBUSY);
	CHECK_EQ(ibv_dealloc_mw(window), 0);
	reregister(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, 0);
	perform(a, SUCCESS, RDMA_READ, .length = PAGE);
	perform(a, REM_ACCESS_ERR, RDMA_READ, .length = PAGE, .rkey = old_key);
}
