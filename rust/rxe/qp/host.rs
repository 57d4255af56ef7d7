// SPDX-License-Identifier: GPL-2.0

//! A queue pair's queues and memory, as the transport sees them during one run.

use super::{engine::Stores, sends, Sends, Setup};
use crate::{counters::Counter, cq::Aftermath, memory::Domain, receives::Receives, trace};
use kernel::prelude::*;
use kext::Bh;
use rdma::{
    mem::{self, Access, Span},
    work::{self, Completion, CompletionOpcode, Extra, Operation, Origin, Payload, ReceiveSlot},
    QpEvent,
};
use roce::{
    wire::{Atomic, Flush, Reth, Trailer},
    Arrival, Buffer, Event, Fault, Iova, Received, Reply, Rights, Rkey, SendRequest, Status,
};

/// Each right of the transport, and the access flag that grants it.
pub(crate) const RIGHTS: [(Rights, Access); 5] = [
    (Rights::READ, Access::REMOTE_READ),
    (Rights::WRITE, Access::REMOTE_WRITE),
    (Rights::ATOMIC, Access::REMOTE_ATOMIC),
    (Rights::FLUSH_GLOBAL, Access::FLUSH_GLOBAL),
    (Rights::FLUSH_PERSISTENT, Access::FLUSH_PERSISTENT),
];

pub(super) struct Host<'a> {
    pub(super) setup: &'a Setup,
    pub(super) bh: &'a Bh,
    pub(super) sends: &'a mut Sends,
    pub(super) domain: Domain<'a>,
    /// Where the datagram that is being received came from, but for the sender's number.
    pub(super) origin: Option<Origin>,
    receives: &'a Receives,
    receive: &'a mut ReceiveSlot,
    replies: &'a mut [Reply],
    send_cq: &'a mut Aftermath,
    receive_cq: &'a mut Aftermath,
}

/// A part of a payload.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Registered(Span<'a>),
    /// Bytes of our own: inline data, or a packet.
    Private(&'a [u8]),
}

impl Piece<'_> {
    #[inline]
    pub(super) fn len(&self) -> u32 {
        match self {
            Self::Registered(span) => span.len() as u32,
            Self::Private(bytes) => bytes.len() as u32,
        }
    }

    /// Fills `to` from byte `offset` of this piece on. If `ordered`, the last byte goes last.
    #[inline]
    fn copy_to(&self, to: Span<'_>, offset: usize, ordered: bool) -> Result<(), mem::Fault> {
        match self {
            Self::Registered(span) if ordered => {
                to.copy_from_ordered(&span.slice(offset, to.len())?)
            }
            Self::Registered(span) => to.copy_from(&span.slice(offset, to.len())?),
            Self::Private(bytes) => {
                let bytes = bytes.get(offset..).and_then(|rest| rest.get(..to.len()));
                let bytes = bytes.ok_or(mem::Fault::OutOfBounds)?;
                if ordered {
                    to.write_ordered(bytes)
                } else {
                    to.write(bytes)
                }
            }
        }
    }
}

/// A span that has been granted fails only for what no page fault can mend.
#[inline]
fn denied(_: mem::Fault) -> Fault {
    Fault::Denied
}

impl<'a> Host<'a> {
    #[inline]
    pub(super) fn new(setup: &'a Setup, stores: &'a mut Stores, bh: &'a Bh) -> Self {
        let (keys, qpn) = (&setup.device.keys, setup.identity.qpn);
        Self {
            setup,
            bh,
            sends: &mut stores.sends,
            domain: Domain::new(keys, setup.pd, qpn, &mut stores.paging, bh),
            origin: None,
            receives: &stores.receives,
            receive: &mut stores.receive,
            replies: &mut stores.replies,
            send_cq: &mut stores.send_cq,
            receive_cq: &mut stores.receive_cq,
        }
    }

    #[inline]
    fn add(&self, counter: impl Into<Counter>, amount: usize) {
        self.setup.device.counters.add(counter, amount, self.bh);
    }

    /// Whether this run has reported the completion of a send request.
    #[inline]
    pub(super) fn has_completed_send(&self) -> bool {
        self.send_cq.has_grown
    }

