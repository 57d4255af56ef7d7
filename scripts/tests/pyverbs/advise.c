// SPDX-License-Identifier: GPL-2.0
/*
 * The rxe provider of rdma-core 56 has no ibv_advise_mr(), so the suite's prefetch
 * tests would never reach the kernel. Preloaded, this fills the gap with the
 * generic command of libibverbs, which needs nothing from a provider.
 */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>

/* Exported for providers, whose header is not installed. */
int ibv_cmd_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		      struct ibv_sge *ranges, uint32_t count);

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	typeof(ibv_open_device) *next = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
	struct ibv_context *context = next(device);

	if (context)
		verbs_get_ctx(context)->advise_mr = ibv_cmd_advise_mr;
	return context;
}
