// SPDX-License-Identifier: GPL-2.0

//! One queue pair: its state, and the three roles that act in it.

use crate::completer::{Completer, Stop};
use crate::congestion::Congestion;
use crate::ecn::Notifier;
use crate::requester::Requester;
use crate::responder::Responder;
use crate::units::MILLISECOND;
use crate::wire::{Body, Header, Response, Service};
use crate::{
    Attributes, Counter, Discard, Event, Host, Identity, Nanos, Outgoing, Payload, Psn, Qpn,
    Reason, Receives, Rejected, SendError, Sink, Snapshot, State, Status,
};

/// The Q_Key of QP1.
const GSI_QKEY: u32 = 0x8001_0000;

/// How many requests of each queue one call flushes.
const FLUSH_BUDGET: usize = 256;
/// How often a queue pair in error looks for receives that were posted without notice.
const FLUSH_INTERVAL: Nanos = 500 * MILLISECOND;

/// What each role sees of its queue pair during one call.
pub(crate) struct Context<'a, H> {
    pub(crate) now: Nanos,
    pub(crate) state: State,
    pub(crate) identity: &'a Identity,
    pub(crate) attributes: &'a Attributes,
    pub(crate) host: &'a mut H,
}

impl<H> Context<'_, H> {
    #[inline]
    pub(crate) fn qkey(&self) -> u32 {
        match self.identity.qpn {
            Qpn::GSI => GSI_QKEY,
            _ => self.attributes.qkey,
        }
    }

    /// Whether a payload of `length` suits the path MTU: only the `last` of a message is not full.
    #[inline]
    pub(crate) fn is_well_sized<P: Payload<H>>(&self, length: u32, last: bool) -> bool {
        let mtu = self.attributes.mtu;
        let packets = mtu.packets(length);
        (packets == 1 || P::MAY_EXCEED_MTU) && (last || length == mtu.bytes_in(packets))
    }

    /// A response without a payload.
    #[inline]
    pub(crate) fn response(&self, psn: Psn, response: Response) -> Outgoing {
        self.bare_packet(psn, Body::Response(response))
    }

    /// A packet for the other end of a reliable connection, with nothing but headers.
    #[inline]
    pub(crate) fn bare_packet(&self, psn: Psn, body: Body) -> Outgoing {
        Outgoing {
            header: Header {
                service: Service::Rc,
                destination: self.attributes.peer,
                psn,
                solicited: false,
                ack_request: false,
                body,
            },
            source: None,
            length: 0,
            following: 0,
            alone: true,
        }
    }
}

/// Whether [`Transport::transmit`] did all that it could.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// Nothing is left but to wait: for a packet, a request, pages or the deadline.
    Done,
    /// A budget ran out: call it again soon.
    More,
}

/// The protocol state of one queue pair.
pub struct Transport {
    /// May be changed as the verbs allow: the MTU only while nothing is outstanding.
    pub attributes: Attributes,
    identity: Identity,
    state: State,
    requester: Requester,
    completer: Completer,
    responder: Responder,
    /// The event that the present state has yet to raise.
    pending_event: Option<Event>,
    /// When to try the sink again after congestion or, in error, to look for receives.
    resume: Option<Nanos>,
    congestion: Congestion,
    notifier: Notifier,
    last_error: Option<(Psn, Reason)>,
}

#[inline]
fn earlier(one: Option<Nanos>, other: Option<Nanos>) -> Option<Nanos> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

/// Borrows the fields of a [`Transport`] that its roles share, and leaves the roles free.
macro_rules! context {
    ($transport:ident, $now:ident, $host:ident) => {
        &mut Context {
            now: $now,
            state: $transport.state,
            identity: &$transport.identity,
            attributes: &$transport.attributes,
            host: $host,
        }
    };
}

impl Transport {
    /// A queue pair in the reset state.
    pub fn new(identity: Identity) -> Self {
        Self {
            attributes: Attributes::default(),
            identity,
            state: State::Reset,
            requester: Requester::default(),
            completer: Completer::default(),
            responder: Responder::default(),
            pending_event: None,
            resume: None,
            congestion: Congestion::default(),
            notifier: Notifier::default(),
            last_error: None,
        }
    }

    /// What was fixed at its creation.
    #[inline]
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The present state.
    #[inline]
    pub fn state(&self) -> State {
        self.state
    }

    /// Whether a send request has been begun and has not completed.
    #[inline]
    pub fn has_outstanding(&self) -> bool {
        !self.requester.is_idle()
    }

    /// Whether the send queue is to be drained and has not been yet.
    pub fn is_draining(&self) -> bool {
        self.state == State::Sqd && self.has_outstanding()
    }

    /// The PSN of the next new request to send.
    pub fn send_psn(&self) -> Psn {
        self.requester.frontier()
    }

    /// The PSN of the next request to receive.
    pub fn receive_psn(&self) -> Psn {
        self.responder.expected()
    }

