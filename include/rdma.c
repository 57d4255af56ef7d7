// SPDX-License-Identifier: GPL-2.0

#include "rdma.h"

bool rxe_shim_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

struct ib_device *rxe_shim_rdma_device_to_ibdev(struct device *device)
{
	return rdma_device_to_ibdev(device);
}

void rxe_shim_ib_mark_name_assigned_by_user(struct ib_device *device)
{
	ib_mark_name_assigned_by_user(device);
}

u16 rxe_shim_rdma_get_udp_sport(u32 flow_label, u32 local_qpn, u32 remote_qpn)
{
	return rdma_get_udp_sport(flow_label, local_qpn, remote_qpn);
}

struct ib_udata *rxe_shim_bundle_udata(struct uverbs_attr_bundle *bundle)
{
	return &bundle->driver_udata;
}

struct ib_ucontext *rxe_shim_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

int rxe_shim_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

struct nlattr *rxe_shim_begin_driver_table(struct sk_buff *message)
{
	return nla_nest_start_noflag(message, RDMA_NLDEV_ATTR_DRIVER);
}

void rxe_shim_nla_nest_end(struct sk_buff *message, struct nlattr *start)
{
	nla_nest_end(message, start);
}

void *rxe_shim_vmalloc(size_t size, gfp_t gfp)
{
	return __vmalloc(size, gfp);
}

void *rxe_shim_alloc_pages_exact(size_t size, gfp_t gfp)
{
	return alloc_pages_exact(size, gfp);
}

void rxe_shim_clear_pages(void *addr, unsigned int count)
{
	clear_pages(addr, count);
}

struct page *rxe_shim_virt_to_page(const void *addr)
{
	return virt_to_page(addr);
}
