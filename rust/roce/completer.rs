// SPDX-License-Identifier: GPL-2.0

//! The completer: turns acknowledgements and responses into completions, and silence into retries.

mod retry;
mod window;

use self::retry::{Expiry, RetryTimer};
use self::window::Window;
use crate::requester::{Requester, READ_PIECE};
use crate::transport::Context;
use crate::wire::{Nak, Response, Service};
use crate::{
    Buffer, Counter, Discard, Fault, Host, Nanos, Operation, Payload, Psn, Rejected, Snapshot,
    Status,
};

/// In a long message, at least one packet in this many asks for an acknowledgement.
const MAX_ACK_INTERVAL: u32 = 128;

/// Why the completer did not simply take a packet.
pub(crate) enum Stop {
    Rejected(Rejected),
    /// The oldest request has failed.
    Failed(Status),
    /// So it has, because its response is cut to another path MTU.
    WrongMtu,
}

impl From<Fault> for Stop {
    #[inline]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Denied => Self::Failed(Status::LocalProtection),
            Fault::Pending => Self::Rejected(Rejected::Later),
        }
    }
}

/// How the request ends, if `nak` allows no retry.
fn fatal(nak: Nak) -> Option<Status> {
    match nak {
        Nak::Sequence | Nak::ReceiverNotReady(_) => None,
        Nak::InvalidRequest => Some(Status::RemoteInvalidRequest),
        Nak::RemoteAccess => Some(Status::RemoteAccess),
        Nak::RemoteOperation => Some(Status::RemoteOperation),
    }
}

/// How far the peer has confirmed the requester's packets.
#[derive(Default)]
pub(crate) struct Completer {
    /// The first PSN of the oldest request.
    oldest: Psn,
    /// The first PSN that the peer has not confirmed.
    unacknowledged: Psn,
    /// The requester has gone back to `unacknowledged`, so more signs of that loss are old news.
    recovering: bool,
    /// The window has been cut for a congestion mark, and is not cut again until this is confirmed.
    slowed_until: Option<Psn>,
    /// A fatal NAK that came before an earlier response. The peer will not send it again.
    refusal: Option<(Psn, Status)>,
    timer: RetryTimer,
    window: Window,
}

