// SPDX-License-Identifier: GPL-2.0

//! Counts the objects of a kind that no table numbers.

use crate::limits::MAX_OBJECTS;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

pub(crate) struct Quota(Arc<Atomic<u32>>);

/// Counts as one object until it is dropped.
pub(crate) struct Claim(Arc<Atomic<u32>>);

impl Quota {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    /// Fails with `ENOMEM` if there are [`MAX_OBJECTS`] claims already.
    pub(crate) fn claim(&self) -> Result<Claim> {
        let before = self.0.fetch_add(1, Relaxed);
        let claim = Claim(self.0.clone());
        (before < MAX_OBJECTS).then_some(claim).ok_or(ENOMEM)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
