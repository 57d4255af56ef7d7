// SPDX-License-Identifier: GPL-2.0

/*
 * Linked with the objects of ib_cm.ko, this makes a connection manager that
 * sends its REPs on the main agent. The tests need it to show that they can see
 * the stall which the REP agent prevents. Add its devices one at a time.
 */

#include <rdma/ib_mad.h>

typeof(ib_register_mad_agent) __real_ib_register_mad_agent, __wrap_ib_register_mad_agent;
typeof(ib_create_send_mad) __real_ib_create_send_mad, __wrap_ib_create_send_mad;

/* A port registers its REP agent first. Nothing is sent on that, so its context is free. */
struct ib_mad_agent *__wrap_ib_register_mad_agent(struct ib_device *device, u32 port,
						  enum ib_qp_type type, struct ib_mad_reg_req *wanted,
						  u8 rmpp, ib_mad_send_handler sent,
						  ib_mad_recv_handler received, void *context, u32 flags)
{
	static struct ib_mad_agent *rep_agent;
	struct ib_mad_agent *agent = __real_ib_register_mad_agent(device, port, type, wanted, rmpp,
								  sent, received, context, flags);

	if (received)
		rep_agent->context = agent;
	else
		rep_agent = agent;
	return agent;
}

struct ib_mad_send_buf *__wrap_ib_create_send_mad(struct ib_mad_agent *agent, u32 qpn,
						  u16 pkey_index, int rmpp, int header, int data,
						  gfp_t gfp, u8 version)
{
	return __real_ib_create_send_mad(agent->recv_handler ? agent : agent->context, qpn,
					 pkey_index, rmpp, header, data, gfp, version);
}
