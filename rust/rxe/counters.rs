// SPDX-License-Identifier: GPL-2.0

//! The port's `hw_counters`.

use kernel::{prelude::*, sync::Arc};
use kext::Bh;

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        pub(crate) const NAMES: &[&CStr] = &[$($name,)*];
    };
}

counters! {
    // The C driver's, in its order.
    SentPackets = c"sent_pkts",
    ReceivedPackets = c"rcvd_pkts",
    DuplicateRequest = c"duplicate_request",
    OutOfSequenceRequest = c"out_of_seq_request",
    RnrNakReceived = c"rcvd_rnr_err",
    RnrNakSent = c"send_rnr_err",
    SequenceNakReceived = c"rcvd_seq_err",
    ResponseReceived = c"ack_deferred",
    RetryExceeded = c"retry_exceeded_err",
    RnrRetryExceeded = c"retry_rnr_exceeded_err",
    Retry = c"completer_retry_err",
    SendError = c"send_err",
    LinkDowned = c"link_downed",
    Sends = c"rdma_sends",
    Receives = c"rdma_recvs",
    SentBytes = c"sent_bytes",
    ReceivedBytes = c"rcvd_bytes",

    SentBatches = c"sent_batches",
    ReceivedBatches = c"rcvd_batches",
    BatchingSuspended = c"batching_suspended",
    SendCongested = c"send_congested",
    CongestionNoticeSent = c"sent_cnps",
    CongestionNoticeReceived = c"rcvd_cnps",
    Probe = c"early_retries",
    PageFault = c"page_faults",

    // Why packets were sent again.
    TimeoutRetry = c"retry_timeout",
    NakRetry = c"retry_nak",
    ResponseRetry = c"retry_lost_response",
    RepeatForAck = c"repeated_for_ack",

    // The NAKs that end a connection.
    InvalidNakSent = c"sent_nak_invalid",
    AccessNakSent = c"sent_nak_access",
    OperationNakSent = c"sent_nak_operation",
    InvalidNakReceived = c"rcvd_nak_invalid",
    AccessNakReceived = c"rcvd_nak_access",
    OperationNakReceived = c"rcvd_nak_operation",

    // Packets that did not leave, or did not arrive.
    NoRoute = c"send_no_route",
    Firewall = c"send_firewall",
    OverMtu = c"send_over_mtu",
    LongDatagram = c"send_long_datagram",
    SendNoMemory = c"send_no_memory",
    Blocked = c"send_blocked",
    LoopbackLost = c"loopback_lost",
    Gap = c"rcvd_uc_gaps",

    // Packets that arrived and were dropped.
    BadIcrc = c"icrc_errors",
    Malformed = c"drop_malformed",
    UnknownOpcode = c"drop_unknown_opcode",
    BadPkey = c"drop_bad_pkey",
    BadQkey = c"drop_bad_qkey",
    NoLink = c"drop_no_link",
    NoQp = c"drop_no_qp",
    NoGroup = c"drop_no_group",
    WrongAddress = c"drop_wrong_address",
    WrongGid = c"drop_wrong_gid",
    WrongVlan = c"drop_wrong_vlan",
    WrongPeer = c"drop_wrong_peer",
    WrongMtu = c"drop_wrong_mtu",
    WrongService = c"drop_wrong_service",
    WrongState = c"drop_wrong_state",
    Stale = c"drop_stale",
    OutOfSequence = c"drop_out_of_sequence",
    Denied = c"drop_access_denied",
    BrokenMessage = c"drop_broken_message",
    NoReceive = c"drop_no_receive",
    ShortReceive = c"drop_short_receive",
    Overrun = c"drop_overrun",
    NoMemory = c"drop_no_memory",
}

/// The counters that are the sum of others. Nothing is added to them.
const SUMS: [(Counter, [Counter; 3]); 3] = {
    use Counter::*;
    [
        (Retry, [TimeoutRetry, NakRetry, ResponseRetry]),
        (SendError, [NoRoute, Firewall, OverMtu]),
        (WrongAddress, [WrongGid, WrongVlan, WrongPeer]),
    ]
};

/// The name of the counter at `index`.
pub(crate) fn name_at(index: usize) -> &'static CStr {
    NAMES.get(index).copied().unwrap_or(c"none")
}

impl Counter {
    pub(crate) fn name(self) -> &'static CStr {
        name_at(self as usize)
    }
}

/// Converts each variant of one of the transport's enums to the counter of the same name.
macro_rules! same_names {
    ($from:ident: $($variant:ident),* $(,)?) => {
        impl From<roce::$from> for Counter {
            #[inline]
            fn from(value: roce::$from) -> Self {
                match value {
                    $(roce::$from::$variant => Self::$variant,)*
                }
            }
        }
    };
}

same_names! {
    Counter: DuplicateRequest, OutOfSequenceRequest, RnrNakSent, RnrNakReceived,
    SequenceNakReceived, ResponseReceived, InvalidNakSent, InvalidNakReceived, AccessNakSent,
    AccessNakReceived, OperationNakSent, OperationNakReceived, TimeoutRetry, NakRetry,
    ResponseRetry, RepeatForAck, Probe, RetryExceeded, RnrRetryExceeded, CongestionNoticeSent,
    CongestionNoticeReceived, BatchingSuspended, Blocked, LongDatagram, Gap,
}

same_names! {
    Discard: Malformed, UnknownOpcode, BadIcrc, BadPkey, BadQkey, WrongService, WrongState, Stale,
    OutOfSequence, WrongMtu, Denied, BrokenMessage, NoReceive, ShortReceive,
}

/// Counts the packets that came into a namespace by a network device with no link. They belong to
/// no port, so every port of the namespace shows them.
pub(crate) struct Strays(kext::Counters<1>);

impl Strays {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(kext::Counters::new()?), GFP_KERNEL)?)
    }

    pub(crate) fn add(&self, packets: usize, bh: &Bh) {
        self.0.add(0, packets as u64, bh);
    }
}

pub(crate) struct Counters {
    own: kext::Counters<{ NAMES.len() }>,
    strays: Arc<Strays>,
}

impl Counters {
    pub(crate) fn new(strays: Arc<Strays>) -> Result<Self> {
        let own = kext::Counters::new()?;
        Ok(Self { own, strays })
    }

    pub(crate) fn add(&self, counter: impl Into<Counter>, amount: usize, bh: &Bh) {
        self.own.add(counter.into() as usize, amount as u64, bh);
    }

    /// Counts `packets` that left, of `bytes` together from their IP headers on.
    pub(crate) fn sent(&self, packets: usize, bytes: usize, bh: &Bh) {
        self.add(Counter::SentPackets, packets, bh);
        self.add(Counter::SentBytes, bytes, bh);
    }

    /// Counts `packets` that reached a queue pair, of `bytes` together from their IP headers on.
    pub(crate) fn received(&self, packets: usize, bytes: usize, bh: &Bh) {
        self.add(Counter::ReceivedPackets, packets, bh);
        self.add(Counter::ReceivedBytes, bytes, bh);
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.at(counter as usize)
    }

    /// The value of the counter at `index` in [`NAMES`].
    pub(crate) fn at(&self, index: usize) -> u64 {
        if index == Counter::NoLink as usize {
            return self.strays.0.sum(0);
        }
        match SUMS.iter().find(|(sum, _)| *sum as usize == index) {
            Some((_, parts)) => (parts.iter())
                .map(|part| self.own.sum(*part as usize))
                .fold(0, u64::wrapping_add),
            None => self.own.sum(index),
        }
    }
}