impl Completer {
    pub(crate) fn starting_at(psn: Psn) -> Self {
        Self {
            oldest: psn,
            unacknowledged: psn,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn unacknowledged(&self) -> Psn {
        self.unacknowledged
    }

    /// How many packets the window has room for, from `next` on.
    #[inline]
    pub(crate) fn room(&self, next: Psn) -> u32 {
        let in_flight = next.since(self.unacknowledged);
        self.window.size().saturating_sub(in_flight)
    }

    /// How often to ask for an acknowledgement, so that the window stays open.
    #[inline]
    pub(crate) fn ack_interval(&self) -> u32 {
        (self.window.size() / 4).min(MAX_ACK_INTERVAL)
    }

    /// Whether the requester is waiting out an RNR NAK.
    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.timer.is_paused()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Nanos> {
        self.timer.deadline()
    }

    pub(crate) fn snapshot(&self, requester: &Requester) -> Snapshot {
        let (retries, rnr_retries) = self.timer.spent();
        Snapshot {
            next: requester.next(),
            outstanding: requester.outstanding(),
            unacknowledged: self.unacknowledged,
            window: self.window.size(),
            round_trip: self.timer.round_trip(),
            retries,
            rnr_retries,
        }
    }

    /// The requester has sent a packet, whose answer measures the round trip if it is `timed`.
    #[inline]
    pub(crate) fn sent<H>(&mut self, cx: &Context<'_, H>, timed: Option<Psn>) {
        if cx.identity.service == Service::Rc {
            self.timer.sent(cx.now, cx.attributes, timed);
        }
    }

    /// The way out has refused some of the requester's packets.
    pub(crate) fn congested(&mut self) {
        self.window.shrink();
        self.timer.forget_sample();
    }

    /// A queue on the path is filling up. The window is cut at most once a round trip.
    pub(crate) fn slow_down(&mut self, requester: &Requester) {
        if self.slowed_until.is_none() && self.unacknowledged != requester.frontier() {
            self.slowed_until = Some(requester.frontier());
            self.window.shrink();
        }
    }

    /// Starts the wait for an answer anew. While we cannot send, silence is not the peer's fault.
    pub(crate) fn postpone<H>(&mut self, cx: &Context<'_, H>, requester: &Requester) {
        self.timer.stop();
        self.await_answer(cx, requester);
    }

    #[inline]
    fn await_answer<H>(&mut self, cx: &Context<'_, H>, requester: &Requester) {
        if self.unacknowledged != requester.frontier() {
            self.sent(cx, None);
        }
    }

    /// Takes a packet from the responder.
    pub(crate) fn receive<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        psn: Psn,
        response: Response,
        payload: &mut impl Payload<H>,
    ) -> Result<(), Stop> {
        if psn.since(self.unacknowledged) >= requester.frontier().since(self.unacknowledged) {
            if let Response::Read { .. } = response {
                // What we await is queued behind these duplicates, and asking again would add more.
                self.postpone(cx, requester);
            }
            return Err(Stop::Rejected(Discard::Stale.into()));
        }

        // Any answer says that the requests before it were executed.
        let confirmed = match response {
            Response::Ack { .. } => psn.after(1),
            _ => psn,
        };
        self.confirm(cx, requester, confirmed);
        if let Response::Nak { nak, .. } = response {
            cx.host.count(match nak {
                // A duplicate of the NAK that we are waiting out costs no retry.
                Nak::ReceiverNotReady(_) if self.is_paused() => {
                    return Err(Stop::Rejected(Discard::Stale.into()))
                }
                Nak::ReceiverNotReady(_) => Counter::RnrNakReceived,
                Nak::Sequence => Counter::SequenceNakReceived,
                Nak::InvalidRequest => Counter::InvalidNakReceived,
                Nak::RemoteAccess => Counter::AccessNakReceived,
                Nak::RemoteOperation => Counter::OperationNakReceived,
            });
        }
        if self.unacknowledged != confirmed {
            // One of those has a response of its own, which is lost or has been overtaken.
            if let Response::Nak { nak, .. } = response {
                self.refusal = self.refusal.or(fatal(nak).map(|status| (psn, status)));
            }
            return (self.recover(cx, requester, Counter::ResponseRetry)).map_err(Stop::Failed);
        }

        match response {
            Response::Ack { .. } => Ok(()),
            Response::Nak { nak, .. } => self.refused(cx, requester, nak).map_err(Stop::Failed),
            _ => {
                self.place(cx, requester, response, payload)?;
                self.heed_refusal(cx, requester).map_err(Stop::Failed)
            }
        }
    }

    /// Fails the request that was refused early, if no response before it is missing any more.
    #[inline]
    fn heed_refusal<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
    ) -> Result<(), Status> {
        let Some((psn, status)) = self.refusal else {
            return Ok(());
        };
        self.confirm(cx, requester, psn);
        match self.unacknowledged == psn {
            true => Err(status),
            false => Ok(()),
        }
    }

