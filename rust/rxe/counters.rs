// SPDX-License-Identifier: GPL-2.0

//! The port's `hw_counters`.

use kernel::prelude::*;
use kext::Bh;

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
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

    // Packets that arrived and were dropped.
    BadIcrc = c"icrc_errors",
    Malformed = c"drop_malformed",
    UnknownOpcode = c"drop_unknown_opcode",
    BadPkey = c"drop_bad_pkey",
    BadQkey = c"drop_bad_qkey",
    NoQp = c"drop_no_qp",
    WrongAddress = c"drop_wrong_address",
    WrongService = c"drop_wrong_service",
    WrongState = c"drop_wrong_state",
    Stale = c"drop_stale",
    BrokenMessage = c"drop_broken_message",
    NoReceive = c"drop_no_receive",
    Overrun = c"drop_overrun",
}

impl From<roce::Counter> for Counter {
    fn from(counter: roce::Counter) -> Self {
        match counter {
            roce::Counter::DuplicateRequest => Self::DuplicateRequest,
            roce::Counter::OutOfSequenceRequest => Self::OutOfSequenceRequest,
            roce::Counter::RnrNakSent => Self::RnrNakSent,
            roce::Counter::RnrNakReceived => Self::RnrNakReceived,
            roce::Counter::SequenceNakReceived => Self::SequenceNakReceived,
            roce::Counter::ResponseReceived => Self::ResponseReceived,
            roce::Counter::CongestionNoticeSent => Self::CongestionNoticeSent,
            roce::Counter::CongestionNoticeReceived => Self::CongestionNoticeReceived,
            roce::Counter::Retry => Self::Retry,
            roce::Counter::Probe => Self::Probe,
            roce::Counter::RetryExceeded => Self::RetryExceeded,
            roce::Counter::RnrRetryExceeded => Self::RnrRetryExceeded,
            roce::Counter::BatchingSuspended => Self::BatchingSuspended,
        }
    }
}

impl From<roce::Discard> for Counter {
    fn from(reason: roce::Discard) -> Self {
        match reason {
            roce::Discard::Malformed => Self::Malformed,
            roce::Discard::UnknownOpcode => Self::UnknownOpcode,
            roce::Discard::BadIcrc => Self::BadIcrc,
            roce::Discard::BadPkey => Self::BadPkey,
            roce::Discard::BadQkey => Self::BadQkey,
            roce::Discard::WrongService => Self::WrongService,
            roce::Discard::WrongState => Self::WrongState,
            roce::Discard::Stale => Self::Stale,
            roce::Discard::BrokenMessage => Self::BrokenMessage,
            roce::Discard::NoReceive => Self::NoReceive,
        }
    }
}

pub(crate) struct Counters(kext::Counters<{ NAMES.len() }>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        kext::Counters::new().map(Self)
    }

    pub(crate) fn add(&self, counter: impl Into<Counter>, amount: usize, bh: &Bh) {
        self.0.add(counter.into() as usize, amount as u64, bh);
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
        self.0.sum(index)
    }
}
