// SPDX-License-Identifier: GPL-2.0

//! The responses to READ, atomic and FLUSH requests: those owed, and those kept for a replay.
//!
//! Executing a request records a [`Reply`] and marks it as owed. A duplicate marks it as owed
//! again. Either way the response is built here from the record, so an atomic is answered from its
//! original value as often as the peer asks, and executed once.

use crate::batching::BatchTrial;
use crate::transport::Context;
use crate::wire::{Nak, Position, Request, Response, Reth};
use crate::{Buffer, Counter, Discard, Fault, Host, Mtu, Outgoing, Psn, SendError, Sent, Sink};

/// What a response says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Content {
    /// The bytes of this range, as they are when the response leaves.
    Data(Reth),
    /// The value that an atomic found.
    Original(u64),
    /// That an ATOMIC WRITE or a FLUSH is done.
    #[default]
    Empty,
}

impl Content {
    #[inline]
    fn packets(self, mtu: Mtu) -> u32 {
        match self {
            Self::Data(range) => mtu.packets(range.length),
            _ => 1,
        }
    }
}

/// The responder's record of one request that has a response of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reply {
    /// The PSNs that the request took when it was executed; none in an unused record.
    first: Psn,
    packets: u32,
    msn: u32,
    /// The response, and its first PSN. A repeated READ may ask for a part only.
    content: Content,
    start: Psn,
    /// The next PSN to send, while the response is owed.
    owed: Option<Psn>,
    repeated: bool,
}

impl Reply {
    /// The packet at `psn`, with up to `stride` packets' payload.
    #[inline]
    fn packet<H>(&self, cx: &Context<'_, H>, psn: Psn, stride: u32) -> Outgoing {
        let msn = self.msn;
        let read = |position| cx.response(psn, Response::Read { msn, position });
        match self.content {
            Content::Original(original) => cx.response(psn, Response::Atomic { msn, original }),
            Content::Empty => read(Position::ONLY),
            Content::Data(range) => {
                let mtu = cx.attributes.mtu;
                let Reth { rkey, iova, length } = range.skip(mtu.bytes_in(psn.since(self.start)));
                let following = mtu.packets(length).saturating_sub(stride);
                Outgoing {
                    source: (length > 0).then_some(Buffer::Remote { rkey, iova }),
                    length: length.min(mtu.bytes_in(stride)),
                    following,
                    ..read(Position::new(psn == self.start, following == 0))
                }
            }
        }
    }
}

/// A ring over [`Host::replies`], in which a record is named by its age: the newest has age 1.
#[derive(Default)]
pub(super) struct Replies {
    /// The index of the record to be used next, which is the oldest.
    head: usize,
    /// No record older than this is owed.
    oldest_owed: usize,
    /// The response to a READ is among those owed.
    reading: bool,
    batches: BatchTrial,
}

impl Replies {
    #[inline]
    pub(super) fn is_reading(&self) -> bool {
        self.reading
    }

    /// Whether another request would push out a response that is still owed.
    #[inline]
    pub(super) fn is_full(&self, depth: usize) -> bool {
        self.oldest_owed >= depth
    }

    #[inline]
    fn index(&self, age: usize, depth: usize) -> usize {
        let index = self.head.checked_sub(age);
        index.unwrap_or(self.head.wrapping_add(depth).wrapping_sub(age))
    }

