// SPDX-License-Identifier: GPL-2.0

//! The checks and effects of a request that has arrived in its turn.
//!
//! Nothing here moves on before its last fallible step, so a packet that must wait for pages can
//! simply be executed again.

use super::replies::Content;
use super::Responder;
use crate::failure::Failure;
use crate::transport::Context;
use crate::wire::{Header, Position, Request, Reth, Service, Trailer, GRH_LEN};
use crate::{
    Arrival, Buffer, Discard, Fault, Host, Mtu, Payload, Qpn, Received, Rejected, Rights, Status,
    MAX_MESSAGE,
};

/// A message of which more packets are due.
#[derive(Clone, Copy)]
pub(super) enum Message {
    Send { received: u32 },
    Write { rest: Reth, length: u32 },
}

/// Why a request was not executed.
pub(super) enum Refusal {
    Rejected(Rejected),
    NoReceive,
    /// The request is at fault. Only a reliable queue pair dies of it.
    Invalid(Failure),
    /// The receive is at fault.
    BadReceive(Failure),
}

const INVALID_REQUEST: Refusal = Refusal::Invalid(Failure::INVALID_REQUEST);
const LATER: Refusal = Refusal::Rejected(Rejected::Later);

#[inline]
fn require(condition: bool) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(INVALID_REQUEST)
}

#[inline]
fn require_mtu(suits: bool) -> Result<(), Refusal> {
    (suits.then_some(())).ok_or(Refusal::Invalid(Failure::WRONG_MTU))
}

/// A fault in memory that the peer named.
#[inline]
fn remote(fault: Fault) -> Refusal {
    match fault {
        Fault::Denied => Refusal::Invalid(Failure::ACCESS_VIOLATION),
        Fault::Pending => LATER,
    }
}

/// A fault in the buffer of a receive.
#[inline]
fn local(fault: Fault) -> Refusal {
    match fault {
        Fault::Denied => Refusal::BadReceive(Failure::bad_receive(Status::LocalProtection)),
        Fault::Pending => LATER,
    }
}

#[inline]
pub(super) fn begins_message(request: Request) -> bool {
    match request {
        Request::Send { position, .. } => position.first,
        Request::Write { target, .. } => target.is_some(),
        _ => true,
    }
}

/// Checks that both the queue pair and the key let the peer at `range`.
#[inline]
fn authorise<H: Host>(cx: &mut Context<'_, H>, range: Reth, rights: Rights) -> Result<(), Refusal> {
    require(cx.attributes.rights.contains(rights) && range.length <= MAX_MESSAGE)?;
    // An empty transfer needs no key.
    if range.length > 0 {
        cx.host.check(range, rights).map_err(remote)?;
    }
    Ok(())
}

impl Responder {
    /// Executes `request`, and returns how many PSNs it took.
    #[inline]
    pub(super) fn execute<H: Host, P: Payload<H>>(
        &mut self,
        cx: &mut Context<'_, H>,
        header: &Header,
        request: Request,
        payload: &mut P,
    ) -> Result<u32, Refusal> {
        // A READ reads as its response leaves, and must not see what was requested after it.
        if self.replies.is_reading() && !matches!(request, Request::Read(_)) {
            return Err(LATER);
        }
        require(begins_message(request) == self.message.is_none())?;

        match request {
            Request::Send { position, trailer } => {
                self.send(cx, position, trailer, header.solicited, payload)?
            }
            Request::Write {
                target,
                last,
                immediate,
            } => self.write(cx, target, last, immediate, header.solicited, payload)?,
            Request::Datagram {
                qkey,
                source,
                immediate,
            } => {
                if qkey != cx.qkey() {
                    return Err(Refusal::Rejected(Discard::BadQkey.into()));
                }
                self.datagram(cx, source, immediate, header.solicited, payload)?
            }
            _ => {
                require(payload.length() == 0)?;
                return self.answer(cx, header, request);
            }
        }

        let packets = cx.attributes.mtu.packets(payload.length());
        self.acknowledged = header.psn.after(packets).before(1);
        self.ack_owed |= header.ack_request && cx.identity.service == Service::Rc;
        if self.message.is_none() {
            self.msn = self.msn.wrapping_add(1);
        }
        Ok(packets)
    }

    #[inline]
    fn send<H: Host, P: Payload<H>>(
        &mut self,
        cx: &mut Context<'_, H>,
        position: Position,
        trailer: Trailer,
        solicited: bool,
        payload: &mut P,
    ) -> Result<(), Refusal> {
        let offset = match self.message {
            None => 0,
            Some(Message::Send { received }) => received,
            Some(Message::Write { .. }) => return Err(INVALID_REQUEST),
        };
        require_mtu(cx.is_well_sized::<P>(payload.length(), position.last))?;
        require(position.first || payload.length() > 0)?;

        let capacity = self.hold_receive(cx)?.min(MAX_MESSAGE);
        let received = offset.saturating_add(payload.length());
        if received > capacity {
            return Err(Refusal::BadReceive(Failure::RECEIVE_TOO_SHORT));
        }
        let to = Buffer::Receive { offset };
        payload.place(cx.host, to, position.last).map_err(local)?;
        if let Trailer::Invalidate(rkey) = trailer {
            require(cx.host.invalidate(rkey).is_ok())?;
        }

        self.message = (!position.last).then_some(Message::Send { received });
        if position.last {
            self.deliver(cx, Arrival::Send, received, trailer, solicited);
        }
        Ok(())
    }

