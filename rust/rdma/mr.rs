// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    device,
    mem::{Access, Memory, Region, Scatterlist},
    object::{errno, Object},
    pd::Pd,
    Driver,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// What kind of region is asked for. None of the numbers has been checked.
#[derive(Clone, Copy)]
pub enum MrKind {
    /// Memory of the calling process, pinned or paged on demand.
    User {
        /// Where it starts in the process.
        address: u64,
        /// Its length in bytes.
        length: u64,
        /// Where it starts in work requests.
        iova: u64,
    },
    /// Room for a ULP's fast registrations, which bring their own range and rights.
    Fast {
        /// The pages of one registration.
        max_pages: u32,
    },
    /// All of the kernel's memory, for a ULP's protection domain.
    Dma,
}

/// A request for a region. The driver checks it, and then turns it into the memory.
///
/// # Invariants
///
/// The fields come from a verb that is running on `device` for all of `'a`.
pub struct MrRequest<'a> {
    device: *mut sys::ib_device,
    kind: MrKind,
    access: Access,
    call: PhantomData<&'a sys::ib_device>,
}

impl MrRequest<'_> {
    /// Returns what is asked for.
    pub fn kind(&self) -> MrKind {
        self.kind
    }

    /// Returns the rights that are asked for.
    pub fn access(&self) -> Access {
        self.access
    }

    /// Pins or allocates the memory. Sleeps.
    pub fn into_memory(self) -> Result<Memory> {
        match self.kind {
            MrKind::User {
                address, length, ..
            } => {
                // SAFETY: The device is valid by the type invariant, and ours have no DMA device.
                unsafe { Memory::user(self.device, address, length, self.access) }
            }
            MrKind::Fast { max_pages } => Memory::fast(max_pages),
            // SAFETY: By the type invariant, these are the rights that the core passed.
            MrKind::Dma => Ok(unsafe { Memory::dma(self.access) }),
        }
    }
}

/// A memory region. Every method but [`Self::region`] may sleep.
pub trait MemoryRegion<D: Driver>: Send + Sync + Sized {
    /// What the driver keeps under the region's lock.
    type Value;