    #[inline]
    fn record<'a>(&self, host: &'a mut impl Host, age: usize) -> Option<&'a mut Reply> {
        let records = host.replies();
        let index = self.index(age, records.len());
        records.get_mut(index)
    }

    /// The age of the record whose request took `psn`.
    fn find(&self, host: &mut impl Host, psn: Psn) -> Option<usize> {
        let covers = |reply: &mut Reply| psn.since(reply.first) < reply.packets;
        (0..host.replies().len())
            .map(|newer| newer.wrapping_add(1))
            .find(|&age| self.record(host, age).is_some_and(covers))
    }

    #[inline]
    fn mark_owed(&mut self, reply: &mut Reply, age: usize, from: Psn) {
        reply.owed = Some(from);
        self.oldest_owed = self.oldest_owed.max(age);
        self.reading |= matches!(reply.content, Content::Data(_));
    }

    /// Records the response to the new request at `psn`, and returns how many PSNs it takes.
    #[inline]
    pub(super) fn owe<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        psn: Psn,
        msn: u32,
        content: Content,
    ) -> u32 {
        let packets = content.packets(cx.attributes.mtu);
        let records = cx.host.replies();
        let index = if self.head < records.len() {
            self.head
        } else {
            0
        };
        if let Some(reply) = records.get_mut(index) {
            if reply.packets > 0 {
                // The peer could not have sent this request without that response.
                self.batches.delivered(reply.first.after(reply.packets));
            }
            *reply = Reply {
                first: psn,
                packets,
                msn,
                content,
                start: psn,
                ..Reply::default()
            };
            self.head = index.wrapping_add(1);
            self.mark_owed(reply, self.oldest_owed.wrapping_add(1), psn);
        }
        packets
    }

    /// Owes the response to the duplicate `request` again, if it matches a record.
    pub(super) fn owe_again<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        psn: Psn,
        request: Request,
    ) -> Result<(), Discard> {
        let age = self.find(cx.host, psn).ok_or(Discard::Stale)?;
        let reply = self.record(cx.host, age).ok_or(Discard::Stale)?;

        let room = reply.packets.saturating_sub(psn.since(reply.first));
        match (request, reply.content) {
            (Request::Read(range), Content::Data(_))
                if cx.attributes.mtu.packets(range.length) <= room =>
            {
                reply.content = Content::Data(range);
                reply.start = psn;
            }
            (Request::Atomic { .. }, Content::Original(_)) => {}
            (Request::AtomicWrite { .. } | Request::Flush { .. }, Content::Empty) => {}
            _ => return Err(Discard::Stale),
        }
        reply.repeated = true;
        self.mark_owed(reply, age, psn);
        self.batches.missed(psn);
        Ok(())
    }

    /// Owes the responses from `psn` on again, because they never left.
    fn withdraw(&mut self, host: &mut impl Host, psn: Psn) {
        self.batches.abandon();
        let Some(age) = self.find(host, psn) else {
            return;
        };
        let Some(refused) = self.record(host, age) else {
            return;
        };
        self.mark_owed(refused, age, psn);
        // A repeated response leaves alone, so it is never refused with another.
        if refused.repeated {
            return;
        }
        for newer in 1..age {
            if let Some(reply) = self.record(host, newer).filter(|reply| !reply.repeated) {
                self.mark_owed(reply, newer, reply.start);
            }
        }
    }

    /// Sends what is owed, oldest first, and leaves nothing in the sink. If a READ's memory is
    /// denied, owes nothing more and gives the PSN that could not be sent.
    #[inline]
    pub(super) fn transmit<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        sink: &mut impl Sink<H>,
    ) -> Result<Option<Psn>, SendError> {
        if self.oldest_owed == 0 {
            return Ok(None);
        }
        let result = self.fill(cx, sink);
        let result = sink.flush().map_err(SendError::Congested).and(result);
        match result {
            Ok(_) => (self.oldest_owed, self.reading) = (0, false),
            Err(SendError::Congested(psn)) => self.withdraw(cx.host, psn),
            Err(_) => {}
        }
        result
    }

    #[inline]
    fn fill<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        sink: &mut impl Sink<H>,
    ) -> Result<Option<Psn>, SendError> {
        while let Some(newer) = self.oldest_owed.checked_sub(1) {
            let reply = self.record(cx.host, self.oldest_owed).map(|reply| *reply);
            let Some((reply, psn)) = reply.and_then(|reply| Some((reply, reply.owed?))) else {
                self.oldest_owed = newer;
                continue;
            };

            let mut count = sink.stride();
            let mut packet = reply.packet(cx, psn, count);
            packet.alone = reply.repeated || !self.batches.allows_batches(cx.now);
            match sink.send(cx.host, &packet) {
                // A straggler must not end the connection: the READ may be long over, and its key
                // rightly gone. Only a requester that still waits takes notice of this NAK.
                Err(SendError::Fault(Fault::Denied)) if reply.repeated => {
                    let (msn, nak) = (reply.msn, Nak::RemoteAccess);
                    packet = cx.response(psn, Response::Nak { msn, nak });
                    sink.send(cx.host, &packet)?;
                    cx.host.count(Counter::AccessNakSent);
                }
                Err(SendError::Fault(Fault::Denied)) => return Ok(Some(psn)),
                sent => {
                    self.batches.sent(psn, sent?, cx);
                    if sent == Ok(Sent::Joined) && psn != reply.start {
                        let alike = packet.following.saturating_sub(1);
                        count = count.wrapping_add(sink.extend(cx.host, &packet, alike));
                    }
                }
            }
            if let Some(reply) = self.record(cx.host, self.oldest_owed) {
                reply.owed = (packet.following > 0).then_some(psn.after(count));
            }
        }
        Ok(None)
    }
}
