/* SPDX-License-Identifier: GPL-2.0 */
/* The driver's trace events. rust/rxe_trace emits them. */

#ifndef RXE_TRACE_TYPES_H
#define RXE_TRACE_TYPES_H

#include <rdma/ib_cm.h>
#include <rdma/ib_pack.h>
#include <rdma/rdma_cm.h>

#include "trace_names.h"

struct rxe_trace_packet {
	u8 source[16];
	u8 destination[16];
	u32 ifindex;
	u32 qpn;
	u32 psn;
	u32 length;
	u8 opcode;
	u8 nak;
	bool ack_request;
};

#define RXE_OPCODES(NEXT, LAST) \
	NEXT(IB_OPCODE_, RC_SEND_FIRST) \
	NEXT(IB_OPCODE_, RC_SEND_MIDDLE) \
	NEXT(IB_OPCODE_, RC_SEND_LAST) \
	NEXT(IB_OPCODE_, RC_SEND_LAST_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, RC_SEND_ONLY) \
	NEXT(IB_OPCODE_, RC_SEND_ONLY_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_FIRST) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_MIDDLE) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_LAST) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_LAST_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_ONLY) \
	NEXT(IB_OPCODE_, RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, RC_RDMA_READ_REQUEST) \
	NEXT(IB_OPCODE_, RC_RDMA_READ_RESPONSE_FIRST) \
	NEXT(IB_OPCODE_, RC_RDMA_READ_RESPONSE_MIDDLE) \
	NEXT(IB_OPCODE_, RC_RDMA_READ_RESPONSE_LAST) \
	NEXT(IB_OPCODE_, RC_RDMA_READ_RESPONSE_ONLY) \
	NEXT(IB_OPCODE_, RC_ACKNOWLEDGE) \
	NEXT(IB_OPCODE_, RC_ATOMIC_ACKNOWLEDGE) \
	NEXT(IB_OPCODE_, RC_COMPARE_SWAP) \
	NEXT(IB_OPCODE_, RC_FETCH_ADD) \
	NEXT(IB_OPCODE_, RC_SEND_LAST_WITH_INVALIDATE) \
	NEXT(IB_OPCODE_, RC_SEND_ONLY_WITH_INVALIDATE) \
	NEXT(IB_OPCODE_, RC_FLUSH) \
	NEXT(IB_OPCODE_, RC_ATOMIC_WRITE) \
	NEXT(IB_OPCODE_, UC_SEND_FIRST) \
	NEXT(IB_OPCODE_, UC_SEND_MIDDLE) \
	NEXT(IB_OPCODE_, UC_SEND_LAST) \
	NEXT(IB_OPCODE_, UC_SEND_LAST_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, UC_SEND_ONLY) \
	NEXT(IB_OPCODE_, UC_SEND_ONLY_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_FIRST) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_MIDDLE) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_LAST) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_LAST_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_ONLY) \
	NEXT(IB_OPCODE_, UC_RDMA_WRITE_ONLY_WITH_IMMEDIATE) \
	NEXT(IB_OPCODE_, UD_SEND_ONLY) \
	LAST(IB_OPCODE_, UD_SEND_ONLY_WITH_IMMEDIATE)

#define RXE_STATES(NEXT, LAST) \
	NEXT(IB_QPS_, RESET) \
	NEXT(IB_QPS_, INIT) \
	NEXT(IB_QPS_, RTR) \
	NEXT(IB_QPS_, RTS) \
	NEXT(IB_QPS_, SQD) \
	NEXT(IB_QPS_, SQE) \
	LAST(IB_QPS_, ERR)

#define RXE_COMPLETIONS(NEXT, LAST) \
	NEXT(IB_WC_, SEND) \
	NEXT(IB_WC_, RDMA_WRITE) \
	NEXT(IB_WC_, RDMA_READ) \
	NEXT(IB_WC_, COMP_SWAP) \
	NEXT(IB_WC_, FETCH_ADD) \
	NEXT(IB_WC_, ATOMIC_WRITE) \
	NEXT(IB_WC_, FLUSH) \
	NEXT(IB_WC_, LOCAL_INV) \
	NEXT(IB_WC_, REG_MR) \
	NEXT(IB_WC_, BIND_MW) \
	NEXT(IB_WC_, RECV) \
	LAST(IB_WC_, RECV_RDMA_WITH_IMM)

#define RXE_PACKET_FIELDS \
	__string(device, device) \
	__array(u8, source, 16) \
	__array(u8, destination, 16) \
	__field(u32, ifindex) \
	__field(u32, qpn) \
	__field(u32, psn) \
	__field(u32, length) \
	__field(u8, opcode) \
	__field(u8, nak) \
	__field(bool, ack_request)

