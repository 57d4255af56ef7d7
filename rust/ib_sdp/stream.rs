// SPDX-License-Identifier: GPL-2.0

//! The state of a connection that softirqs share with callers. Nothing here sleeps.

mod inbox;
mod outbox;
mod wire;
mod zero_copy;

pub(crate) use inbox::{Inbox, Segment};
pub(crate) use outbox::Loan;
pub(crate) use wire::{Wire, INLINE};

use crate::{connection::Ends, options::Options, sizes::Sizes};
use core::mem;
use kernel::{prelude::*, sync::aref::ARef};
use outbox::Outbox;
use sdp::Offer;
use sock::{Events, Sock};
use zero_copy::Transfer;

type Endpoint = sdp::Endpoint<{ cfg!(not(sdp_without_the_rule)) }>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Connecting,
    Open,
    /// Nothing more is sent or taken. What has arrived can still be read.
    Closed,
}

pub(crate) struct Stream {
    pub(crate) phase: Phase,
    pub(crate) ends: Ends,
    pub(crate) endpoint: Endpoint,
    pub(crate) outbox: Outbox,
    inbox: Inbox,
    /// The bytes in `inbox`, and those that have been [collected](Self::collect) and not read.
    pub(crate) unread: usize,
    pub(crate) source: Transfer,
    pub(crate) sink: Transfer,
    pub(crate) wire: Option<KBox<Wire>>,
    pub(crate) options: Options,
    socket: Option<ARef<Sock>>,
    /// Why it has closed, while there is no socket to tell.
    error: Option<Error>,
    /// What the socket is about to be woken for.
    news: Events,
    /// Whether somebody has found no room, and has not been woken since.
    is_room_wanted: bool,
    /// Whether a caller is waiting to advertise.
    is_turn_wanted: bool,
    /// Whether a caller is waiting for all that was sent to be acknowledged.
    is_lingering: bool,
    pub(crate) was_open: bool,
    /// Whether we have replied to a caller who has yet to confirm.
    is_half_open: bool,
    is_read_shut: bool,
    is_write_shut: bool,
    is_orphan: bool,
    /// Whether it is no use waiting for what is in flight.
    is_severed: bool,
    /// Whether any bytes have left since the timer last looked.
    has_progressed: bool,
    /// Whether the timer has to be set afresh.
    pub(crate) is_timer_stale: bool,
    /// Whether a worker has been asked to take the connection apart.
    pub(crate) is_end_queued: bool,
}

impl Stream {
    pub(crate) fn new(ends: Ends, sizes: &Sizes, options: Options) -> Result<Self> {
        Ok(Self {
            phase: Phase::Connecting,
            ends,
            endpoint: Endpoint::new(&sizes.offer(), &sizes.offer()),
            outbox: Outbox::new(sizes.sends, sizes.message)?,
            inbox: Inbox::new(sizes.receives)?,
            unread: 0,
            source: Transfer::default(),
            sink: Transfer::default(),
            wire: None,
            options,
            socket: None,
            error: None,
            news: Events::NONE,
            is_room_wanted: false,
            is_turn_wanted: false,
            is_lingering: false,
            was_open: false,
            is_half_open: false,
            is_read_shut: false,
            is_write_shut: false,
            is_orphan: false,
            is_severed: false,
            has_progressed: false,
            is_timer_stale: false,
            is_end_queued: false,
        })
    }

    /// Takes a wire that is connected, unless the stream has closed meanwhile.
    pub(crate) fn open(&mut self, wire: &mut Option<KBox<Wire>>, ours: &Offer, theirs: &Offer) {
        if self.phase == Phase::Connecting {
            mem::swap(&mut self.wire, wire);
            self.endpoint = Endpoint::new(ours, theirs);
            self.outbox.limit = self.outbox.limit.min(theirs.buffer_size as usize);
            (self.phase, self.was_open, self.is_timer_stale) = (Phase::Open, true, true);
            self.news = Events::ALL;
        }
    }

    pub(crate) fn set_half_open(&mut self, is_half_open: bool) {
        (self.is_half_open, self.is_timer_stale) = (is_half_open, true);
    }

    pub(crate) fn attach(&mut self, socket: &Sock) {
        if let Some(error) = self.error.take() {
            socket.set_error(error);
        }
        self.socket = Some(socket.into());
    }

    /// Lets go of the socket, which is going.
    pub(crate) fn orphan(&mut self) -> Option<ARef<Sock>> {
        (self.is_orphan, self.is_timer_stale) = (true, true);
        self.has_progressed = false;
        if self.unread > 0 {
            self.abort(ECONNABORTED);
        }
        self.socket.take()
    }

    pub(crate) fn shut(&mut self, read: bool, write: bool) {
        if read {
            self.is_read_shut = true;
            self.endpoint.decline();
        }
        if write {
            self.is_write_shut = true;
            self.endpoint.cancel();
            self.endpoint.close();
        }
        self.news = Events::ALL;
    }

    fn close(&mut self, error: Option<Error>) {
        if self.phase == Phase::Closed {
            return;
        }
        self.endpoint.halt();
        (self.phase, self.is_timer_stale) = (Phase::Closed, true);
        self.news = Events::ALL;
        // As with TCP, a reset that comes after the peer's last byte concerns only the writer.
        let error = error.map(|error| match self.endpoint.has_peer_closed() {
            true if error == ECONNRESET => EPIPE,
            _ => error,
        });
        match (&self.socket, error) {
            (Some(socket), Some(error)) => socket.set_error(error),
            _ => self.error = error,
        }
    }

