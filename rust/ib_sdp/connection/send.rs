// SPDX-License-Identifier: GPL-2.0

//! `send()`.

use super::Connection;
use crate::{
    params,
    stream::{Loan, Segment},
};
use kernel::{prelude::*, sync::Arc};
use kext::{BhGuard, Cpu};
use sock::{Flags, Outgoing, Socket, Timeout};
use ulp::Buffer;

impl Connection {
    pub(crate) fn send(
        self: &Arc<Self>,
        socket: Socket<'_>,
        bytes: &Outgoing,
        flags: Flags,
    ) -> Result<usize> {
        let mut timeout = socket.options().send_timeout.unless(flags.nonblocking);
        let offered = bytes.remaining();
        let result = self.send_all(socket, bytes, &mut timeout);
        match offered.saturating_sub(bytes.remaining()) {
            0 => result.map(|()| 0),
            sent => Ok(sent),
        }
    }

    fn send_all(
        self: &Arc<Self>,
        socket: Socket<'_>,
        bytes: &Outgoing,
        timeout: &mut Timeout,
    ) -> Result {
        let threshold = params::ZCOPY_THRESHOLD.get() as usize;
        // Once the peer has not read all of an advert, it is not troubled with another.
        while threshold != 0
            && *timeout != Timeout::ZERO
            && bytes.remaining() >= threshold
            && bytes.pinnable() >= threshold
            && self.send_in_place(socket, bytes, timeout)?
        {}
        socket.wait(timeout, || self.copy_in(bytes).transpose())?
    }

    /// Queues as much as there is room for, and gives `None` if that is not all.
    fn copy_in(self: &Arc<Self>, bytes: &Outgoing) -> Result<Option<()>> {
        let _writer = self.writer.lock();
        self.sender.set(Cpu::current(&BhGuard::new()));
        let mut filled = None;
        let mut outcome = Ok(());
        loop {
            let next = self.with(|stream| {
                if let Some((loan, added)) = filled.take() {
                    stream.outbox.give_back(loan, added);
                }
                outcome?;
                match bytes.remaining() {
                    _ if !stream.is_writing() => Err(EPIPE),
                    0 => Ok(None),
                    _ => Ok(stream.lend()),
                }
            })?;
            let Some(mut loan) = next else {
                return Ok((bytes.remaining() == 0).then_some(()));
            };
            let added = self.fill(&mut loan, bytes);
            outcome = added.map(drop);
            filled = Some((loan, added.unwrap_or(0)));
        }
    }

    fn fill(&self, loan: &mut Loan, bytes: &Outgoing) -> Result<usize> {
        let segment = match &mut loan.segment {
            Some(segment) => segment,
            none => none.insert(Segment::outgoing(Buffer::new(self.sizes.message)?)),
        };
        match bytes.read(segment.room(loan.limit)) {
            0 => Err(EFAULT),
            added => {
                segment.grow(added);
                Ok(added)
            }
        }
    }
}
