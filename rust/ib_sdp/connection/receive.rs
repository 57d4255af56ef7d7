// SPDX-License-Identifier: GPL-2.0

//! `recv()`.

use super::Connection;
use crate::{
    params,
    stream::{Inbox, Stream},
};
use kernel::{prelude::*, sync::Arc};
use sock::{Flags, Incoming, Socket, Timeout};

/// What a call that has taken all there is does next.
enum Next {
    Return,
    /// The stream has ended, or has been reset.
    End,
    /// The peer has bytes for us to fetch.
    Read,
}

struct Call<'a> {
    room: &'a Incoming,
    flags: Flags,
    length: usize,
    /// How much it waits for.
    target: usize,
    /// Whether it can wait for a READ, and could keep what that brings.
    can_read: bool,
}

impl Call<'_> {
    fn received(&self) -> usize {
        self.length.saturating_sub(self.room.remaining())
    }

    /// Takes as many of the bytes as fit, and returns how many that was.
    fn take(&self, bytes: &[u8]) -> Result<usize> {
        if self.flags.discard {
            let length = bytes.len().min(self.room.remaining());
            self.room.advance(length);
            return Ok(length);
        }
        match self.room.write(bytes) {
            0 => Err(EFAULT),
            length => Ok(length),
        }
    }

    /// Decides for a call that has seen all the bytes that have arrived. `None` is to wait.
    fn decide(&self, stream: &mut Stream) -> Option<Next> {
        if self.room.remaining() == 0 {
            return Some(Next::Return);
        }
        let offered = stream.endpoint.readable() as usize;
        if offered > 0 && !stream.sink.is_claimed() {
            // Each READ costs a round trip, so many small ones are slower than copying.
            let threshold = params::ZCOPY_THRESHOLD.get() as usize;
            if self.can_read && threshold != 0 && self.length >= offered.min(threshold) {
                return Some(Next::Read);
            }
            stream.endpoint.decline();
        }
        let is_stuck = self.flags.peek && stream.endpoint.is_full();
        if self.received() >= self.target || is_stuck {
            return Some(Next::Return);
        }
        (!stream.is_reading()).then_some(Next::End)
    }
}

impl Connection {
    pub(crate) fn receive(
        self: &Arc<Self>,
        socket: Socket<'_>,
        room: &Incoming,
        flags: Flags,
    ) -> Result<usize> {
        let options = socket.options();
        let mut timeout = options.receive_timeout.unless(flags.nonblocking);
        let length = room.remaining();
        let call = Call {
            room,
            flags,
            length,
            target: match flags.wait_all {
                true => length,
                false => options.low_water.min(length),
            },
            can_read: timeout != Timeout::ZERO && !flags.peek && !flags.discard,
        };
        let result = loop {
            let next = socket.wait(&mut timeout, || self.copy_out(&call).transpose());
            match next.and_then(|next| next) {
                Ok(Next::Read) => self.receive_in_place(socket, room),
                Ok(Next::End) if call.received() == 0 => {
                    let has_ended = self.with(|stream| stream.endpoint.has_peer_closed());
                    break if has_ended {
                        Ok(())
                    } else {
                        socket.take_error()
                    };
                }
                other => break other.map(drop),
            }
        };
        match call.received() {
            0 => result.map(|()| 0),
            received => Ok(received),
        }
    }

    fn copy_out(self: &Arc<Self>, call: &Call<'_>) -> Result<Option<Next>> {
        let mut inbox = self.reader.lock();
        let (mut taken, mut emptied) = (0, None);
        loop {
            let decision = self.with(|stream| {
                stream.unread = stream.unread.saturating_sub(taken);
                if let Some(buffer) = emptied.take() {
                    stream.repost(buffer);
                }
                stream.collect(&mut inbox);
                let seen = if call.flags.peek { call.received() } else { 0 };
                (stream.unread <= seen || call.room.remaining() == 0).then(|| call.decide(stream))
            });
            if let Some(next) = decision {
                return Ok(next);
            }
            if call.flags.peek {
                peek(&inbox, call)?;
                continue;
            }
            let segment = inbox.0.front_mut().ok_or(EIO)?;
            taken = call.take(segment.bytes())?;
            segment.consume(taken);
            if segment.range.is_empty() {
                emptied = inbox.0.pop().map(|segment| segment.buffer);
            }
        }
    }
}

/// Copies from the first segment of which the call has not seen all.
fn peek(inbox: &Inbox, call: &Call<'_>) -> Result<usize> {
    let mut seen = call.received();
    for segment in inbox.0.iter() {
        match segment.bytes().get(seen..) {
            Some(bytes @ [_, ..]) => return call.take(bytes),
            _ => seen = seen.saturating_sub(segment.bytes().len()),
        }
    }
    Err(EIO)
}
