// SPDX-License-Identifier: GPL-2.0

//! What the transport needs of its owner.

use crate::wire::{Atomic, Flush, Header, Reth};
use crate::{Event, Fault, Iova, Psn, Received, Reply, Rights, Rkey, SendRequest, Status};

/// A queue pair's work queues.
///
/// Send requests are named by index: 0 is the oldest that has not completed. A request must read
/// the same until it completes.
pub trait Queues {
    /// The send request at `index`, or the status of one that cannot be parsed.
    fn send_request(&mut self, index: usize) -> Option<Result<SendRequest, Status>>;

    /// Called once, when the request at `index` is next in line: checks its local keys or, if it
    /// is a local operation, carries it out.
    fn begin_send(&mut self, index: usize) -> Result<(), Status>;

    /// Whether nobody is in a hurry for the request at `index` to complete, or for its slot.
    fn can_wait(&self, index: usize) -> bool;

    /// Completes the oldest send request, which moves every index down by one.
    fn complete_send(&mut self, result: Result<(), Status>);

    /// Makes the next receive the current one, and gives its capacity in bytes, or the status of
    /// one that cannot be parsed.
    fn take_receive(&mut self) -> Option<Result<u32, Status>>;

    /// Completes the current receive.
    fn complete_receive(&mut self, result: Result<Received, Status>);
}

/// Where a payload comes from or goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Buffer {
    /// The buffer of the send request at `index`.
    Send { index: usize, offset: u32 },
    /// The buffer of the current receive.
    Receive { offset: u32 },
    /// Memory that the peer has named.
    Remote { rkey: Rkey, iova: Iova },
}

impl Buffer {
    /// The place `bytes` further on.
    #[inline]
    pub fn after(mut self, bytes: u32) -> Self {
        match &mut self {
            Self::Send { offset, .. } | Self::Receive { offset } => {
                *offset = offset.saturating_add(bytes)
            }
            Self::Remote { iova, .. } => *iova = iova.after(bytes),
        }
        self
    }
}

/// The memory of a queue pair's protection domain. Every call checks its key afresh.
pub trait Memory {
    /// Checks that the peer has `rights` to all of `range`.
    fn check(&mut self, range: Reth, rights: Rights) -> Result<(), Fault>;

    /// Stores `bytes` at `to`.
    fn write(&mut self, to: Buffer, bytes: &[u8]) -> Result<(), Fault>;

    /// Applies `atomic` to an aligned word under [`Rights::ATOMIC`], and returns the old value.
    fn atomic(&mut self, rkey: Rkey, iova: Iova, atomic: Atomic) -> Result<u64, Fault>;

    /// Stores an aligned word with release order, under [`Rights::WRITE`].
    fn atomic_write(&mut self, rkey: Rkey, iova: Iova, value: [u8; 8]) -> Result<(), Fault>;

    /// Makes earlier writes to `range` visible or persistent, under the rights of `flush`.
    fn flush(&mut self, range: Reth, flush: Flush) -> Result<(), Fault>;

    /// Invalidates `rkey` for the peer.
    fn invalidate(&mut self, rkey: Rkey) -> Result<(), Fault>;
}

