// SPDX-License-Identifier: GPL-2.0

//! What to do while the way out is full: wait, and in the end give up on what may be lost.

use crate::units::{MICROSECOND, MILLISECOND};
use crate::{Counter, Host, Nanos, Outgoing, Psn, SendError, Sent, Sink};

/// The wait after a refusal. It doubles, up to the second value, while nothing gets out.
const MIN_WAIT: Nanos = 100 * MICROSECOND;
const MAX_WAIT: Nanos = 4 * MILLISECOND;
/// How long nothing must get out before the way is taken for blocked.
const PATIENCE: Nanos = 1000 * MILLISECOND;

/// The refusals since a packet last got out.
#[derive(Default)]
pub(crate) struct Congestion {
    since: Option<Nanos>,
    wait: Nanos,
}

impl Congestion {
    /// Notes a refusal, and tells when to try again.
    pub(crate) fn refused(&mut self, now: Nanos) -> Nanos {
        self.since.get_or_insert(now);
        self.wait = self.wait.saturating_mul(2).clamp(MIN_WAIT, MAX_WAIT);
        now.saturating_add(self.wait)
    }

    #[inline]
    pub(crate) fn is_blocked(&self, now: Nanos) -> bool {
        (self.since).is_some_and(|since| now.saturating_sub(since) >= PATIENCE)
    }

    /// Watches `sink`. If packets are `expendable` and the way is blocked, refused ones are lost.
    #[inline]
    pub(crate) fn outlet<'a, S>(
        &'a mut self,
        sink: &'a mut S,
        now: Nanos,
        expendable: bool,
    ) -> Outlet<'a, S> {
        let discarding = expendable && self.is_blocked(now);
        Outlet {
            congestion: self,
            sink,
            discarding,
            first_held: None,
        }
    }
}

/// A sink that ends a [`Congestion`] when a packet gets out.
pub(crate) struct Outlet<'a, S> {
    congestion: &'a mut Congestion,
    sink: &'a mut S,
    discarding: bool,
    /// The first packet taken whose fate is not known yet.
    first_held: Option<Psn>,
}

impl<S> Outlet<'_, S> {
    /// The packets taken have left, except those from `refused` on.
    #[inline]
    fn settle(&mut self, refused: Option<Psn>) {
        if (self.first_held.take()).is_some_and(|first| Some(first) != refused) {
            *self.congestion = Congestion::default();
            self.discarding = false;
        }
    }
}

impl<H: Host, S: Sink<H>> Sink<H> for Outlet<'_, S> {
    #[inline]
    fn stride(&self) -> u32 {
        self.sink.stride()
    }

    #[inline]
    fn send(&mut self, host: &mut H, packet: &Outgoing) -> Result<Sent, SendError> {
        match self.sink.send(host, packet) {
            Ok(sent) => {
                self.first_held.get_or_insert(packet.header.psn);
                // Each packet tries the way by itself, and is lost if that fails.
                if self.discarding && self.flush().is_err() {
                    host.count(Counter::Blocked);
                }
                Ok(sent)
            }
            Err(SendError::Congested(_)) if self.discarding => {
                host.count(Counter::Blocked);
                Ok(Sent::Leading)
            }
            Err(SendError::Congested(psn)) => {
                self.settle(Some(psn));
                Err(SendError::Congested(psn))
            }
            Err(error) => Err(error),
        }
    }

    #[inline]
    fn extend(&mut self, host: &mut H, packet: &Outgoing, limit: u32) -> u32 {
        match self.discarding {
            true => 0,
            false => self.sink.extend(host, packet, limit),
        }
    }

    #[inline]
    fn flush(&mut self) -> Result<(), Psn> {
        let result = self.sink.flush();
        self.settle(result.err());
        result
    }
}
