/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs and the connection managers, as their consumers see them. */

#ifndef RXE_ULP_H
#define RXE_ULP_H

#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

bool rxe_shim_rdma_protocol_roce(const struct ib_device *device, u32 port);
struct net *rxe_shim_netdev_net(const struct net_device *dev);

struct ib_pd *rxe_shim_ib_alloc_pd(struct ib_device *device);
struct ib_cq *rxe_shim_ib_create_cq(struct ib_device *device, ib_comp_handler handler,
				    void *context, unsigned int entries);
struct ib_qp *rxe_shim_ib_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr);
struct rdma_cm_id *rxe_shim_rdma_create_id(struct net *net, rdma_cm_event_handler handler,
					   void *context);

int rxe_shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr);
int rxe_shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr);
int rxe_shim_ib_poll_cq(struct ib_cq *cq, struct ib_wc *wc);
int rxe_shim_ib_arm_cq(struct ib_cq *cq);
void rxe_shim_ib_next_key(struct ib_mr *mr);

int rxe_shim_ib_dma_map(struct ib_device *device, void *start, size_t size,
			enum dma_data_direction direction, u64 *address);
void rxe_shim_ib_dma_unmap(struct ib_device *device, u64 address, size_t size,
			   enum dma_data_direction direction);
unsigned int rxe_shim_ib_dma_max_seg_size(struct ib_device *device);
int rxe_shim_ib_dma_map_table(struct ib_device *device, struct sg_table *table,
			      enum dma_data_direction direction);
void rxe_shim_ib_dma_unmap_table(struct ib_device *device, struct sg_table *table,
				 enum dma_data_direction direction);

#endif /* RXE_ULP_H */
