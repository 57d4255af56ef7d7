// SPDX-License-Identifier: GPL-2.0

#include "ulp.h"

bool rxe_shim_rdma_protocol_roce(const struct ib_device *device, u32 port)
{
	return rdma_is_port_valid(device, port) && rdma_protocol_roce(device, port);
}

struct net *rxe_shim_netdev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

struct ib_pd *rxe_shim_ib_alloc_pd(struct ib_device *device)
{
	return ib_alloc_pd(device, 0);
}

struct ib_cq *rxe_shim_ib_create_cq(struct ib_device *device, ib_comp_handler handler,
				    void *context, unsigned int entries)
{
	struct ib_cq_init_attr attr = { .cqe = entries };

	return ib_create_cq(device, handler, NULL, context, &attr);
}

struct ib_qp *rxe_shim_ib_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	return ib_create_qp(pd, attr);
}

struct rdma_cm_id *rxe_shim_rdma_create_id(struct net *net, rdma_cm_event_handler handler,
					   void *context)
{
	return rdma_create_id(net, handler, context, RDMA_PS_TCP, IB_QPT_RC);
}

int rxe_shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int rxe_shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

int rxe_shim_ib_poll_cq(struct ib_cq *cq, struct ib_wc *wc)
{
	return ib_poll_cq(cq, 1, wc);
}

int rxe_shim_ib_arm_cq(struct ib_cq *cq)
{
	return ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
}

void rxe_shim_ib_next_key(struct ib_mr *mr)
{
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
}

int rxe_shim_ib_dma_map(struct ib_device *device, void *start, size_t size,
			enum dma_data_direction direction, u64 *address)
{
	*address = ib_dma_map_single(device, start, size, direction);
	return ib_dma_mapping_error(device, *address);
}

void rxe_shim_ib_dma_unmap(struct ib_device *device, u64 address, size_t size,
			   enum dma_data_direction direction)
{
	ib_dma_unmap_single(device, address, size, direction);
}

unsigned int rxe_shim_ib_dma_max_seg_size(struct ib_device *device)
{
	return ib_dma_max_seg_size(device);
}

int rxe_shim_ib_dma_map_table(struct ib_device *device, struct sg_table *table,
			      enum dma_data_direction direction)
{
	return ib_dma_map_sgtable_attrs(device, table, direction, 0);
}

void rxe_shim_ib_dma_unmap_table(struct ib_device *device, struct sg_table *table,
				 enum dma_data_direction direction)
{
	ib_dma_unmap_sgtable_attrs(device, table, direction, 0);
}