    /// Visits the pieces of `length` bytes at `buffer`, each with the number of bytes before it.
    #[inline]
    pub(super) fn for_each_piece(
        &mut self,
        buffer: Buffer,
        length: u32,
        write: bool,
        mut visit: impl FnMut(Piece<'_>, u32) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (buffers, offset, pd) = match buffer {
            Buffer::Remote { rkey, iova } => {
                let access = if write {
                    Access::REMOTE_WRITE
                } else {
                    Access::REMOTE_READ
                };
                return visit(
                    Piece::Registered(self.domain.remote(rkey, iova, length, access)?),
                    0,
                );
            }
            Buffer::Receive { offset } => (self.receive.buffers(), offset, self.setup.receive_pd),
            Buffer::Send { index, offset } => {
                match self.sends.get(index).ok_or(Fault::Denied)?.payload {
                    Payload::Buffers(buffers) => (buffers, offset, self.setup.pd),
                    Payload::Inline(bytes) => {
                        let rest = bytes.get(offset as usize..);
                        let bytes = rest.and_then(|rest| rest.get(..length as usize));
                        return visit(Piece::Private(bytes.ok_or(Fault::Denied)?), 0);
                    }
                }
            }
        };
        (self.domain).for_each_local(pd, buffers, offset, length, write, |span, done| {
            visit(Piece::Registered(span), done)
        })
    }

    /// Fills `bytes` from `from`.
    #[inline]
    pub(super) fn read(&mut self, from: Buffer, bytes: &mut [u8]) -> Result<(), Fault> {
        self.for_each_piece(from, bytes.len() as u32, false, |piece, done| {
            let rest = bytes.get_mut(done as usize..);
            let to = rest.and_then(|rest| rest.get_mut(..piece.len() as usize));
            let to = to.ok_or(Fault::Denied)?;
            match piece {
                Piece::Registered(span) => return span.read(to).map_err(denied),
                Piece::Private(from) => to.iter_mut().zip(from).for_each(|(to, from)| *to = *from),
            }
            Ok(())
        })
    }

    /// Copies `from` to `to`. Applications poll the last byte of a message, so if this
    /// `ends_message` that byte is stored last.
    #[inline]
    pub(super) fn place(
        &mut self,
        to: Buffer,
        from: Piece<'_>,
        ends_message: bool,
    ) -> Result<(), Fault> {
        self.for_each_piece(to, from.len(), true, |piece, done| {
            let Piece::Registered(span) = piece else {
                return Err(Fault::Denied);
            };
            let ordered = ends_message && done.wrapping_add(piece.len()) == from.len();
            from.copy_to(span, done as usize, ordered).map_err(denied)
        })
    }

    #[inline]
    fn completion(&self, result: Result<(), Status>, opcode: CompletionOpcode) -> Completion {
        let status = result
            .err()
            .map_or(work::Status::Success, completion_status);
        Completion::new(status, opcode, self.setup.identity.qpn.get())
    }
}

impl roce::Queues for Host<'_> {
    #[inline]
    fn send_request(&mut self, index: usize) -> Option<Result<SendRequest, Status>> {
        self.sends.fetch(index).as_ref().map(sends::describe)
    }

    #[inline]
    fn begin_send(&mut self, index: usize) -> Result<(), Status> {
        let posted = self.sends.get(index).ok_or(Status::LocalOperation)?;
        let operation = &posted.wr.operation;
        if let Payload::Buffers(buffers) = posted.payload {
            (self.domain.check_local(buffers, operation.fills_buffers()))
                .map_err(|_| Status::LocalProtection)?;
        }
        self.domain.change_key(operation).map_err(local_status)
    }

    #[inline]
    fn can_wait(&self, index: usize) -> bool {
        !self.setup.signal_all && self.sends.can_wait(index)
    }

    #[inline]
    fn complete_send(&mut self, result: Result<(), Status>) {
        let Some(posted) = self.sends.fetch(0) else {
            return;
        };
        let is_reported = result.is_err() || posted.wr.flags.signaled || self.setup.signal_all;
        let opcode = CompletionOpcode::from(&posted.wr.operation);
        let byte_len = match posted.wr.operation {
            Operation::CompareSwap { .. }
            | Operation::FetchAdd { .. }
            | Operation::AtomicWrite { .. } => 8,
            _ => posted.length as u32,
        };
        if opcode == CompletionOpcode::Send && result.is_ok() {
            self.add(Counter::Sends, 1);
        }
        if let Some(request) = self.sends.pop().filter(|_| is_reported) {
            let completion = Completion {
                byte_len,
                ..self.completion(result, opcode)
            };
            trace::completing(&self.setup.device, &request, &completion);
            (self.setup.send_cq).push(request, &completion, false, self.send_cq);
        }
    }

    #[inline]
    fn take_receive(&mut self) -> Option<Result<u32, Status>> {
        let taken = self.receives.take(self.receive, self.bh)?;
        let capacity = self.receive.capacity().try_into().unwrap_or(u32::MAX);
        Some(taken.map(|()| capacity).map_err(|_| Status::LocalOperation))
    }

    #[inline]
    fn complete_receive(&mut self, result: Result<Received, Status>) {
        let mut completion = self.completion(result.map(drop), CompletionOpcode::Receive);
        if let Ok(received) = result {
            self.add(Counter::Receives, 1);
            completion.byte_len = received.length;
            completion.extra = match received.trailer {
                Trailer::None => Extra::None,
                Trailer::Immediate(data) => Extra::Immediate(data),
                Trailer::Invalidate(rkey) => Extra::Invalidate(rkey.0),
            };
            match received.arrival {
                Arrival::Send => {}
                Arrival::Write => completion.opcode = CompletionOpcode::ReceiveWriteImmediate,
                Arrival::Datagram(source) => {
                    let src_qp = source.get();
                    completion.origin = self.origin.map(|origin| Origin { src_qp, ..origin });
                }
            }
        }
        if let Some(request) = self.receive.retire() {
            let solicited = result.is_ok_and(|received| received.solicited);
            trace::completing(&self.setup.device, &request, &completion);
            (self.setup.receive_cq).push(request, &completion, solicited, self.receive_cq);
        }
    }
}

