// SPDX-License-Identifier: GPL-2.0

//! The kinds of memory that a region can have.

#[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
use super::odp;
use super::{pages::PageList, pinned::Pinned, span::Traits, Access, Fault, Span};
use kernel::{
    page::{PAGE_MASK, PAGE_SIZE},
    prelude::*,
};

#[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
pub(super) type Mirror = kernel::sync::Arc<odp::Mirror>;
#[cfg(not(CONFIG_INFINIBAND_ON_DEMAND_PAGING))]
pub(super) type Mirror = core::convert::Infallible;

pub(super) enum Backing {
    Released,
    Pinned(Pinned),
    /// While `active`, a ULP lends the pages.
    Fast {
        pages: PageList,
        active: bool,
    },
    /// All of the kernel's memory, as far as a ULP has opened it to its peers.
    Dma {
        remote: Access,
    },
    #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
    OnDemand(#[expect(dead_code, reason = "held for its drop")] odp::Registration),
}

impl Backing {
    /// The `len` bytes at `offset`, for every kind but on-demand memory, which has its own lock.
    #[inline]
    pub(super) fn span(&self, offset: u64, len: usize) -> Result<Span<'_>, Fault> {
        match self {
            Self::Pinned(pinned) => pinned.span(offset, len),
            Self::Fast {
                pages,
                active: true,
            } => {
                let traits = Traits {
                    writable: true,
                    persistent: false,
                };
                // SAFETY: The ULP lends the pages until it has them invalidated, which takes
                // `&mut self`.
                unsafe { pages.span(offset, len, traits) }
            }
            Self::Dma { remote } if *remote != Access::NONE => dma_span(offset, len, *remote),
            _ => Err(Fault::Inactive),
        }
    }
}

#[cold]
fn dma_span<'a>(addr: u64, len: usize, remote: Access) -> Result<Span<'a>, Fault> {
    let start = usize::try_from(addr).map_err(|_| Fault::OutOfBounds)?;
    let end = start.checked_add(len).ok_or(Fault::OutOfBounds)?;
    let mut page = start & PAGE_MASK;
    while page < end {
        // SAFETY: It accepts any address.
        if !unsafe { sys::rxe_shim_virt_addr_valid(page as *const c_void) } {
            return Err(Fault::OutOfBounds);
        }
        page = page.saturating_add(PAGE_SIZE);
    }
    // SAFETY: The range is in the linear map. With `IB_PD_UNSAFE_GLOBAL_RKEY` the ULP has taken
    // responsibility for whatever its peers do there.
    Ok(unsafe { Span::contiguous(start, len, Traits::from(remote).writable) })
}

/// Memory on its way into a [`Region`](super::Region). Dropping it sleeps.
pub struct Memory {
    pub(super) backing: Backing,
    /// Room for the next page list of a fast-registration region.
    pub(super) staged: PageList,
    pub(super) traits: Traits,
    pub(super) mirror: Option<Mirror>,
}

impl Memory {
    fn new(backing: Backing, access: Access) -> Self {
        Self {
            backing,
            staged: PageList::default(),
            traits: access.into(),
            mirror: None,
        }
    }

    /// The `length` bytes at `addr` in the calling process. Sleeps.
    ///
    /// They are pinned unless `access` has [`Access::ON_DEMAND`], with which address 0 and the
    /// greatest length stand for the whole address space. Pinning ordinary memory with
    /// [`Access::FLUSH_PERSISTENT`] fails with `EINVAL`.
    ///
    /// # Safety
    ///
    /// `device` must be valid, and have no DMA device.
    pub(crate) unsafe fn user(
        device: *mut sys::ib_device,
        addr: u64,
        length: u64,
        access: Access,
    ) -> Result<Self> {
        let (addr, length) = (usize::try_from(addr)?, usize::try_from(length)?);
        if access.contains(Access::ON_DEMAND) {
            return Self::on_demand(addr, length, access);
        }
        // SAFETY: The caller vouches for the device.
        let pinned = unsafe { Pinned::new(device, addr, length, access) }?;
        Ok(Self::new(Backing::Pinned(pinned), access))
    }

    #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
    fn on_demand(addr: usize, length: usize, access: Access) -> Result<Self> {
        let registration = odp::Registration::new(addr, length, access.into())?;
        let mirror = Some(registration.mirror());
        Ok(Self {
            mirror,
            ..Self::new(Backing::OnDemand(registration), access)
        })
    }

    #[cfg(not(CONFIG_INFINIBAND_ON_DEMAND_PAGING))]
    fn on_demand(_addr: usize, _length: usize, _access: Access) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    /// Room for a fast registration of up to `max_pages` pages, inactive at first. Sleeps.
    pub fn fast(max_pages: u32) -> Result<Self> {
        let backing = Backing::Fast {
            pages: PageList::with_capacity(max_pages as usize)?,
            active: false,
        };
        Ok(Self {
            staged: PageList::with_capacity(max_pages as usize)?,
            ..Self::new(backing, Access::LOCAL_WRITE)
        })
    }

    /// The memory of a DMA region, in which offsets are kernel addresses.
    ///
    /// It yields spans only if `access` has remote rights. Local access goes through
    /// [`Buffer::kernel_span`](crate::work::Buffer::kernel_span).
    ///
    /// # Safety
    ///
    /// `access` must be what the core passed to `get_dma_mr`.
    pub(crate) unsafe fn dma(access: Access) -> Self {
        let remote = access & Access::REMOTE;
        Self::new(Backing::Dma { remote }, access)
    }
}
