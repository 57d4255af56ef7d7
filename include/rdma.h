/* SPDX-License-Identifier: GPL-2.0 */
/* The RDMA core's interface to a provider. */

#ifndef RXE_RDMA_H
#define RXE_RDMA_H

#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <net/netlink.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/uverbs_ioctl.h>
#include <uapi/rdma/rdma_user_rxe.h>

bool rxe_shim_ib_device_try_get(struct ib_device *device);
struct ib_device *rxe_shim_rdma_device_to_ibdev(struct device *device);
void rxe_shim_ib_mark_name_assigned_by_user(struct ib_device *device);
u16 rxe_shim_rdma_get_udp_sport(u32 flow_label, u32 local_qpn, u32 remote_qpn);

struct ib_udata *rxe_shim_bundle_udata(struct uverbs_attr_bundle *bundle);
struct ib_ucontext *rxe_shim_udata_context(struct ib_udata *udata);
int rxe_shim_ib_no_udata_io(struct ib_udata *udata);

struct nlattr *rxe_shim_begin_driver_table(struct sk_buff *message);
void rxe_shim_nla_nest_end(struct sk_buff *message, struct nlattr *start);

void *rxe_shim_vmalloc(size_t size, gfp_t gfp);
void *rxe_shim_alloc_pages_exact(size_t size, gfp_t gfp);
void rxe_shim_clear_pages(void *addr, unsigned int count);
struct page *rxe_shim_virt_to_page(const void *addr);

#endif /* RXE_RDMA_H */
