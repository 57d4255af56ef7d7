/* SPDX-License-Identifier: GPL-2.0 */
/* The connection manager's trace events. rust/mad/trace.rs emits them. */

#ifndef RXE_CM_TRACE_TYPES_H
#define RXE_CM_TRACE_TYPES_H

#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "trace_names.h"

#define ICM_STATES(NEXT, LAST) \
	NEXT(IB_CM_, IDLE) \
	NEXT(IB_CM_, LISTEN) \
	NEXT(IB_CM_, REQ_SENT) \
	NEXT(IB_CM_, REQ_RCVD) \
	NEXT(IB_CM_, MRA_REQ_SENT) \
	NEXT(IB_CM_, MRA_REQ_RCVD) \
	NEXT(IB_CM_, REP_SENT) \
	NEXT(IB_CM_, REP_RCVD) \
	NEXT(IB_CM_, MRA_REP_SENT) \
	NEXT(IB_CM_, MRA_REP_RCVD) \
	NEXT(IB_CM_, ESTABLISHED) \
	NEXT(IB_CM_, DREQ_SENT) \
	NEXT(IB_CM_, DREQ_RCVD) \
	NEXT(IB_CM_, TIMEWAIT) \
	NEXT(IB_CM_, SIDR_REQ_SENT) \
	LAST(IB_CM_, SIDR_REQ_RCVD)

#endif /* RXE_CM_TRACE_TYPES_H */

/* The C module's name for it. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ib_cma

#if !defined(RXE_CM_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RXE_CM_TRACE_H

#include <linux/tracepoint.h>
#include <trace/misc/rdma.h>

TRACE_DEFINE_NAMES(ICM_STATES)

DECLARE_EVENT_CLASS(icm_message,
	TP_PROTO(const char *device, const char *message, u32 sender_id, u32 receiver_id, u64 tid,
		 const char *reason),
	TP_ARGS(device, message, sender_id, receiver_id, tid, reason),
	TP_STRUCT__entry(
		__string(device, device)
		__string(message, message)
		__field(u32, sender_id)
		__field(u32, receiver_id)
		__field(u64, tid)
		__string(reason, reason)
	),
	TP_fast_assign(
		__assign_str(device);
		__assign_str(message);
		__entry->sender_id = sender_id;
		__entry->receiver_id = receiver_id;
		__entry->tid = tid;
		__assign_str(reason);
	),
	TP_printk("device=%s message=%s sender_id=%u receiver_id=%u tid=0x%llx reason=%s",
		  __get_str(device), __get_str(message), __entry->sender_id, __entry->receiver_id,
		  __entry->tid, __get_str(reason))
);

#define DEFINE_ICM_MESSAGE(name) \
	DEFINE_EVENT(icm_message, name, \
		TP_PROTO(const char *device, const char *message, u32 sender_id, u32 receiver_id, \
			 u64 tid, const char *reason), \
		TP_ARGS(device, message, sender_id, receiver_id, tid, reason))

DEFINE_ICM_MESSAGE(icm_send);
DEFINE_ICM_MESSAGE(icm_receive);

TRACE_EVENT(icm_count,
	TP_PROTO(const char *device, const char *message, const char *counter),
	TP_ARGS(device, message, counter),
	TP_STRUCT__entry(
		__string(device, device)
		__string(message, message)
		__string(counter, counter)
	),
	TP_fast_assign(
		__assign_str(device);
		__assign_str(message);
		__assign_str(counter);
	),
	TP_printk("device=%s message=%s counter=%s",
		  __get_str(device), __get_str(message), __get_str(counter))
);

TRACE_EVENT(icm_state,
	TP_PROTO(const char *device, u32 local_id, u32 remote_id, u32 from, u32 to),
	TP_ARGS(device, local_id, remote_id, from, to),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, local_id)
		__field(u32, remote_id)
		__field(u32, from)
		__field(u32, to)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->local_id = local_id;
		__entry->remote_id = remote_id;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("device=%s local_id=%u remote_id=%u from=%s to=%s",
		  __get_str(device), __entry->local_id, __entry->remote_id,
		  show_name(__entry->from, ICM_STATES), show_name(__entry->to, ICM_STATES))
);

TRACE_EVENT(icm_handler,
	TP_PROTO(const char *device, u32 local_id, u32 event, int result),
	TP_ARGS(device, local_id, event, result),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, local_id)
		__field(u32, event)
		__field(int, result)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->local_id = local_id;
		__entry->event = event;
		__entry->result = result;
	),
	TP_printk("device=%s local_id=%u event=%s result=%d", __get_str(device), __entry->local_id,
		  rdma_show_ib_cm_event(__entry->event), __entry->result)
);

#endif /* RXE_CM_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE cm_trace
#include <trace/define_trace.h>
