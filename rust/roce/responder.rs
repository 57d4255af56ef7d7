// SPDX-License-Identifier: GPL-2.0

//! The responder: executes the peer's requests, each once and in order.
//!
//! Receiving a packet sends nothing. It leaves answers owed, and [`Responder::transmit`] pays them,
//! so a batch of requests costs one acknowledgement and a full qdisc loses none.

mod execute;
mod grace;
mod replies;

pub use self::replies::Reply;

use self::execute::{Message, Refusal};
use self::grace::Grace;
use self::replies::Replies;
use crate::failure::Failure;
use crate::transport::Context;
use crate::wire::{Header, Nak, Request, Response, Service};
use crate::{
    Counter, Discard, Host, Payload, Psn, Queues, Reason, Receives, Rejected, SendError, Sink,
    Status,
};

#[derive(Default)]
pub(crate) struct Responder {
    /// The PSN of the next request.
    expected: Psn,
    /// How many messages have been executed.
    msn: u32,
    /// The message that has begun and not ended.
    message: Option<Message>,
    /// The capacity of the receive that we hold.
    receive: Option<u32>,
    /// The last SEND or WRITE packet that was executed. An ACK names this and no later PSN, as the
    /// C driver takes the ACK of a READ for its data.
    acknowledged: Psn,
    ack_owed: bool,
    /// A NAK for `expected` that has not been sent.
    nak_owed: Option<Nak>,
    /// `expected` has had its NAK, and what follows it is dropped in silence.
    refusing: bool,
    /// What will end the queue pair, and at which PSN, once the earlier answers have left.
    failure: Option<(Psn, Failure)>,
    replies: Replies,
    pub(crate) grace: Grace,
}

impl Responder {
    pub(crate) fn starting_at(psn: Psn) -> Self {
        Self {
            expected: psn,
            acknowledged: psn.before(1),
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn expected(&self) -> Psn {
        self.expected
    }

    pub(crate) fn owe_ack(&mut self) {
        self.ack_owed = true;
    }

    /// Takes a packet from a requester.
    #[inline]
    pub(crate) fn receive<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        header: &Header,
        request: Request,
        payload: &mut impl Payload<H>,
    ) -> Result<(), Rejected> {
        if self.failure.is_some() {
            return Err(Discard::WrongState.into());
        }
        let reliable = cx.identity.service == Service::Rc;
        if !reliable {
            self.resynchronise(cx, header.psn, request);
        } else if header.psn.precedes(self.expected) {
            return self.repeat(cx, header.psn, request);
        } else if header.psn != self.expected {
            if !self.refusing {
                cx.host.count(Counter::OutOfSequenceRequest);
                self.refuse(Nak::Sequence);
            }
            return Err(Discard::OutOfSequence.into());
        }

        match self.execute(cx, header, request, payload) {
            Ok(packets) => {
                self.expected = self.expected.after(packets);
                self.nak_owed = None;
                self.refusing = false;
                Ok(())
            }
            Err(Refusal::Rejected(rejected)) => Err(rejected),
            Err(Refusal::NoReceive) if reliable => {
                if self.grace.allows(cx.now, cx.attributes) {
                    return Err(Rejected::Later);
                }
                cx.host.count(Counter::RnrNakSent);
                self.refuse(Nak::ReceiverNotReady(cx.attributes.min_rnr_timer));
                Ok(())
            }
            Err(Refusal::NoReceive) => self.abandon_message(cx, payload, Discard::NoReceive),
            Err(Refusal::Invalid(failure)) if !reliable => {
                let cause = match failure.reason {
                    Reason::WrongMtu => Discard::WrongMtu,
                    Reason::AccessViolation => Discard::Denied,
                    _ => Discard::BrokenMessage,
                };
                self.abandon_message(cx, payload, cause)
            }
            Err(Refusal::Invalid(failure) | Refusal::BadReceive(failure)) => {
                self.failure = Some((header.psn, failure));
                // Its NAK is that of any invalid request, and would not tell.
                match failure.reason {
                    Reason::WrongMtu => Err(Discard::WrongMtu.into()),
                    _ => Ok(()),
                }
            }
        }
    }

    /// Without retransmission a gap costs the message that it is in, and no other.
    #[inline]
    fn resynchronise<H: Host>(&mut self, cx: &mut Context<'_, H>, psn: Psn, request: Request) {
        if psn != self.expected && cx.identity.service == Service::Uc {
            cx.host.count(Counter::Gap);
        }
        if psn != self.expected || execute::begins_message(request) {
            self.message = None;
        }
        self.expected = psn;
    }

    /// Passes over a packet, so that the next one is not taken for the end of a gap.
    fn abandon_message<H, P: Payload<H>>(
        &mut self,
        cx: &Context<'_, H>,
        payload: &P,
        cause: Discard,
    ) -> Result<(), Rejected> {
        self.message = None;
        self.expected = self.expected.after(match P::MAY_EXCEED_MTU {
            true => cx.attributes.mtu.packets(payload.length()),
            false => 1,
        });
        Err(cause.into())
    }

    fn refuse(&mut self, nak: Nak) {
        self.nak_owed = Some(nak);
        self.refusing = true;
    }

    /// A request that was executed before is answered again, and not executed.
    fn repeat<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        psn: Psn,
        request: Request,
    ) -> Result<(), Rejected> {
        cx.host.count(Counter::DuplicateRequest);
        if let Request::Send { .. } | Request::Write { .. } = request {
            self.ack_owed = true;
            return Ok(());
        }
        Ok(self.replies.owe_again(cx, psn, request)?)
    }

