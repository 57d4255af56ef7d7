// SPDX-License-Identifier: GPL-2.0

//! How many packets may be unacknowledged.
//!
//! A lost packet costs all that were sent behind it, so the window follows the path as TCP's does:
//! it doubles each round trip until the first loss, and from then on grows by steps and is cut.

use crate::Mtu;

const INITIAL: u32 = 128;
const MIN: u32 = 8;
/// The most, in bytes.
const MAX: u32 = 2 << 20;

pub(super) struct Window {
    size: u32,
    /// No loss has been seen yet.
    doubling: bool,
    /// Packets acknowledged towards the next step.
    credit: u32,
    /// The peer is silent or not ready: one packet at a time, until it confirms one.
    closed: bool,
}

impl Default for Window {
    #[inline]
    fn default() -> Self {
        Self {
            size: INITIAL,
            doubling: true,
            credit: 0,
            closed: false,
        }
    }
}

impl Window {
    #[inline]
    pub(super) fn size(&self) -> u32 {
        if self.closed {
            1
        } else {
            self.size
        }
    }

    #[inline]
    pub(super) fn grow(&mut self, acknowledged: u32, mtu: Mtu) {
        self.closed = false;
        self.credit = self.credit.saturating_add(acknowledged);
        if self.credit >= self.size {
            let step = if self.doubling { self.size } else { 2 };
            self.size = self.size.saturating_add(step).min(mtu.packets(MAX));
            self.credit = 0;
        }
    }

    #[inline]
    pub(super) fn shrink(&mut self) {
        self.size = (self.size / 2).max(MIN);
        self.doubling = false;
        self.credit = 0;
    }

    #[inline]
    pub(super) fn close(&mut self) {
        self.closed = true;
    }
}