    /// Where the requester stands.
    pub fn snapshot(&self) -> Snapshot {
        self.completer.snapshot(&self.requester)
    }

    /// At which PSN and why it last entered an error state. A reset does not clear this.
    pub fn last_error(&self) -> Option<(Psn, Reason)> {
        self.last_error
    }

    /// Sets the first PSN to send, before the queue pair becomes ready to send.
    pub fn set_send_psn(&mut self, psn: Psn) {
        self.requester = Requester::starting_at(psn);
        self.completer = Completer::starting_at(psn);
    }

    /// Sets the first PSN to receive, before the queue pair becomes ready to receive.
    pub fn set_receive_psn(&mut self, psn: Psn) {
        self.responder = Responder::starting_at(psn);
    }

    /// Moves to `state`, by a transition that the verbs allow. What follows from it happens in the
    /// next [`transmit`](Self::transmit). On a reset the host empties its queues and its replies.
    pub fn set_state(&mut self, state: State) {
        self.enter(state, self.completer.unacknowledged(), Reason::Requested);
    }

    /// Moves to the error state, because a completion was lost.
    pub fn lose_completion(&mut self) {
        let psn = self.completer.unacknowledged();
        self.enter(State::Error, psn, Reason::CompletionLost);
    }

    /// Moves to `state`, and keeps `psn` and `reason` if that is an error.
    fn enter(&mut self, state: State, psn: Psn, reason: Reason) {
        if state == self.state {
            return;
        }
        if matches!(state, State::Sqe | State::Error) {
            self.last_error = Some((psn, reason));
        }
        self.state = state;
        self.pending_event = None;
        match state {
            State::Reset => {
                *self = Self {
                    last_error: self.last_error,
                    ..Self::new(self.identity)
                }
            }
            State::Rtr if self.identity.service != Service::Ud => {
                self.pending_event = Some(Event::Established);
            }
            State::Sqe => self.set_send_psn(self.send_psn()),
            State::Error => {
                self.set_send_psn(self.send_psn());
                self.resume = None;
                let shared = self.identity.receives == Receives::Shared;
                self.pending_event = shared.then_some(Event::LastReceive);
            }
            _ => {}
        }
    }

    /// Asks for [`Event::Drained`] at the end of the present drain.
    pub fn notify_when_drained(&mut self) {
        if self.state == State::Sqd {
            self.pending_event = Some(Event::Drained);
        }
    }

    /// When to call [`transmit`](Self::transmit) if nothing else has happened by then.
    #[inline]
    pub fn deadline(&self) -> Option<Nanos> {
        let own = earlier(self.resume, self.responder.grace.deadline());
        earlier(own, self.completer.deadline())
    }

    /// Takes a packet that comes from the right address. Call [`transmit`](Self::transmit) after
    /// the last of a batch, to send the answers.
    #[inline]
    pub fn receive<H: Host>(
        &mut self,
        now: Nanos,
        host: &mut H,
        header: &Header,
        payload: &mut impl Payload<H>,
    ) -> Result<(), Rejected> {
        if header.service != self.identity.service {
            return Err(Discard::WrongService.into());
        }
        if !self.state.receives() {
            return Err(Discard::WrongState.into());
        }
        if self.state == State::Rtr {
            self.raise_pending(host);
        }

        let cx = context!(self, now, host);
        match header.body {
            Body::Request(request) => self.responder.receive(cx, header, request, payload),
            Body::CongestionNotice => {
                cx.host.count(Counter::CongestionNoticeReceived);
                self.completer.slow_down(&self.requester);
                Ok(())
            }
            Body::Response(response) => {
                cx.host.count(Counter::ResponseReceived);
                let requester = &mut self.requester;
                match (self.completer).receive(cx, requester, header.psn, response, payload) {
                    Ok(()) => {}
                    Err(Stop::Rejected(rejected)) => return Err(rejected),
                    Err(Stop::Failed(status)) => self.fail_oldest(host, status),
                    Err(Stop::WrongMtu) => {
                        host.complete_send(Err(Status::BadResponse));
                        self.enter(State::Error, header.psn, Reason::WrongMtu);
                        return Err(Discard::WrongMtu.into());
                    }
                }
                Ok(())
            }
        }
    }

    /// Notes that the packet just [received](Self::receive) bore the ECN mark of a congested queue.
    pub fn marked(&mut self, now: Nanos, header: &Header) {
        let carries_data = match header.body {
            Body::Request(_) => true,
            // It is our window that paces the responses to our READs.
            Body::Response(Response::Read { .. }) => {
                self.completer.slow_down(&self.requester);
                true
            }
            Body::Response(_) | Body::CongestionNotice => false,
        };
        if carries_data && self.identity.service == Service::Rc {
            self.notifier.marked(now);
        }
    }