    /// Creates a region.
    fn create(device: &Arc<D>, pd: &D::Pd, request: MrRequest<'_>) -> Result<Self>;

    /// Returns the local key that the region starts with.
    fn lkey(&self) -> u32;

    /// Returns the remote key that the region starts with.
    fn rkey(&self) -> u32;

    /// Returns the memory. A ULP's page lists are staged in it, and it is released just before
    /// [`Self::destroy`].
    fn region(&self) -> &Region<Self::Value>;

    /// Moves a user's region to another domain, or gives it other rights that its memory supports.
    ///
    /// To change the range, a new region is created and the old one destroyed. This is called
    /// first, with no change, and has to refuse if [`Self::retire`] would.
    fn modify(&self, pd: Option<&D::Pd>, access: Option<Access>) -> Result;

    /// Is asked first when the region is to be destroyed, and can refuse while windows are bound.
    fn retire(&self) -> Result {
        Ok(())
    }

    /// Destroys the region.
    fn destroy(self) {}
}

struct State<T> {
    /// The rights that a change of range carries over. The core serialises changes.
    access: Atomic<u32>,
    value: T,
}

type Mr<D> = Object<sys::ib_mr, State<<D as Driver>::Mr>>;

/// Returns a new region or an error pointer.
///
/// # Safety
///
/// `pd` must be a live domain of `D`, and the rest must be what the current verb asks for.
unsafe fn create<D: Driver>(pd: *mut sys::ib_pd, kind: MrKind, access: u32) -> *mut sys::ib_mr {
    // SAFETY: Guaranteed by the caller.
    let (device, domain) = unsafe { ((*pd).device, Pd::<D>::get(pd)) };
    let create = || {
        let request = MrRequest {
            device,
            kind,
            access: access.try_into()?,
            call: PhantomData,
        };
        let vacant = Mr::<D>::allocate()?;
        // SAFETY: This is a callback for the device.
        let value = D::Mr::create(unsafe { device::driver::<D>(device) }, domain, request)?;
        let keys = (value.lkey(), value.rkey());
        let access = Atomic::new(access);
        let mr = vacant.fill(State { access, value });
        // SAFETY: Nobody else knows of the region yet.
        unsafe {
            ((*mr).lkey, (*mr).rkey) = keys;
            // The core leaves these unset when the region replaces another.
            if let MrKind::User { length, iova, .. } = kind {
                ((*mr).iova, (*mr).length) = (iova, length);
            }
        }
        Ok(mr)
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::get_dma_mr`.
pub(crate) unsafe extern "C" fn create_dma<D: Driver>(
    pd: *mut sys::ib_pd,
    access: c_int,
) -> *mut sys::ib_mr {
    // SAFETY: These are the arguments of the current call.
    unsafe { create::<D>(pd, MrKind::Dma, access as u32) }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::reg_user_mr`.
pub(crate) unsafe extern "C" fn create_user<D: Driver>(
    pd: *mut sys::ib_pd,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    // Null, since the device cannot create one.
    _: *mut sys::ib_dmah,
    _: *mut sys::ib_udata,
) -> *mut sys::ib_mr {
    let kind = MrKind::User {
        address,
        length,
        iova,
    };
    // SAFETY: These are the arguments of the current call.
    unsafe { create::<D>(pd, kind, access as u32) }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::alloc_mr`.
pub(crate) unsafe extern "C" fn create_fast<D: Driver>(
    pd: *mut sys::ib_pd,
    kind: sys::ib_mr_type,
    max_pages: u32,
) -> *mut sys::ib_mr {
    if kind != sys::IB_MR_TYPE_MEM_REG {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: These are the arguments of the current call.
    unsafe { create::<D>(pd, MrKind::Fast { max_pages }, 0) }
}

/// Returns null if the region was changed in place, and otherwise a region that replaces it.
///
/// # Safety
///
/// Only for the core to call, as `ib_device_ops::rereg_user_mr`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    mr: *mut sys::ib_mr,
    flags: c_int,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut sys::ib_pd,
    udata: *mut sys::ib_udata,
) -> *mut sys::ib_mr {
    // SAFETY: Both are live. The core passes the region's own domain if that does not change.
    let (state, domain) = unsafe { (Mr::<D>::get(mr), Pd::<D>::get(pd)) };
    let changes = |flag| flags as u32 & flag != 0;
    let access = changes(sys::IB_MR_REREG_ACCESS).then_some(access as u32);
    let rights = access.unwrap_or(state.access.load(Relaxed));

    if changes(sys::IB_MR_REREG_TRANS) {
        // The core reports success even if the old region then refuses to go, and its key lives on.
        if let Err(error) = state.value.modify(None, None) {
            return error.to_ptr();
        }
        let (rights, dmah) = (rights as c_int, ptr::null_mut());
        // SAFETY: The current call asks for this registration.
        return unsafe { create_user::<D>(pd, address, length, iova, rights, dmah, udata) };
    }

    let modify = || {
        let access = access.map(Access::try_from).transpose()?;
        if access.is_some_and(|access| !state.value.region().supports(access)) {
            return Err(EACCES);
        }
        // Whether memory is pinned was settled when it was registered.
        if (rights ^ state.access.load(Relaxed)) & sys::IB_ACCESS_ON_DEMAND != 0 {
            return Err(EINVAL);
        }
        let domain = changes(sys::IB_MR_REREG_PD).then_some(domain);
        state.value.modify(domain, access)?;
        state.access.store(rights, Relaxed);
        Ok(ptr::null_mut())
    };
    modify().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::map_mr_sg`.
pub(crate) unsafe extern "C" fn map<D: Driver>(
    mr: *mut sys::ib_mr,
    entries: *mut sys::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The region is live, and these are the arguments of the current call.
    let (state, list) = unsafe {
        (
            Mr::<D>::get(mr),
            Scatterlist::from_raw(mr, entries, count, offset),
        )
    };
    let staged = state.value.region().stage(list);
    staged.map_or_else(Error::to_errno, |count| count as c_int)
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::dereg_mr`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    mr: *mut sys::ib_mr,
    _: *mut sys::ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: The region is live.
        unsafe { Mr::<D>::get(mr) }.value.retire()?;
        // SAFETY: The region comes from `create`, and the core forgets it when this succeeds.
        let value = unsafe { Mr::<D>::free(mr) }.value;
        value.region().release();
        value.destroy();
        Ok(())
    })
}
