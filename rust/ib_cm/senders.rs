// SPDX-License-Identifier: GPL-2.0

//! The addresses of the last few senders.
//!
//! To find the address of a RoCE sender, the RDMA core goes through a work queue even if it knows
//! the neighbour. Requests come in bursts, so only the first of a burst pays for that.

use cm::Nanos;
use mad::{Address, SenderKey};

/// Far shorter than the kernel trusts a neighbour. An address also holds on to a GID that may have
/// been deleted.
const LIFETIME: Nanos = 100_000_000;

#[derive(Default)]
pub(crate) struct Senders {
    /// The newest is first.
    known: [Option<(SenderKey, Address)>; 8],
    /// When all are forgotten.
    deadline: Option<Nanos>,
}

impl Senders {
    pub(crate) fn get(&self, key: &SenderKey) -> Option<Address> {
        let (_, address) = self
            .known
            .iter()
            .flatten()
            .find(|(known, _)| known == key)?;
        Some(address.clone())
    }

    pub(crate) fn insert(&mut self, key: SenderKey, address: Address, now: Nanos) {
        let mut moving = Some((key, address));
        for slot in &mut self.known {
            core::mem::swap(slot, &mut moving);
        }
        self.deadline.get_or_insert(now.saturating_add(LIFETIME));
    }

    pub(crate) fn deadline(&self) -> Option<Nanos> {
        self.deadline
    }

    pub(crate) fn expire(&mut self, now: Nanos) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.known.iter_mut().for_each(|slot| *slot = None);
            self.deadline = None;
        }
    }
}
