/* SPDX-License-Identifier: GPL-2.0 */
/* The MAD layer, and the connection manager's interface to its consumers. */

#ifndef RXE_MAD_H
#define RXE_MAD_H

#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sysfs.h>

/* ib_core exports these, but declares them in a private header. */
int ib_port_register_client_groups(struct ib_device *ibdev, u32 port_num,
				   const struct attribute_group **groups);
void ib_port_unregister_client_groups(struct ib_device *ibdev, u32 port_num,
				      const struct attribute_group **groups);

void rxe_shim_get_ib_device(struct ib_device *device);
void rxe_shim_put_ib_device(struct ib_device *device);
void *rxe_shim_ib_get_client_data(struct ib_device *device, struct ib_client *client);
bool rxe_shim_rdma_cap_ib_cm(const struct ib_device *device, u32 port);
bool rxe_shim_rdma_cap_opa_ah(struct ib_device *device, u32 port);
void rxe_shim_sysfs_attr_init(struct attribute *attribute);

/* bindgen misplaces bit fields that follow plain bytes, and the layout check cannot tell. */
void rxe_shim_set_req_bits(struct ib_cm_req_event_param *req, u8 local_timeout, u8 remote_timeout,
			   u8 retry_count, u8 rnr_retry_count, bool flow_control, bool srq);
void rxe_shim_set_rep_bits(struct ib_cm_rep_event_param *rep, u8 ack_delay, u8 failover,
			   u8 rnr_retry_count, bool flow_control, bool srq);

#endif /* RXE_MAD_H */
