// SPDX-License-Identifier: GPL-2.0

//! How much memory a connection has, and how much all of them may.

use crate::params;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use sdp::Offer;

/// A connection's buffers.
pub(crate) struct Sizes {
    pub(crate) message: usize,
    pub(crate) receives: u16,
    pub(crate) sends: u16,
}

impl Sizes {
    pub(crate) fn new(options: &sock::Options) -> Self {
        let message = params::MESSAGE_SIZE.get().clamp(4 << 10, 128 << 10) as usize;
        let count = |bytes: usize| bytes.checked_div(message).unwrap_or(0).clamp(8, 256) as u16;
        Self {
            message,
            receives: count(options.receive_buffer),
            sends: count(options.send_buffer),
        }
    }

    pub(crate) fn buffers(&self) -> u16 {
        self.receives.saturating_add(self.sends)
    }

    pub(crate) fn offer(&self) -> Offer {
        Offer {
            buffers: self.receives,
            buffer_size: self.message as u32,
            mseq: 0,
        }
    }
}

/// The bytes of all allowances.
static TAKEN: Atomic<u64> = Atomic::new(0);

/// A share of `memory_limit`. Workers allocate the receive buffers, so no cgroup bounds them.
pub(crate) struct Allowance(u64);

impl Allowance {
    pub(crate) fn take(sizes: &Sizes) -> Result<Self> {
        let this = Self((sizes.message as u64).saturating_mul(sizes.buffers().into()));
        let total = TAKEN.fetch_add(this.0, Relaxed).saturating_add(this.0);
        let limit = u64::from(params::MEMORY_LIMIT.get()) << 20;
        (total <= limit).then_some(this).ok_or(ENOBUFS)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.0, Relaxed);
    }
}
