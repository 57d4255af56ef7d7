// SPDX-License-Identifier: GPL-2.0

//! Keys, and what they grant.
//!
//! A key is the index of a [`Region`] or a [`Window`] and a byte that its owner may change. All
//! access goes through a [`Domain`], which checks key, protection domain, range and rights.

mod domain;
mod paging;
mod region;
mod window;

pub(crate) use domain::Domain;
pub(crate) use paging::Paging;
pub(crate) use region::{lock_if, Kind, Region, Registration};
pub(crate) use window::Window;

use crate::{device::PdId, limits};
use kernel::prelude::*;
use kext::Table;
use rdma::mem::Access;

pub(crate) struct Keys {
    pub(crate) regions: Table<Region>,
    pub(crate) windows: Table<Window>,
}

impl Keys {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            regions: Table::new(limits::REGION_INDICES)?,
            windows: Table::new(limits::WINDOW_INDICES)?,
        })
    }
}

pub(crate) fn index_of(key: u32) -> u32 {
    key >> 8
}

fn key_of(index: u32, byte: u8) -> u32 {
    (index << 8) | u32::from(byte)
}

/// The first key of the object at `index`.
pub(crate) fn first_key(index: u32) -> u32 {
    key_of(index, rdma::mem::random_key_byte())
}

fn names_window(key: u32) -> bool {
    limits::WINDOW_INDICES.contains(&index_of(key))
}

/// What a valid key opens.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) key: u32,
    pub(crate) pd: PdId,
    pub(crate) access: Access,
    pub(crate) iova: u64,
    pub(crate) length: u64,
}

impl Grant {
    /// The offset of `length` bytes at `iova`, if all of them are granted.
    pub(crate) fn locate(&self, iova: u64, length: u64) -> Option<u64> {
        let offset = iova.checked_sub(self.iova)?;
        (offset <= self.length.checked_sub(length)?).then_some(offset)
    }
}

/// Whether the owner could do itself what `access` lets the peer do, given its `own` rights.
pub(crate) fn is_backed(access: Access, own: Access) -> bool {
    own.contains(Access::LOCAL_WRITE)
        || !access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC)
}
