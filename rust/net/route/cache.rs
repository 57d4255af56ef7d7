// SPDX-License-Identifier: GPL-2.0

//! The routes that a CPU has used lately.
//!
//! They are kept here and not with each connection, so that unconnected senders gain as much, and
//! so that all of them can be released before their namespace goes.

use super::{dst::Dst, Flow};
use core::net::IpAddr;
use kernel::prelude::*;

/// A prime, for which the table fills 8 KiB.
const SLOTS: usize = 113;

/// A direct-mapped table from flows to routes.
pub(crate) struct RouteCache {
    slots: [Option<(Flow, Dst)>; SLOTS],
}

impl RouteCache {
    pub(crate) fn new() -> impl Init<Self> {
        init!(Self {
            slots <- pin_init::init_array_from_fn(|_| None),
        })
    }

    /// Returns the route of `flow`, calling `resolve` unless a current one is known.
    #[inline]
    pub(super) fn get(
        &mut self,
        flow: &Flow,
        resolve: impl FnOnce() -> Option<Dst>,
    ) -> Option<&Dst> {
        let slot = self.slots.get_mut(hash(flow) as usize % SLOTS)?;
        if !matches!(slot, Some((known, dst)) if known == flow && dst.is_current()) {
            *slot = resolve().map(|dst| (*flow, dst));
        }
        slot.as_ref().map(|(_, dst)| dst)
    }

    pub(crate) fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| *slot = None);
    }
}

/// A collision costs no more than a lookup, so this need not be hard to predict.
#[inline]
fn hash(flow: &Flow) -> u32 {
    let host = match flow.destination {
        IpAddr::V4(address) => address.to_bits(),
        IpAddr::V6(address) => address.to_bits() as u32,
    };
    host ^ (u32::from(flow.source_port) << 16) ^ (flow.ifindex << 8)
}
