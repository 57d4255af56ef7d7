// SPDX-License-Identifier: GPL-2.0

//! Zero copy: the peer reads a sender's pages straight into a receiver's.
//!
//! Neither call returns while the device can still touch its pages.

use super::Connection;
use crate::{params, stream::INLINE};
use kernel::{prelude::*, sync::Arc};
use sock::{Buffers, Incoming, Outgoing, Pinned, Socket, Timeout};
use ulp::{Domain, Region, Role};

/// How long a peer has for what it must do at once: to answer a READ or a cancel.
const GRACE_SECONDS: u32 = 60;

/// A caller's sole use of one direction, with the region for it.
struct Turn<'a> {
    connection: &'a Arc<Connection>,
    socket: Socket<'a>,
    role: Role,
    domain: Arc<Domain>,
    region: Option<Region>,
}

impl<'a> Turn<'a> {
    fn take(connection: &'a Arc<Connection>, socket: Socket<'a>, role: Role) -> Option<Self> {
        let (domain, region) = connection.with(|stream| stream.claim(role))?;
        Some(Self {
            connection,
            socket,
            role,
            domain,
            region,
        })
    }

    fn fill(&mut self, pages: Pinned) -> Result {
        let region = match &mut self.region {
            Some(region) => region,
            none => none.insert(Region::new(self.domain.clone())?),
        };
        region.fill(pages)
    }

    fn try_reclaim(&mut self) -> Option<bool> {
        (self.connection).with(|stream| stream.reclaim(self.role, &mut self.region))
    }

    /// Waits until the device is done with the pages, and returns whether all went well.
    fn reclaim(&mut self) -> bool {
        let (socket, second) = (self.socket, Timeout::from_millis(1000));
        let mut is_well = None;
        for _ in 0..GRACE_SECONDS {
            is_well = socket.wait_uninterruptibly(second, || self.try_reclaim());
            if is_well.is_some() || sock::is_being_killed() {
                break;
            }
        }
        // A region that has not come back is going with the queue pair, which is worth waiting for.
        if self.region.is_none() {
            self.connection.abort_now(ETIMEDOUT);
        }
        is_well == Some(true)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(region) = &mut self.region {
            region.empty();
        }
        (self.connection).with(|stream| stream.unclaim(self.role, &mut self.region));
    }
}

impl Connection {
    /// A page fault can take for ever, so this comes before a [`Turn`], which holds the device.
    fn pin<const WRITABLE: bool>(
        self: &Arc<Self>,
        buffers: &Buffers<WRITABLE>,
        length: usize,
    ) -> Result<Pinned> {
        let pages = self.with(|stream| Some(stream.wire.as_ref()?.qp.domain().region_pages()));
        buffers.pin(length, pages.ok_or(ENOTCONN)?)
    }

    /// Advertises the next bytes, and passes over those that the peer takes.
    ///
    /// Returns whether it took all that it was offered. Fails on a signal.
    pub(super) fn send_in_place(
        self: &Arc<Self>,
        socket: Socket<'_>,
        bytes: &Outgoing,
        timeout: &mut Timeout,
    ) -> Result<bool> {
        let mut inline = [0; INLINE];
        let pages = match self.pin(bytes, usize::MAX) {
            Ok(pages) if pages.length() > INLINE && bytes.peek(&mut inline) == INLINE => pages,
            _ => return Ok(false),
        };
        let length = pages.length();
        let turn = {
            let _writer = self.writer.lock();
            Turn::take(self, socket, Role::Source)
        };
        let Some(mut turn) = turn else {
            return Ok(false);
        };
        if turn.fill(pages).is_err() {
            return Ok(false);
        }

        let mut patience = Timeout::from_millis(params::ZCOPY_PATIENCE.get());
        let is_out = timeout.within(&mut patience, |time| {
            socket.wait(time, || {
                self.with(|s| s.advertise(&mut turn.region, &inline))
            })
        });
        let mut waited = is_out;
        let mut delivered = 0;
        if is_out == Ok(true) {
            let has_ended = || self.with(|stream| stream.has_returned().then_some(true));
            waited = timeout.within(&mut patience, |time| socket.wait(time, has_ended));
            self.with(|stream| stream.endpoint.cancel());
            turn.reclaim();
            delivered = self.with(|stream| stream.end_advert());
            bytes.advance(delivered);
        }
        match waited {
            Err(error) if error != EAGAIN => Err(timeout.interruption()),
            _ => Ok(delivered == length),
        }
    }

    /// Reads from the peer's advert, or else declines it.
    pub(super) fn receive_in_place(self: &Arc<Self>, socket: Socket<'_>, room: &Incoming) {
        let decline = || self.with(|stream| stream.endpoint.decline());
        let offered = self.with(|stream| stream.endpoint.readable());
        let Ok(pages) = self.pin(room, offered as usize) else {
            return decline();
        };
        let length = pages.length();
        let Some(mut turn) = Turn::take(self, socket, Role::Sink) else {
            return;
        };
        if turn.fill(pages).is_err() {
            return decline();
        }
        if let Some(length) = self.with(|stream| stream.read(&mut turn.region, length)) {
            if turn.reclaim() {
                room.advance(length);
            }
        }
    }
}
