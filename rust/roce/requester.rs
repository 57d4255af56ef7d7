// SPDX-License-Identifier: GPL-2.0

//! The requester: turns send requests into packets.

mod asking;

use self::asking::Asking;
use crate::batching::BatchTrial;
use crate::completer::Completer;
use crate::transport::Context;
use crate::wire::{Body, Header, Position, Request, Reth, Service, Trailer};
use crate::{
    Buffer, Counter, Fault, Host, Operation, Outgoing, Psn, SendError, SendRequest, Sent, Sink,
    State, Status, MAX_MESSAGE,
};

/// A READ is requested in pieces of this many packets, so that the window bounds its responses
/// too. The pieces never move, because a repeated request must lie within the original.
pub(crate) const READ_PIECE: u32 = 64;

/// How many local operations one call completes on the spot. No sink's budget counts them.
const LOCAL_BUDGET: u32 = 64;

/// A Q_Key with this bit stands for the queue pair's own.
const OWN_QKEY: u32 = 1 << 31;

/// The position of the requester in the send queue and in the sequence space.
#[derive(Default)]
pub(crate) struct Requester {
    /// The request that is being sent, counted from the oldest that has not completed.
    wqe_index: usize,
    /// The first PSN of that request.
    wqe_psn: Psn,
    /// The PSN of the next packet.
    next: Psn,
    /// The first PSN that has never been sent.
    frontier: Psn,
    /// How many requests have passed [`begin_send`](crate::Queues::begin_send).
    begun: usize,
    /// The request that failed. It completes when it has become the oldest; none after it is sent.
    failed: Option<(usize, Status)>,
    /// The request packets before `next` that await a response of their own.
    awaited: u8,
    asking: Asking,
    pub(crate) batches: BatchTrial,
}

impl Requester {
    pub(crate) fn starting_at(psn: Psn) -> Self {
        Self {
            wqe_psn: psn,
            next: psn,
            frontier: psn,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn next(&self) -> Psn {
        self.next
    }

    #[inline]
    pub(crate) fn frontier(&self) -> Psn {
        self.frontier
    }

    /// Whether every request that was begun has completed.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.begun == 0
    }

    pub(crate) fn outstanding(&self) -> usize {
        self.begun
    }

    /// The status of the oldest request, if that is the one that failed.
    #[inline]
    pub(crate) fn oldest_failure(&self) -> Option<Status> {
        self.failed
            .and_then(|(index, status)| (index == 0).then_some(status))
    }

    /// Continues at `psn`, within the oldest request, which starts at `oldest`.
    #[inline]
    pub(crate) fn seek(&mut self, oldest: Psn, psn: Psn) {
        self.wqe_index = 0;
        self.wqe_psn = oldest;
        self.next = psn;
        self.awaited = 0;
    }

    /// Takes back the packets from `psn` on, which never left.
    fn withdraw<H: Host>(&mut self, cx: &mut Context<'_, H>, psn: Psn) {
        let mtu = cx.attributes.mtu;
        self.batches.abandon();
        self.asking.withdrawn();
        while self.next != psn && (self.wqe_index > 0 || self.next != self.wqe_psn) {
            let sent = self.next.since(self.wqe_psn);
            if sent == 0 {
                self.wqe_index = self.wqe_index.saturating_sub(1);
            }
            let Some(Ok(request)) = cx.host.send_request(self.wqe_index) else {
                return;
            };
            if sent == 0 {
                self.wqe_psn = self.next.before(request.packets(mtu));
                continue;
            }
            let mut packets = sent.min(self.next.since(psn));
            if request.awaits_response() {
                packets = packets.min((sent.wrapping_sub(1) % READ_PIECE).wrapping_add(1));
                self.answered();
            }
            self.next = self.next.before(packets);
        }
    }

    /// The oldest request has completed, and every index moves down.
    #[inline]
    pub(crate) fn oldest_completed(&mut self) {
        self.wqe_index = self.wqe_index.saturating_sub(1);
        self.begun = self.begun.saturating_sub(1);
        self.failed = self
            .failed
            .and_then(|(index, status)| Some((index.checked_sub(1)?, status)));
    }

    /// A request packet has had its whole response.
    #[inline]
    pub(crate) fn answered(&mut self) {
        self.awaited = self.awaited.saturating_sub(1);
    }

    /// Sends until the queue, the window or the sink stops it, and leaves nothing in the sink.
    pub(crate) fn transmit<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        completer: &mut Completer,
        sink: &mut impl Sink<H>,
    ) -> Result<(), SendError> {
        let frontier = self.frontier;
        let mut result = self.fill(cx, completer, sink);
        if result.is_ok() && self.asking.has_deferred() && self.is_held_up(cx) {
            self.ask_again(cx, completer.unacknowledged());
            result = self.fill(cx, completer, sink);
        }
        let result = sink.flush().map_err(SendError::Congested).and(result);
        if let Err(SendError::Congested(psn)) = result {
            completer.congested();
            self.withdraw(cx, psn);
            self.frontier = frontier.later_of(self.next);
        }
        result
    }

