// SPDX-License-Identifier: GPL-2.0

//! Telling the peer that its packets arrive with the ECN mark of a congested queue.

use crate::transport::Context;
use crate::units::MICROSECOND;
use crate::wire::Body;
use crate::{Counter, Host, Nanos, Psn, Sink};

/// The least time between two congestion notification packets.
const INTERVAL: Nanos = 50 * MICROSECOND;

#[derive(Default)]
pub(crate) struct Notifier {
    is_owed: bool,
    quiet_until: Nanos,
}

impl Notifier {
    pub(crate) fn marked(&mut self, now: Nanos) {
        if now >= self.quiet_until {
            self.is_owed = true;
            self.quiet_until = now.saturating_add(INTERVAL);
        }
    }

    /// Sends the notice that is owed. If it is refused, the next mark brings another.
    #[inline]
    pub(crate) fn transmit<H: Host>(&mut self, cx: &mut Context<'_, H>, sink: &mut impl Sink<H>) {
        if core::mem::take(&mut self.is_owed) {
            let notice = cx.bare_packet(Psn::default(), Body::CongestionNotice);
            if sink.send(cx.host, &notice).is_ok() && sink.flush().is_ok() {
                cx.host.count(Counter::CongestionNoticeSent);
            }
        }
    }
}