/// Things that the transport counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// A request arrived again.
    DuplicateRequest,
    /// A request arrived ahead of its turn, and was answered with a NAK.
    OutOfSequenceRequest,
    /// A request found no receive.
    RnrNakSent,
    /// The peer had no receive.
    RnrNakReceived,
    /// The peer missed a request.
    SequenceNakReceived,
    /// A response or acknowledgement arrived.
    ResponseReceived,
    /// We refused a request that makes no sense.
    InvalidNakSent,
    /// The peer refused such a request.
    InvalidNakReceived,
    /// We refused a request that its key does not grant.
    AccessNakSent,
    /// The peer refused such a request.
    AccessNakReceived,
    /// We refused a request for a fault of our own.
    OperationNakSent,
    /// The peer refused a request for a fault of its own.
    OperationNakReceived,
    /// The requester spent a retry, because the peer was silent until the timeout.
    TimeoutRetry,
    /// The requester spent a retry, because the peer missed a request.
    NakRetry,
    /// The requester spent a retry, because a later answer showed that a response was lost.
    ResponseRetry,
    /// The last packet of a stream was sent again, to ask for the acknowledgement that it had not.
    RepeatForAck,
    /// The requester went back early, because an answer was overdue.
    Probe,
    /// The retries ran out.
    RetryExceeded,
    /// The RNR retries ran out.
    RnrRetryExceeded,
    /// A packet arrived with the mark of a congested queue, and the peer was told.
    CongestionNoticeSent,
    /// The peer told us of such a packet.
    CongestionNoticeReceived,
    /// Batching stopped on a path that only single packets get through.
    BatchingSuspended,
    /// A packet was given up, because the way out stays blocked.
    Blocked,
    /// A datagram was not sent, because it exceeds the MTU.
    LongDatagram,
    /// Packets of an unreliable connection never arrived.
    Gap,
}

/// Everything around one queue pair, apart from the network.
pub trait Host: Queues + Memory {
    /// The responder's memory of READ, atomic and FLUSH requests: one [`Reply`] for each that the
    /// peer may have outstanding, at first the default.
    fn replies(&mut self) -> &mut [Reply];

    /// Reports `event` to the application.
    fn raise(&mut self, event: Event);

    /// Adds one to `counter`.
    fn count(&mut self, counter: Counter);
}

/// The payload of a packet that has arrived.
pub trait Payload<H> {
    /// Whether it may stand for several full packets: see [`Sink::stride`].
    const MAY_EXCEED_MTU: bool = false;

    /// Its length in bytes.
    fn length(&self) -> u32;

    /// Copies it to `to`. If it `ends_message`, its last byte must become visible last.
    fn place(&mut self, host: &mut H, to: Buffer, ends_message: bool) -> Result<(), Fault>;

    /// The route header that a datagram's receive begins with.
    fn route_header(&self) -> [u8; crate::wire::GRH_LEN];
}

/// A packet to send.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    /// Its transport headers.
    pub header: Header,
    /// Where its payload is. Every SEND has one, so that a datagram's address can be found.
    pub source: Option<Buffer>,
    /// The length of the payload.
    pub length: u32,
    /// How many packets of its message follow it.
    pub following: u32,
    /// Whether it must leave as a plain single packet.
    pub alone: bool,
}

/// How a packet was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// By itself, or as the first of a batch.
    Leading,
    /// Behind another in a batch.
    Joined,
}

/// Why a packet was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendError {
    /// Its payload cannot be read.
    Fault(Fault),
    /// Its datagram address is not valid.
    BadAddress,
    /// The sink has had enough for now.
    Yield,
    /// The way out is full. Neither this packet nor any since the given PSN has left.
    Congested(Psn),
}

/// The way to the peer. It may hold packets back to batch them, until [`Sink::flush`].
pub trait Sink<H> {
    /// How many packets' payload one [`Outgoing`] may carry. Only a sink that copies from memory
    /// to memory can take more than one.
    fn stride(&self) -> u32 {
        1
    }

    /// Takes one packet. One that is lost on the way counts as taken.
    fn send(&mut self, host: &mut H, packet: &Outgoing) -> Result<Sent, SendError>;

    /// Takes up to `limit` more packets that differ from `packet`, which it has just taken into a
    /// batch, only in having the next PSN and the next payload. Tells how many.
    ///
    /// The middle of a long message thus passes the transport once a batch.
    fn extend(&mut self, _host: &mut H, _packet: &Outgoing, _limit: u32) -> u32 {
        0
    }

    /// Sends what was held back, or gives the PSN of the first packet that congestion refused.
    fn flush(&mut self) -> Result<(), Psn>;
}
