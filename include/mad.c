// SPDX-License-Identifier: GPL-2.0

#include "mad.h"

void rxe_shim_get_ib_device(struct ib_device *device)
{
	get_device(&device->dev);
}

void rxe_shim_put_ib_device(struct ib_device *device)
{
	put_device(&device->dev);
}

void *rxe_shim_ib_get_client_data(struct ib_device *device, struct ib_client *client)
{
	return ib_get_client_data(device, client);
}

bool rxe_shim_rdma_cap_ib_cm(const struct ib_device *device, u32 port)
{
	return rdma_cap_ib_cm(device, port);
}

bool rxe_shim_rdma_cap_opa_ah(struct ib_device *device, u32 port)
{
	return rdma_cap_opa_ah(device, port);
}

void rxe_shim_sysfs_attr_init(struct attribute *attribute)
{
	sysfs_attr_init(attribute);
}

void rxe_shim_set_req_bits(struct ib_cm_req_event_param *req, u8 local_timeout, u8 remote_timeout,
			   u8 retry_count, u8 rnr_retry_count, bool flow_control, bool srq)
{
	req->local_cm_response_timeout = local_timeout;
	req->remote_cm_response_timeout = remote_timeout;
	req->retry_count = retry_count;
	req->rnr_retry_count = rnr_retry_count;
	req->flow_control = flow_control;
	req->srq = srq;
}

void rxe_shim_set_rep_bits(struct ib_cm_rep_event_param *rep, u8 ack_delay, u8 failover,
			   u8 rnr_retry_count, bool flow_control, bool srq)
{
	rep->target_ack_delay = ack_delay;
	rep->failover_accepted = failover;
	rep->rnr_retry_count = rnr_retry_count;
	rep->flow_control = flow_control;
	rep->srq = srq;
}

/* Rust cannot export a symbol. `mad::export!` defines these. */
EXPORT_SYMBOL(ib_cm_init_qp_attr);
EXPORT_SYMBOL(ib_cm_insert_listen);
EXPORT_SYMBOL(ib_cm_listen);
EXPORT_SYMBOL(ib_cm_notify);
EXPORT_SYMBOL(ib_create_cm_id);
EXPORT_SYMBOL(ib_destroy_cm_id);
EXPORT_SYMBOL(ib_prepare_cm_mra);
EXPORT_SYMBOL(ib_send_cm_drep);
EXPORT_SYMBOL(ib_send_cm_dreq);
EXPORT_SYMBOL(ib_send_cm_rej);
EXPORT_SYMBOL(ib_send_cm_rep);
EXPORT_SYMBOL(ib_send_cm_req);
EXPORT_SYMBOL(ib_send_cm_rtu);
EXPORT_SYMBOL(ib_send_cm_sidr_rep);
EXPORT_SYMBOL(ib_send_cm_sidr_req);
EXPORT_SYMBOL(ibcm_reject_msg);
