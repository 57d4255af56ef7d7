// SPDX-License-Identifier: GPL-2.0

//! The ways in which things go wrong.

use crate::wire::Nak;
use core::ffi::CStr;

/// Why a work request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The message is too long for its buffer, or for the transport.
    LocalLength,
    /// The request is malformed, or not for this kind of queue pair.
    LocalOperation,
    /// A local key does not grant the access.
    LocalProtection,
    /// A WRITE with immediate data consumed this receive, and was refused.
    LocalAccess,
    /// A window could not be bound.
    WindowBind,
    /// The queue pair was in error before the request finished.
    Flushed,
    /// The response does not fit the request.
    BadResponse,
    /// The responder found the request invalid.
    RemoteInvalidRequest,
    /// The remote key does not grant the access.
    RemoteAccess,
    /// The responder failed for a reason of its own.
    RemoteOperation,
    /// The peer does not answer.
    RetryExceeded,
    /// The peer has no receive posted.
    RnrRetryExceeded,
}

/// An asynchronous event of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The first packet arrived while only ready to receive.
    Established,
    /// Every request begun before the drain has completed.
    Drained,
    /// The queue pair will take nothing more from its shared receive queue.
    LastReceive,
    /// The peer sent an invalid request.
    InvalidRequest,
    /// The peer broke the access rights.
    AccessViolation,
    /// The queue pair failed for a reason that no completion can report.
    Fatal,
}

/// Why memory could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The key, the range or the rights are wrong.
    Denied,
    /// Not now: the host will run the transport again when it has the pages.
    Pending,
}

/// Why a packet was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    /// Too short for its headers, or with a length or version that cannot be.
    Malformed,
    /// An opcode that we do not know.
    UnknownOpcode,
    /// The invariant CRC does not match.
    BadIcrc,
    /// Not of the default partition.
    BadPkey,
    /// A datagram with the wrong Q_Key.
    BadQkey,
    /// For another transport service than the queue pair's.
    WrongService,
    /// The queue pair's state takes no packets.
    WrongState,
    /// A response that nothing awaits, or a duplicate request that is no longer remembered.
    Stale,
    /// A request behind one that is missing, or that found no receive.
    OutOfSequence,
    /// A payload whose length does not suit the path MTU.
    WrongMtu,
    /// An unreliable WRITE that its key does not grant.
    Denied,
    /// Part of an unreliable message that lost a packet or was refused.
    BrokenMessage,
    /// An unreliable message that found no receive to hold it.
    NoReceive,
    /// A datagram that is longer than its receive.
    ShortReceive,
}

/// Why a queue pair, or its send queue, entered the error state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its user moved it there.
    Requested,
    /// A completion queue had no room.
    CompletionLost,
    /// A send request failed.
    Send(Status),
    /// The peer's path MTU is another.
    WrongMtu,
    /// The peer sent an invalid request.
    InvalidRequest,
    /// The peer broke the access rights.
    AccessViolation,
    /// The peer's message is longer than our receive.
    ShortReceive,
    /// Our receive is malformed, or its key does not grant the access.
    BadReceive,
}

impl Reason {
    /// One word for it. That of a failed send request is its status, as the verbs spell it.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Requested => c"modify_qp",
            Self::CompletionLost => c"cq_overflow",
            Self::WrongMtu => c"wrong_mtu",
            Self::InvalidRequest => c"invalid_request",
            Self::AccessViolation => c"access_violation",
            Self::ShortReceive => c"short_receive",
            Self::BadReceive => c"bad_receive",
            Self::Send(Status::LocalLength) => c"loc_len_err",
            Self::Send(Status::LocalOperation) => c"loc_qp_op_err",
            Self::Send(Status::LocalProtection) => c"loc_prot_err",
            Self::Send(Status::LocalAccess) => c"loc_access_err",
            Self::Send(Status::WindowBind) => c"mw_bind_err",
            Self::Send(Status::Flushed) => c"wr_flush_err",
            Self::Send(Status::BadResponse) => c"bad_resp_err",
            Self::Send(Status::RemoteInvalidRequest) => c"rem_inv_req_err",
            Self::Send(Status::RemoteAccess) => c"rem_access_err",
            Self::Send(Status::RemoteOperation) => c"rem_op_err",
            Self::Send(Status::RetryExceeded) => c"retry_exc_err",
            Self::Send(Status::RnrRetryExceeded) => c"rnr_retry_exc_err",
        }
    }
}

/// Why a packet was not consumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    /// It is to be counted and forgotten.
    Dropped(Discard),
    /// It must wait: for pages, a receive, or earlier responses to leave. Offer it again, ahead of
    /// the packets behind it, before and after the next [`transmit`](crate::Transport::transmit).
    Later,
}

impl From<Discard> for Rejected {
    #[inline]
    fn from(reason: Discard) -> Self {
        Self::Dropped(reason)
    }
}

/// A failure of the responder, with what each party is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    /// For the requester.
    pub(crate) nak: Nak,
    /// For the receive in use.
    pub(crate) status: Status,
    /// For the application, if no receive is in use.
    pub(crate) event: Event,
    /// For whoever asks later.
    pub(crate) reason: Reason,
}

impl Failure {
    pub(crate) const INVALID_REQUEST: Self = Self {
        nak: Nak::InvalidRequest,
        status: Status::RemoteInvalidRequest,
        event: Event::InvalidRequest,
        reason: Reason::InvalidRequest,
    };

    pub(crate) const WRONG_MTU: Self = Self {
        reason: Reason::WrongMtu,
        ..Self::INVALID_REQUEST
    };

    pub(crate) const ACCESS_VIOLATION: Self = Self {
        nak: Nak::RemoteAccess,
        status: Status::LocalAccess,
        event: Event::AccessViolation,
        reason: Reason::AccessViolation,
    };

    pub(crate) const RECEIVE_TOO_SHORT: Self = Self {
        status: Status::LocalLength,
        reason: Reason::ShortReceive,
        ..Self::INVALID_REQUEST
    };

    /// The receive that we posted is at fault, not the peer.
    pub(crate) const fn bad_receive(status: Status) -> Self {
        Self {
            nak: Nak::RemoteOperation,
            status,
            event: Event::Fatal,
            reason: Reason::BadReceive,
        }
    }
}