#define RXE_PACKET_ASSIGN \
	__assign_str(device); \
	memcpy(__entry->source, packet->source, 16); \
	memcpy(__entry->destination, packet->destination, 16); \
	__entry->ifindex = packet->ifindex; \
	__entry->qpn = packet->qpn; \
	__entry->psn = packet->psn; \
	__entry->length = packet->length; \
	__entry->opcode = packet->opcode; \
	__entry->nak = packet->nak; \
	__entry->ack_request = packet->ack_request

#define RXE_PACKET_FORMAT \
	"device=%s ifindex=%u source=%pI6c destination=%pI6c qpn=%u opcode=%s psn=%u length=%u ack_request=%d nak=%s"

#define RXE_PACKET_VALUES \
	__get_str(device), __entry->ifindex, __entry->source, __entry->destination, __entry->qpn, \
	__print_symbolic(__entry->opcode, TRACE_NAMES(RXE_OPCODES), { 0x81, "CNP" }), \
	__entry->psn, __entry->length, __entry->ack_request, \
	__print_symbolic(__entry->nak, { 0x00, "none" }, { 0x20, "rnr" }, { 0x60, "sequence" }, \
			 { 0x61, "invalid" }, { 0x62, "access" }, { 0x63, "operation" })

#endif /* RXE_TRACE_TYPES_H */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_rxe

#if !defined(RXE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RXE_TRACE_H

#include <linux/tracepoint.h>
#include <trace/misc/rdma.h>

TRACE_DEFINE_NAMES(RXE_OPCODES)
TRACE_DEFINE_NAMES(RXE_STATES)
TRACE_DEFINE_NAMES(RXE_COMPLETIONS)

DECLARE_EVENT_CLASS(rxe_packet,
	TP_PROTO(const char *device, const struct rxe_trace_packet *packet),
	TP_ARGS(device, packet),
	TP_STRUCT__entry(RXE_PACKET_FIELDS),
	TP_fast_assign(RXE_PACKET_ASSIGN;),
	TP_printk(RXE_PACKET_FORMAT, RXE_PACKET_VALUES)
);

DEFINE_EVENT(rxe_packet, rxe_send,
	TP_PROTO(const char *device, const struct rxe_trace_packet *packet),
	TP_ARGS(device, packet)
);

DEFINE_EVENT(rxe_packet, rxe_receive,
	TP_PROTO(const char *device, const struct rxe_trace_packet *packet),
	TP_ARGS(device, packet)
);

TRACE_EVENT(rxe_drop,
	TP_PROTO(const char *device, const struct rxe_trace_packet *packet, const char *cause,
		 u32 packets),
	TP_ARGS(device, packet, cause, packets),
	TP_STRUCT__entry(
		__string(cause, cause)
		__field(u32, packets)
		RXE_PACKET_FIELDS
	),
	TP_fast_assign(
		__assign_str(cause);
		__entry->packets = packets;
		RXE_PACKET_ASSIGN;
	),
	TP_printk("cause=%s packets=%u " RXE_PACKET_FORMAT,
		  __get_str(cause), __entry->packets, RXE_PACKET_VALUES)
);

TRACE_EVENT(rxe_qp_count,
	TP_PROTO(const char *device, u32 qpn, const char *counter),
	TP_ARGS(device, qpn, counter),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, qpn)
		__string(counter, counter)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__assign_str(counter);
	),
	TP_printk("device=%s qpn=%u counter=%s", __get_str(device), __entry->qpn, __get_str(counter))
);

TRACE_EVENT(rxe_qp_state,
	TP_PROTO(const char *device, u32 qpn, u32 from, u32 to, const char *reason),
	TP_ARGS(device, qpn, from, to, reason),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, qpn)
		__field(u32, from)
		__field(u32, to)
		__string(reason, reason)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->from = from;
		__entry->to = to;
		__assign_str(reason);
	),
	TP_printk("device=%s qpn=%u from=%s to=%s reason=%s", __get_str(device), __entry->qpn,
		  show_name(__entry->from, RXE_STATES), show_name(__entry->to, RXE_STATES),
		  __get_str(reason))
);

TRACE_EVENT(rxe_completion,
	TP_PROTO(const char *device, u32 qpn, u64 wr_id, u32 opcode, u32 status, u32 length),
	TP_ARGS(device, qpn, wr_id, opcode, status, length),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, qpn)
		__field(u64, wr_id)
		__field(u32, opcode)
		__field(u32, status)
		__field(u32, length)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->wr_id = wr_id;
		__entry->opcode = opcode;
		__entry->status = status;
		__entry->length = length;
	),
	TP_printk("device=%s qpn=%u wr_id=0x%llx opcode=%s status=%s length=%u",
		  __get_str(device), __entry->qpn, __entry->wr_id,
		  show_name(__entry->opcode, RXE_COMPLETIONS),
		  rdma_show_wc_status(__entry->status), __entry->length)
);

#endif /* RXE_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE rxe_trace
#include <trace/define_trace.h>