    /// Sends the answers that are owed, in the order of their PSNs, and leaves none in the sink.
    #[inline]
    pub(crate) fn transmit<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        sink: &mut impl Sink<H>,
    ) -> Result<(), SendError> {
        // The key was invalidated after the READ was accepted.
        if let Some(denied) = self.replies.transmit(cx, sink)? {
            self.failure = Some((denied, Failure::ACCESS_VIOLATION));
        }

        let msn = self.msn;
        let (psn, response) = match (self.failure, self.nak_owed) {
            (Some((psn, Failure { nak, .. })), _) => (psn, Response::Nak { msn, nak }),
            (None, Some(nak)) => (self.expected, Response::Nak { msn, nak }),
            (None, None) if self.ack_owed => (self.acknowledged, Response::Ack { msn }),
            (None, None) => return Ok(()),
        };
        if cx.identity.service == Service::Rc {
            sink.send(cx.host, &cx.response(psn, response))?;
            sink.flush().map_err(SendError::Congested)?;
            if let Some((_, failure)) = self.failure {
                cx.host.count(match failure.nak {
                    Nak::RemoteAccess => Counter::AccessNakSent,
                    Nak::RemoteOperation => Counter::OperationNakSent,
                    _ => Counter::InvalidNakSent,
                });
            }
        }
        self.nak_owed = None;
        self.ack_owed = false;
        Ok(())
    }

    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Reports the failure that ends the queue pair, if there is one, and gives its PSN and reason.
    #[inline]
    pub(crate) fn report_failure(&mut self, host: &mut impl Host) -> Option<(Psn, Reason)> {
        let (psn, failure) = self.failure.take()?;
        match self.receive.take() {
            Some(_) => host.complete_receive(Err(failure.status)),
            None => host.raise(failure.event),
        }
        Some((psn, failure.reason))
    }

    /// Flushes one receive, and tells whether there was one.
    pub(crate) fn flush_one(&mut self, queues: &mut impl Queues, receives: Receives) -> bool {
        let found = self.receive.take().is_some()
            || receives != Receives::Shared && queues.take_receive().is_some();
        if found {
            queues.complete_receive(Err(Status::Flushed));
        }
        found
    }
}