    /// Whether something waits for the requests that have been sent.
    #[inline]
    fn is_held_up<H: Host>(&self, cx: &mut Context<'_, H>) -> bool {
        // A local operation has no packet of its own with which to ask.
        let newest = self.wqe_index.checked_sub(1);
        cx.state != State::Rts
            || cx.host.send_request(self.wqe_index).is_some()
            || newest.is_some_and(|index| !cx.host.can_wait(index))
    }

    /// Whether the peer is silent only because nothing from `unacknowledged` on has asked.
    #[inline]
    pub(crate) fn has_not_asked(&self, unacknowledged: Psn) -> bool {
        self.asking.has_deferred() && self.asking.unasked() >= self.frontier.since(unacknowledged)
    }

    /// Steps back over the last packet, which asks when it is sent again.
    pub(crate) fn ask_again<H: Host>(&mut self, cx: &mut Context<'_, H>, unacknowledged: Psn) {
        self.asking.settled();
        if self.next == self.frontier && self.next != unacknowledged {
            cx.host.count(Counter::RepeatForAck);
            self.withdraw(cx, self.next.before(1));
        }
    }

    #[inline]
    fn fill<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        completer: &mut Completer,
        sink: &mut impl Sink<H>,
    ) -> Result<(), SendError> {
        let mut local_budget = 0..LOCAL_BUDGET;
        while let Some(request) = self.current(cx) {
            let packets = request.packets(cx.attributes.mtu);
            if self.next.since(self.wqe_psn) >= packets {
                self.wqe_index = self.wqe_index.wrapping_add(1);
                self.wqe_psn = self.next;
                // A local operation with nothing before it is done, and the next may wait for that.
                if packets == 0 && self.wqe_index == 1 && local_budget.next().is_some() {
                    completer.confirm(cx, self, completer.unacknowledged());
                }
                continue;
            }
            let Some(count) = self.allowance(cx, &request, completer, sink.stride()) else {
                break;
            };
            match self.send(cx, &request, count, completer, sink) {
                Ok(()) => {}
                Err(SendError::Fault(Fault::Denied)) => self.fail(Status::LocalProtection),
                Err(SendError::BadAddress) => self.fail(Status::LocalOperation),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn fail(&mut self, status: Status) {
        self.failed = Some((self.wqe_index, status));
    }

    /// The request at `wqe_index`, begun if it is new, or `None` if there is none to go on with.
    #[inline]
    fn current<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Option<SendRequest> {
        let is_new = self.wqe_index >= self.begun;
        let has_failed = self.failed.is_some_and(|(at, _)| self.wqe_index >= at);
        if has_failed || is_new && cx.state != State::Rts {
            return None;
        }

        let mut request = cx.host.send_request(self.wqe_index)?;
        if let Ok(parsed) = request {
            if self.must_wait(&parsed) {
                return None;
            }
            if is_new {
                request = self.begin(cx, parsed);
            }
        }
        request.map_err(|status| self.fail(status)).ok()
    }

    #[inline]
    fn must_wait(&self, request: &SendRequest) -> bool {
        match request.operation {
            Operation::Revoke => self.wqe_index > 0,
            _ => request.fence && self.awaited > 0 && self.next == self.wqe_psn,
        }
    }

    #[inline]
    fn begin<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        request: SendRequest,
    ) -> Result<SendRequest, Status> {
        if !request.suits(cx.identity.service)
            || request.awaits_response() && cx.attributes.max_rd_atomic == 0
        {
            return Err(Status::LocalOperation);
        }
        let is_atomic = matches!(request.operation, Operation::Atomic { .. });
        if request.length > MAX_MESSAGE || is_atomic && request.length < 8 {
            return Err(Status::LocalLength);
        }
        cx.host.begin_send(self.wqe_index)?;
        self.begun = self.begun.wrapping_add(1);
        Ok(request)
    }

    /// How many PSNs the next packet may take, or `None` if it must wait for an answer.
    #[inline]
    fn allowance<H>(
        &self,
        cx: &Context<'_, H>,
        request: &SendRequest,
        completer: &Completer,
        stride: u32,
    ) -> Option<u32> {
        let sent = self.next.since(self.wqe_psn);
        let remaining = request.packets(cx.attributes.mtu).saturating_sub(sent);
        let room = completer.room(self.next);
        if !request.awaits_response() {
            // A window that has shrunk must not shut before an acknowledgement is asked for.
            let room = room.max(self.asking.unasked().min(1));
            return (room > 0).then_some(remaining.min(room).min(stride));
        }
        let piece = remaining.min(READ_PIECE.wrapping_sub(sent % READ_PIECE));
        let fits = piece <= room || self.next == completer.unacknowledged();
        (fits && self.awaited < cx.attributes.max_rd_atomic).then_some(piece)
    }

    /// Sends the packet that takes the next `count` PSNs.
    #[inline]
    fn send<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        request: &SendRequest,
        mut count: u32,
        completer: &mut Completer,
        sink: &mut impl Sink<H>,
    ) -> Result<(), SendError> {
        let is_repeat = self.next != self.frontier;
        let room = completer.room(self.next).saturating_sub(count);
        let unasked = self.asking.unasked().saturating_add(count);

        let mut packet = self.packet(cx, request, count);
        let ends_message = packet.following == 0;
        let is_reliable = cx.identity.service == Service::Rc;
        let asks = is_reliable
            && (room == 0
                || unasked >= completer.ack_interval()
                || ends_message
                    && (is_repeat || sink.stride() > 1 || !self.may_defer(cx, request)));
        packet.header.ack_request = asks;
        packet.alone = is_repeat || !self.batches.allows_batches(cx.now);

        // IBTA has a datagram above the MTU complete as if it had been sent.
        if cx.identity.service != Service::Ud || request.length <= cx.attributes.mtu.bytes() {
            let sent = sink.send(cx.host, &packet)?;
            self.batches.sent(self.next, sent, cx);
            if sent == Sent::Joined && !asks && self.next != self.wqe_psn {
                // The packet that ends the message or has to ask is not like this one.
                let until_due = completer.ack_interval().saturating_sub(unasked);
                let alike = packet.following.min(room).min(until_due).saturating_sub(1);
                count = count.wrapping_add(sink.extend(cx.host, &packet, alike));
            }
        } else {
            cx.host.count(Counter::LongDatagram);
        }

        if asks && self.has_not_asked(completer.unacknowledged()) {
            completer.postpone(cx, self);
        }
        (self.asking).sent(cx.now, count, asks, ends_message && is_reliable);
        if request.awaits_response() {
            self.awaited = self.awaited.saturating_add(1);
        }
        let is_timed = asks && !is_repeat;
        completer.sent(cx, is_timed.then_some(self.next));
        self.next = self.next.after(count);
        self.frontier = self.frontier.later_of(self.next);
        Ok(())
    }

    /// Whether `request` can do without an acknowledgement of its own.
    #[inline]
    fn may_defer<H: Host>(&self, cx: &Context<'_, H>, request: &SendRequest) -> bool {
        self.asking.is_streaming(cx.now)
            && cx.attributes.allows_probes()
            && !request.awaits_response()
            && cx.host.can_wait(self.wqe_index)
    }

    /// The part of `request` that takes the next `count` PSNs.
    #[inline]
    fn packet<H>(&self, cx: &Context<'_, H>, request: &SendRequest, count: u32) -> Outgoing {
        let mtu = cx.attributes.mtu;
        let sent = self.next.since(self.wqe_psn);
        let following = (request.packets(mtu).saturating_sub(sent)).saturating_sub(count);
        let position = Position::new(sent == 0, following == 0);
        let offset = mtu.bytes_in(sent);
        let length = (request.length.saturating_sub(offset)).min(mtu.bytes_in(count));
        let range = |rkey, iova, length| Reth { iova, rkey, length };

        let mut destination = cx.attributes.peer;
        let mut consumes_receive = position.last;
        let body = match request.operation {
            Operation::Send(trailer) => Request::Send {
                position,
                trailer: if position.last {
                    trailer
                } else {
                    Trailer::None
                },
            },
            Operation::Datagram {
                qpn,
                qkey,
                immediate,
            } => {
                destination = qpn;
                Request::Datagram {
                    qkey: if qkey & OWN_QKEY == 0 {
                        qkey
                    } else {
                        cx.qkey()
                    },
                    source: cx.identity.qpn,
                    immediate,
                }
            }
            Operation::Write {
                rkey,
                iova,
                immediate,
            } => {
                consumes_receive &= immediate.is_some();
                Request::Write {
                    target: position.first.then_some(range(rkey, iova, request.length)),
                    last: position.last,
                    immediate: immediate.filter(|_| position.last),
                }
            }
            Operation::Read { rkey, iova } => {
                Request::Read(range(rkey, iova.after(offset), length))
            }
            Operation::Atomic { rkey, iova, atomic } => Request::Atomic { rkey, iova, atomic },
            Operation::AtomicWrite { rkey, iova, value } => Request::AtomicWrite {
                target: range(rkey, iova, 8),
                value,
            },
            Operation::Flush { rkey, iova, flush } => Request::Flush {
                range: range(rkey, iova, request.length),
                flush,
            },
            // These take no PSN and never get here; an empty READ would harm nothing.
            Operation::Grant | Operation::Revoke => Request::Read(Reth::default()),
        };

        let has_payload = !request.awaits_response();
        let index = self.wqe_index;
        Outgoing {
            header: Header {
                service: cx.identity.service,
                destination,
                psn: self.next,
                solicited: request.solicited && has_payload && consumes_receive,
                ack_request: false,
                body: Body::Request(body),
            },
            source: has_payload.then_some(Buffer::Send { index, offset }),
            length: if has_payload { length } else { 0 },
            following: if has_payload { following } else { 0 },
            alone: false,
        }
    }
}