impl roce::Memory for Host<'_> {
    #[inline]
    fn check(&mut self, range: Reth, rights: Rights) -> Result<(), Fault> {
        self.domain.check_remote(range, access_for(rights))
    }

    fn write(&mut self, to: Buffer, bytes: &[u8]) -> Result<(), Fault> {
        self.place(to, Piece::Private(bytes), false)
    }

    fn atomic(&mut self, rkey: Rkey, iova: Iova, atomic: Atomic) -> Result<u64, Fault> {
        let word = self.domain.remote(rkey, iova, 8, Access::REMOTE_ATOMIC)?;
        let original = match atomic {
            Atomic::CompareSwap { compare, swap } => word.compare_swap(compare, swap),
            Atomic::FetchAdd(add) => word.fetch_add(add),
        };
        original.map_err(denied)
    }

    fn atomic_write(&mut self, rkey: Rkey, iova: Iova, value: [u8; 8]) -> Result<(), Fault> {
        let word = self.domain.remote(rkey, iova, 8, Access::REMOTE_WRITE)?;
        word.store_release(u64::from_ne_bytes(value))
            .map_err(denied)
    }

    fn flush(&mut self, range: Reth, flush: Flush) -> Result<(), Fault> {
        self.domain.flush(range, flush, access_for(flush.rights()))
    }

    fn invalidate(&mut self, rkey: Rkey) -> Result<(), Fault> {
        self.domain.invalidate(rkey.0).map_err(|_| Fault::Denied)
    }
}

impl roce::Host for Host<'_> {
    #[inline]
    fn replies(&mut self) -> &mut [Reply] {
        self.replies
    }

    fn raise(&mut self, event: Event) {
        self.setup.events.raise(match event {
            Event::Established => QpEvent::CommunicationEstablished,
            Event::Drained => QpEvent::SendQueueDrained,
            Event::LastReceive => QpEvent::LastWqeReached,
            Event::InvalidRequest => QpEvent::RequestError,
            Event::AccessViolation => QpEvent::AccessError,
            Event::Fatal => QpEvent::Fatal,
        });
    }

    #[inline]
    fn count(&mut self, counter: roce::Counter) {
        match counter {
            roce::Counter::ResponseReceived => self.add(counter, 1),
            _ => self.setup.note(counter.into(), self.bh),
        }
    }
}

#[inline]
fn access_for(rights: Rights) -> Access {
    let needed = RIGHTS.iter().filter(|(right, _)| rights.contains(*right));
    needed.fold(Access::NONE, |all, (_, access)| all | *access)
}

/// The transport's name for a failure that was found before it saw the request.
pub(super) fn local_status(status: work::Status) -> Status {
    match status {
        work::Status::LocalLength => Status::LocalLength,
        work::Status::WindowBind => Status::WindowBind,
        _ => Status::LocalOperation,
    }
}

fn completion_status(status: Status) -> work::Status {
    match status {
        Status::LocalLength => work::Status::LocalLength,
        Status::LocalOperation => work::Status::LocalQpOperation,
        Status::LocalProtection => work::Status::LocalProtection,
        Status::LocalAccess => work::Status::LocalAccess,
        Status::WindowBind => work::Status::WindowBind,
        Status::Flushed => work::Status::Flushed,
        Status::BadResponse => work::Status::BadResponse,
        Status::RemoteInvalidRequest => work::Status::RemoteInvalidRequest,
        Status::RemoteAccess => work::Status::RemoteAccess,
        Status::RemoteOperation => work::Status::RemoteOperation,
        Status::RetryExceeded => work::Status::RetryExceeded,
        Status::RnrRetryExceeded => work::Status::RnrRetryExceeded,
    }
}