    /// Resets the connection. The queue pair stays until the peer has been told.
    pub(crate) fn abort(&mut self, error: Error) {
        if self.phase == Phase::Closed {
            return;
        }
        let sent = (self.wire.as_mut().zip(self.endpoint.abort()))
            .map(|(wire, message)| wire.send_control(&message, &[]));
        // Otherwise the connection manager tells it.
        self.is_severed |= sent != Some(Ok(()));
        self.close(Some(error));
    }

    /// Closes, and gives up on the queue pair.
    pub(crate) fn sever(&mut self, error: Option<Error>) {
        self.is_severed = true;
        self.close(error.filter(|_| !self.endpoint.is_finished()));
    }

    /// Returns whether the peer has all that it will ever get.
    fn is_delivered(&self) -> bool {
        let is_last_sent = self.phase == Phase::Closed || self.endpoint.has_closed();
        self.is_severed || is_last_sent && self.wire.as_ref().is_none_or(|wire| !wire.is_busy())
    }

    /// As `is_delivered`, for a caller who wants to be woken when it is.
    pub(crate) fn linger(&mut self) -> bool {
        self.is_lingering = true;
        self.is_delivered()
    }

    /// Returns whether the queue pair is of no more use.
    pub(crate) fn is_spent(&self) -> bool {
        self.phase == Phase::Closed && self.is_delivered()
    }

    /// Returns whether more may be sent, now or once the connection is open.
    pub(crate) fn is_writing(&self) -> bool {
        self.phase != Phase::Closed && !self.is_write_shut
    }

    /// Returns whether more is worth waiting for.
    pub(crate) fn is_reading(&self) -> bool {
        self.phase != Phase::Closed && !self.is_read_shut && !self.endpoint.has_peer_closed()
    }

    fn is_accepting(&self) -> bool {
        self.phase == Phase::Open && !self.source.is_claimed()
    }

    /// Lends room for bytes to send, or else sees to it that the socket is woken when there is some.
    pub(crate) fn lend(&mut self) -> Option<Loan> {
        let loan = self.is_accepting().then(|| self.outbox.lend()).flatten();
        self.is_room_wanted |= loan.is_none();
        loan
    }

    /// Hands what has arrived to the reader, who copies it outside the lock.
    pub(crate) fn collect(&mut self, reader: &mut Inbox) {
        self.outbox.end_burst();
        while let Some(segment) = self.inbox.0.pop() {
            let freed = reader.append(segment);
            self.repost_freed(freed);
        }
    }

    pub(crate) fn events(&mut self, low_water: usize) -> Events {
        if self.phase == Phase::Connecting {
            return Events::NONE;
        }
        let is_offered = self.endpoint.readable() > 0 && !self.sink.is_claimed();
        let has_enough = self.unread >= low_water || self.unread > 0 && self.endpoint.is_full();
        let has_room = self.is_accepting() && self.outbox.is_roomy();
        self.is_room_wanted |= !has_room;
        Events::READABLE.when(has_enough || is_offered)
            | Events::READ_HANGUP.when(!self.is_reading())
            | Events::WRITABLE.when(has_room || !self.is_writing())
            | Events::HANGUP.when(!self.is_reading() && !self.is_writing())
    }

    /// Sends what can be sent, and wakes whoever that or anything before it concerns.
    ///
    /// Returns whether it has to be called again.
    pub(crate) fn settle(&mut self) -> bool {
        self.revoke_if_answered();
        self.wake();
        let has_more = self.transmit();
        let has_room = self.is_room_wanted && self.is_accepting() && self.outbox.is_roomy();
        let is_delivered = self.is_lingering && self.is_delivered();
        let has_turn = self.is_turn_wanted && (self.can_advertise() || self.endpoint.is_offered());
        self.is_room_wanted &= !has_room;
        self.is_turn_wanted &= !has_turn;
        self.is_lingering &= !is_delivered;
        self.news = self.news | Events::WRITABLE.when(has_room || is_delivered || has_turn);
        self.wake();
        has_more
    }

    fn wake(&mut self) {
        let news = mem::take(&mut self.news);
        if let Some(socket) = self.socket.as_ref().filter(|_| news != Events::NONE) {
            socket.wake(news);
        }
    }

    /// Returns how many seconds are to pass between two calls of [`tick`](Self::tick).
    pub(crate) fn period(&self) -> i32 {
        match self.is_orphan || self.is_half_open || self.phase == Phase::Closed {
            true => self.options.orphan_time,
            false => self.options.keep_idle,
        }
    }

    /// Gives up on a peer that keeps a connection without a socket waiting, or probes an idle one.
    pub(crate) fn tick(&mut self) {
        self.is_timer_stale = true;
        let has_progressed = mem::take(&mut self.has_progressed);
        if self.phase == Phase::Closed {
            self.sever(None);
        } else if self.is_half_open || self.is_orphan && !has_progressed {
            self.abort(ETIMEDOUT);
        } else if (self.socket.as_ref()).is_some_and(|socket| socket.options().keep_alive) {
            self.endpoint.probe();
        }
    }
}