    #[inline]
    fn write<H: Host, P: Payload<H>>(
        &mut self,
        cx: &mut Context<'_, H>,
        target: Option<Reth>,
        last: bool,
        immediate: Option<u32>,
        solicited: bool,
        payload: &mut P,
    ) -> Result<(), Refusal> {
        let (rest, length) = match (target, self.message) {
            (Some(target), _) => (target, target.length),
            (None, Some(Message::Write { rest, length })) => (rest, length),
            (None, _) => return Err(INVALID_REQUEST),
        };
        let size = payload.length();
        require_mtu(cx.is_well_sized::<P>(size, last))?;
        require(size <= rest.length && last == (size == rest.length))?;
        if let Some(target) = target {
            authorise(cx, target, Rights::WRITE)?;
        }
        if immediate.is_some() {
            self.hold_receive(cx)?;
        }
        if size > 0 {
            let Reth { rkey, iova, .. } = rest;
            let to = Buffer::Remote { rkey, iova };
            payload.place(cx.host, to, last).map_err(remote)?;
        }

        let rest = rest.skip(size);
        self.message = (!last).then_some(Message::Write { rest, length });
        if immediate.is_some() {
            self.deliver(cx, Arrival::Write, length, immediate.into(), solicited);
        }
        Ok(())
    }

    fn datagram<H: Host, P: Payload<H>>(
        &mut self,
        cx: &mut Context<'_, H>,
        source: Qpn,
        immediate: Option<u32>,
        solicited: bool,
        payload: &mut P,
    ) -> Result<(), Refusal> {
        require_mtu(payload.length() <= Mtu::B4096.bytes())?;
        let offset = GRH_LEN as u32;
        let length = offset.saturating_add(payload.length());
        if length > self.hold_receive(cx)? {
            // Anyone can send this, so it must not end the queue pair. The MAD layer does not
            // replace a receive that failed, so on QP1 it must not even cost that.
            if cx.identity.qpn != Qpn::GSI {
                self.receive = None;
                cx.host.complete_receive(Err(Status::LocalLength));
            }
            return Err(Refusal::Rejected(Discard::ShortReceive.into()));
        }

        let start = Buffer::Receive { offset: 0 };
        (cx.host.write(start, &payload.route_header())).map_err(local)?;
        (payload.place(cx.host, Buffer::Receive { offset }, true)).map_err(local)?;
        let arrival = Arrival::Datagram(source);
        self.deliver(cx, arrival, length, immediate.into(), solicited);
        Ok(())
    }

    /// Executes a request that has a response of its own, and leaves that owed.
    fn answer<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        header: &Header,
        request: Request,
    ) -> Result<u32, Refusal> {
        let depth = cx.host.replies().len();
        require(depth > 0)?;
        if self.replies.is_full(depth) {
            return Err(LATER);
        }

        let rights = cx.attributes.rights;
        let content = match request {
            Request::Read(range) => {
                authorise(cx, range, Rights::READ)?;
                Content::Data(range)
            }
            Request::Atomic { rkey, iova, atomic } => {
                require(rights.contains(Rights::ATOMIC) && iova.is_atomic_aligned())?;
                Content::Original(cx.host.atomic(rkey, iova, atomic).map_err(remote)?)
            }
            Request::AtomicWrite { target, value } => {
                let Reth { rkey, iova, length } = target;
                require(rights.contains(Rights::WRITE) && iova.is_atomic_aligned() && length == 8)?;
                cx.host.atomic_write(rkey, iova, value).map_err(remote)?;
                Content::Empty
            }
            Request::Flush { range, flush } => {
                require(flush.rights() != Rights::NONE && rights.contains(flush.rights()))?;
                cx.host.flush(range, flush).map_err(remote)?;
                Content::Empty
            }
            _ => return Err(INVALID_REQUEST),
        };

        self.msn = self.msn.wrapping_add(1);
        // The response acknowledges all that came before.
        self.ack_owed = false;
        Ok(self.replies.owe(cx, header.psn, self.msn, content))
    }

    /// The capacity of the current receive, which is taken from the queue if we hold none.
    #[inline]
    fn hold_receive<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Result<u32, Refusal> {
        if let Some(capacity) = self.receive {
            return Ok(capacity);
        }
        let taken = cx.host.take_receive().ok_or(Refusal::NoReceive)?;
        self.receive = Some(taken.unwrap_or(0));
        taken.map_err(|status| Refusal::BadReceive(Failure::bad_receive(status)))
    }

    #[inline]
    fn deliver<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        arrival: Arrival,
        length: u32,
        trailer: Trailer,
        solicited: bool,
    ) {
        self.receive = None;
        cx.host.complete_receive(Ok(Received {
            arrival,
            length,
            trailer,
            solicited,
        }));
    }
}
