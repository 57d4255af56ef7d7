// SPDX-License-Identifier: GPL-2.0

//! Devices, as a client of the RDMA core gets and loses them, and their protection domains.

use kernel::{
    error::{from_err_ptr, from_result, to_result},
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Release},
        Arc, Completion,
    },
    types::Opaque,
};

/// The user of every RoCE device. Both methods may sleep.
pub trait Client {
    /// Takes on a device. After an error, it must keep nothing that holds the device.
    fn add(device: &Arc<Device>) -> Result;

    /// Starts to drop all that holds the device, whose removal waits until that is done.
    fn remove(device: &Arc<Device>);
}

/// A device whose ports all speak RoCE.
///
/// # Invariants
///
/// The core is not done removing `raw` from our client.
pub struct Device {
    raw: *mut sys::ib_device,
    dropped: Arc<Completion>,
}

// SAFETY: A device belongs to no thread.
unsafe impl Send for Device {}

// SAFETY: The verbs synchronise themselves, and the fields that are read never change.
unsafe impl Sync for Device {}

impl Device {
    pub(crate) fn as_raw(&self) -> *mut sys::ib_device {
        self.raw
    }

    /// Returns a number that no other device has while this one exists.
    pub fn index(&self) -> u32 {
        // SAFETY: The device is valid by the type invariant.
        unsafe { (*self.raw).index }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.dropped.complete_all();
    }
}

/// Drops a reference to the device, and waits for the others to go.
fn relinquish(device: Arc<Device>) {
    let dropped = device.dropped.clone();
    drop(device);
    dropped.wait_for_completion();
}

/// The module's one client, which the callbacks have to find with no help from the core.
struct Slot {
    client: Opaque<sys::ib_client>,
    taken: Atomic<u32>,
}

// SAFETY: The client is written only by whoever has set `taken`, and by the core under its locks.
unsafe impl Sync for Slot {}

static SLOT: Slot = Slot {
    client: Opaque::zeroed(),
    taken: Atomic::new(0),
};

/// Offers a [`Client`] every device, present or future, until it is dropped. A module can have one.
pub struct Registration(());

impl Registration {
    /// Registers the client.
    pub fn new<C: Client>(name: &'static CStr) -> Result<Self> {
        SLOT.taken.cmpxchg(0, 1, Full).map_err(|_| EBUSY)?;
        let client = SLOT.client.get();
        // SAFETY: The client is ours and is static, as are the name and the callbacks.
        to_result(unsafe {
            (*client).add = Some(add::<C>);
            (*client).remove = Some(remove::<C>);
            (*client).name = name.as_char_ptr();
            sys::ib_register_client(client)
        })
        .inspect_err(|_| SLOT.taken.store(0, Release))?;
        Ok(Self(()))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered the client.
        unsafe { sys::ib_unregister_client(SLOT.client.get()) };
        SLOT.taken.store(0, Release);
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_client::add`.
unsafe extern "C" fn add<C: Client>(raw: *mut sys::ib_device) -> c_int {
    from_result(|| {
        // SAFETY: The core is adding the device. A RoCE device's ports count from one.
        let is_roce = unsafe {
            (1..=(*raw).phys_port_cnt).all(|port| sys::rxe_shim_rdma_protocol_roce(raw, port))
        };
        if !is_roce {
            return Err(EOPNOTSUPP);
        }
        let dropped = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        // INVARIANT: Both ways out, the one below and `remove`, wait until this has been dropped.
        let device = Arc::new(Device { raw, dropped }, GFP_KERNEL)?;
        if let Err(error) = C::add(&device) {
            relinquish(device);
            return Err(error);
        }
        let data = Arc::into_raw(device).cast_mut().cast();
        // SAFETY: The core is adding the device to this client.
        unsafe { sys::ib_set_client_data(raw, SLOT.client.get(), data) };
        Ok(0)
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_client::remove`.
unsafe extern "C" fn remove<C: Client>(_: *mut sys::ib_device, data: *mut c_void) {
    // SAFETY: `add` stored this reference, and the core gives it back once.
    let device = unsafe { Arc::<Device>::from_raw(data.cast()) };
    C::remove(&device);
    relinquish(device);
}

/// A protection domain. Each queue pair has its own, so a key is of use to one peer alone.
///
/// # Invariants
///
/// `raw` is a domain of `device`, and is ours to free.
pub struct Domain {
    raw: *mut sys::ib_pd,
    device: Arc<Device>,
}

// SAFETY: A domain belongs to no thread.
unsafe impl Send for Domain {}

// SAFETY: The verbs synchronise themselves, and the fields that are read never change.
unsafe impl Sync for Domain {}

impl Domain {
    pub(crate) fn new(device: Arc<Device>) -> Result<Arc<Self>> {
        // SAFETY: The device is valid by its type invariant.
        let raw = from_err_ptr(unsafe { sys::rxe_shim_ib_alloc_pd(device.raw) })?;
        Ok(Arc::new(Self { raw, device }, GFP_KERNEL)?)
    }

    pub(crate) fn as_raw(&self) -> *mut sys::ib_pd {
        self.raw
    }

    pub(crate) fn device(&self) -> *mut sys::ib_device {
        self.device.raw
    }

    /// Returns the key with which our own requests name any mapped address.
    pub(crate) fn local_key(&self) -> u32 {
        // SAFETY: The domain is valid by the type invariant.
        unsafe { (*self.raw).local_dma_lkey }
    }

    /// Returns how many pages a [`Region`](crate::Region) can hold.
    pub fn region_pages(&self) -> u32 {
        // SAFETY: The device is valid by its type invariant.
        unsafe { (*self.device()).attrs.max_fast_reg_page_list_len }.min(512)
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: The domain is ours, and whatever was made in it held a reference to `self`.
        unsafe { sys::ib_dealloc_pd_user(self.raw, core::ptr::null_mut()) };
    }
}