    /// Completes what the PSNs before `end` finish, up to a request that awaits its response.
    /// Tells whether that moved anything on.
    pub(crate) fn confirm<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        end: Psn,
    ) -> bool {
        self.advance(cx, requester, 0, end)
    }

    /// As [`confirm`](Self::confirm), after `answered` PSNs whose response has been placed.
    fn advance<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        answered: u32,
        end: Psn,
    ) -> bool {
        let mut completed = false;
        let before = self.unacknowledged;
        self.unacknowledged = before.after(answered);

        while !requester.is_idle() {
            let Some(Ok(request)) = cx.host.send_request(0) else {
                break;
            };
            let request_end = self.oldest.after(request.packets(cx.attributes.mtu));
            if !request.awaits_response() {
                let missing = request_end.since(self.unacknowledged);
                let covered = end.since(self.unacknowledged);
                self.unacknowledged = self.unacknowledged.after(missing.min(covered));
            }
            if self.unacknowledged != request_end {
                break;
            }
            self.oldest = request_end;
            requester.oldest_completed();
            cx.host.complete_send(Ok(()));
            completed = true;
        }

        if self.unacknowledged != before {
            self.progressed(cx, requester, self.unacknowledged.since(before));
        }
        completed || self.unacknowledged != before
    }

    #[inline]
    fn progressed<H>(&mut self, cx: &Context<'_, H>, requester: &mut Requester, packets: u32) {
        if requester.next().precedes(self.unacknowledged) {
            // The first transmission has overtaken the second.
            requester.seek(self.oldest, self.unacknowledged);
        }
        requester.batches.delivered(self.unacknowledged);
        self.recovering = false;
        self.slowed_until = (self.slowed_until).filter(|&psn| !psn.precedes(self.unacknowledged));
        self.refusal = (self.refusal).filter(|(psn, _)| !psn.precedes(self.unacknowledged));
        self.window.grow(packets, cx.attributes.mtu);
        self.timer.progressed(cx.now, self.unacknowledged);
        self.await_answer(cx, requester);
    }

    /// Takes the next part of the oldest request's own response.
    fn place<H: Host, P: Payload<H>>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        response: Response,
        payload: &mut P,
    ) -> Result<(), Stop> {
        const BAD_RESPONSE: Stop = Stop::Failed(Status::BadResponse);
        let Some(Ok(request)) = cx.host.send_request(0) else {
            return Err(BAD_RESPONSE);
        };
        let mtu = cx.attributes.mtu;
        let length = payload.length();
        let packets = mtu.packets(length);
        let done = self.unacknowledged.since(self.oldest);
        let offset = mtu.bytes_in(done);
        let to = Buffer::Send { index: 0, offset };

        let is_whole = match (request.operation, response) {
            // A repeated READ is answered from FIRST or from MIDDLE on, so only the end is checked.
            (Operation::Read { .. }, Response::Read { position, .. }) => {
                let remaining = request.length.saturating_sub(offset);
                let piece = mtu.bytes_in(READ_PIECE.wrapping_sub(done % READ_PIECE));
                let due = remaining.min(piece);
                if !cx.is_well_sized::<P>(length, position.last) {
                    return Err(Stop::WrongMtu);
                }
                if length > due || position.last != (length == due) {
                    return Err(BAD_RESPONSE);
                }
                payload.place(cx.host, to, length == remaining)?;
                position.last
            }
            (Operation::Atomic { .. }, Response::Atomic { original, .. }) if length == 0 => {
                cx.host.write(to, &original.to_ne_bytes())?;
                true
            }
            (Operation::AtomicWrite { .. } | Operation::Flush { .. }, Response::Read { .. })
                if length == 0 =>
            {
                true
            }
            _ => return Err(BAD_RESPONSE),
        };

        if is_whole {
            requester.answered();
        }
        self.advance(cx, requester, packets, self.unacknowledged.after(packets));
        Ok(())
    }

    fn refused<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        nak: Nak,
    ) -> Result<(), Status> {
        match nak {
            Nak::Sequence => self.recover(cx, requester, Counter::NakRetry),
            Nak::ReceiverNotReady(code) => {
                if !self.timer.pause(cx.now, cx.attributes, code) {
                    cx.host.count(Counter::RnrRetryExceeded);
                    return Err(Status::RnrRetryExceeded);
                }
                requester.batches.abandon();
                self.window.close();
                self.go_back(requester);
                Ok(())
            }
            _ => fatal(nak).map_or(Ok(()), Err),
        }
    }

    /// The peer has shown that the packet `unacknowledged`, or its response, was lost.
    fn recover<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
        cause: Counter,
    ) -> Result<(), Status> {
        if self.recovering {
            return Ok(());
        }
        self.spend_retry(cx, cause)?;
        requester.batches.missed(self.unacknowledged);
        self.lost(requester);
        Ok(())
    }

    /// Acts on the timers that have run out.
    #[inline]
    pub(crate) fn expire<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        requester: &mut Requester,
    ) -> Result<(), Status> {
        match self.timer.expire(cx.now) {
            None => return Ok(()),
            Some(Expiry::Overdue) if requester.has_not_asked(self.unacknowledged) => {
                requester.ask_again(cx, self.unacknowledged);
                return Ok(());
            }
            // The peer may merely be slow, so the window keeps its size for when it answers.
            Some(Expiry::Overdue) => {
                cx.host.count(Counter::Probe);
                self.go_back(requester);
            }
            Some(Expiry::Timeout) => {
                self.spend_retry(cx, Counter::TimeoutRetry)?;
                self.lost(requester);
            }
        }
        self.window.close();
        Ok(())
    }

    fn spend_retry<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        cause: Counter,
    ) -> Result<(), Status> {
        if !self.timer.retry(cx.now, cx.attributes) {
            cx.host.count(Counter::RetryExceeded);
            return Err(Status::RetryExceeded);
        }
        cx.host.count(cause);
        Ok(())
    }

    fn lost(&mut self, requester: &mut Requester) {
        if !self.recovering {
            self.window.shrink();
        }
        self.go_back(requester);
    }

    fn go_back(&mut self, requester: &mut Requester) {
        self.recovering = true;
        self.timer.forget_sample();
        requester.seek(self.oldest, self.unacknowledged);
    }
}