    /// Owes the last acknowledgement again, for a sink that took it and then found no room.
    pub fn acknowledge_again(&mut self) {
        self.responder.owe_ack();
    }

    /// Acts on the timers, sends what is owed and what is posted, and flushes what is in error.
    pub fn transmit<H: Host>(
        &mut self,
        now: Nanos,
        host: &mut H,
        sink: &mut impl Sink<H>,
    ) -> Progress {
        let cx = context!(self, now, host);
        if let Err(status) = self.completer.expire(cx, &mut self.requester) {
            self.fail_oldest(host, status);
        }

        let mut more = false;
        self.responder.grace.expire(now);
        self.resume = self.resume.filter(|&resume| now < resume);
        if self.state.receives() && self.resume.is_none() {
            more |= self.respond(now, host, sink);
        }
        if matches!(self.state, State::Rts | State::Sqd) {
            more |= self.request(now, host, sink);
        }

        match self.state {
            State::Sqd if self.requester.is_idle() => self.raise_pending(host),
            State::Sqe | State::Error => more |= self.flush(now, host),
            _ => {}
        }
        if more {
            Progress::More
        } else {
            Progress::Done
        }
    }

    /// Runs the responder, and tells whether it has more to send.
    #[inline]
    fn respond<H: Host>(&mut self, now: Nanos, host: &mut H, sink: &mut impl Sink<H>) -> bool {
        let cx = context!(self, now, host);
        self.notifier.transmit(cx, sink);
        // An answer that can never leave must hide no error, nor keep a request from timing out.
        let expendable = self.responder.has_failed()
            || self.congestion.is_blocked(now) && cx.host.send_request(0).is_some();
        let outlet = &mut self.congestion.outlet(sink, now, expendable);
        match self.responder.transmit(cx, outlet) {
            Ok(()) => {
                if let Some((psn, reason)) = self.responder.report_failure(host) {
                    self.enter(State::Error, psn, reason);
                }
            }
            Err(SendError::Congested(_)) => self.wait_out_congestion(now, host),
            Err(error) => return error == SendError::Yield,
        }
        false
    }

    /// Runs the requester, and tells whether it has more to send.
    #[inline]
    fn request<H: Host>(&mut self, now: Nanos, host: &mut H, sink: &mut impl Sink<H>) -> bool {
        let cx = context!(self, now, host);
        let mut result = Ok(());
        if self.resume.is_none() && !self.completer.is_paused() {
            // A way that stays blocked is a dead path, and the retries are there to report one.
            let outlet = &mut self.congestion.outlet(sink, now, true);
            result = self.requester.transmit(cx, &mut self.completer, outlet);
        }

        // What has left is as good as acknowledged on an unreliable queue pair. Local operations
        // complete here on any.
        let finished = match self.identity.service {
            Service::Rc => self.completer.unacknowledged(),
            Service::Uc | Service::Ud => self.requester.next(),
        };
        let unblocked = self.completer.confirm(cx, &mut self.requester, finished);

        if let Some(status) = self.requester.oldest_failure() {
            self.fail_oldest(host, status);
        }
        match result {
            Ok(()) => unblocked && host.send_request(0).is_some(),
            Err(SendError::Congested(_)) => {
                self.wait_out_congestion(now, host);
                false
            }
            Err(error) => error == SendError::Yield,
        }
    }

    fn wait_out_congestion<H>(&mut self, now: Nanos, host: &mut H) {
        self.resume = Some(self.congestion.refused(now));
        let cx = context!(self, now, host);
        self.completer.postpone(cx, &self.requester);
    }

    /// Completes the oldest request with `status`, and stops the send queue behind it.
    fn fail_oldest(&mut self, host: &mut impl Host, status: Status) {
        host.complete_send(Err(status));
        let state = match self.identity.service {
            Service::Rc => State::Error,
            Service::Uc | Service::Ud => State::Sqe,
        };
        self.enter(state, self.completer.unacknowledged(), Reason::Send(status));
    }

    /// Flushes the queues that are in error, and tells whether the budget ran out first.
    fn flush(&mut self, now: Nanos, host: &mut impl Host) -> bool {
        let sends_left = (0..FLUSH_BUDGET).all(|_| {
            let posted = host.send_request(0).is_some();
            if posted {
                host.complete_send(Err(Status::Flushed));
            }
            posted
        });
        if self.state != State::Error {
            return sends_left;
        }

        let receives = self.identity.receives;
        let receives_left = (0..FLUSH_BUDGET).all(|_| self.responder.flush_one(host, receives));
        self.raise_pending(host);
        if receives == Receives::Silent && self.resume.is_none() {
            self.resume = Some(now.saturating_add(FLUSH_INTERVAL));
        }
        sends_left || receives_left
    }

    fn raise_pending(&mut self, host: &mut impl Host) {
        if let Some(event) = self.pending_event.take() {
            host.raise(event);
        }
    }
}
