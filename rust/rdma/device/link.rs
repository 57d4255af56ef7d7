// SPDX-License-Identifier: GPL-2.0

//! `rdma link add`, and the life of a device from there to its removal.

use super::{copy_string, ops, sysfs, Device, DeviceHandle, Driver, State, PORT};
use crate::object::errno;
use core::{marker::PhantomData, ptr};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};
use kext::netdev::NetDevice;

/// The [`LinkType`] of the module's only [`Registration`], since `newlink` is given no context.
static REGISTERED: Atomic<*const c_void> = Atomic::new(ptr::null());

struct LinkType<D: Driver> {
    ops: Opaque<sys::rdma_link_ops>,
    module: &'static ThisModule,
    shared: Arc<D::Shared>,
}

/// A driver's link type, known to the core for as long as this exists.
///
/// Dropping it removes all of the driver's devices and waits until they are gone. It sleeps and
/// takes RTNL.
///
/// # Invariants
///
/// [`REGISTERED`] points at the link type, whose `ops` are registered.
pub struct Registration<D: Driver>(Pin<KBox<LinkType<D>>>);

// SAFETY: Any thread may unregister the link type, and `D::Shared` is `Send` and `Sync`.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: There is nothing to be done with a shared reference.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver> Registration<D> {
    /// Registers the link type. Fails with `EBUSY` if the module already has one.
    pub fn new(module: &'static ThisModule, shared: Arc<D::Shared>) -> Result<Self> {
        let ops = Opaque::new(sys::rdma_link_ops {
            type_: D::IDENTITY.link_type.as_char_ptr(),
            newlink: Some(new_link::<D>),
            ..Default::default()
        });
        let link_type = KBox::pin(
            LinkType {
                ops,
                module,
                shared,
            },
            GFP_KERNEL,
        )?;

        REGISTERED
            .cmpxchg(ptr::null(), ptr::from_ref(&*link_type).cast(), Full)
            .map_err(|_| EBUSY)?;
        // SAFETY: `ops` is pinned, and is unregistered before it is freed.
        unsafe { sys::rdma_link_register(link_type.ops.get()) };
        Ok(Self(link_type))
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        // SAFETY: `ops` is registered by the type invariant. This waits for calls of `newlink`.
        unsafe { sys::rdma_link_unregister(self.0.ops.get()) };
        // SAFETY: No device can be added any more, and each has a `dealloc_driver`.
        unsafe { sys::ib_unregister_driver(D::IDENTITY.driver_id as u32) };
        REGISTERED.store(ptr::null(), Release);
    }
}

/// A request to create a device.
///
/// # Invariants
///
/// `name` is a C string that is valid for `'a`.
pub struct NewLink<'a, D> {
    name: *const c_char,
    netdev: &'a NetDevice,
    module: &'static ThisModule,
    handle: DeviceHandle,
    driver: PhantomData<D>,
}

impl<'a, D: Driver> NewLink<'a, D> {
    /// Returns the network device to put the new device on.
    pub fn netdev(&self) -> &'a NetDevice {
        self.netdev
    }

    /// Returns a handle to the device to be, for the driver to keep in its data.
    pub fn handle(&self) -> DeviceHandle {
        self.handle.clone()
    }

    /// Creates the device, with `guid` as its node and system image GUID.
    ///
    /// The core's clients start using it before this returns, and it takes RTNL. From here on the
    /// driver's only clean-up is [`Driver::removed`], which has already run if this fails. So hold
    /// no lock that it or a verb needs.
    ///
    /// The device holds a reference to the network device, so the driver must answer
    /// `NETDEV_UNREGISTER` with [`DeviceHandle::unregister_later`].
    pub fn register(self, guid: [u8; 8], driver: Arc<D>) -> Result {
        let device = match self.allocate(&driver) {
            Ok(device) => device,
            Err(error) => {
                D::removed(driver);
                return Err(error);
            }
        };
        // From here on the device owns the reference that `removed` is given.
        drop(driver);

        // SAFETY: The device is valid, and nobody else knows of it until it is registered. If that
        // succeeds the core owns it, and if not it is still ours to free.
        unsafe {
            self.describe(device, guid);
            to_result(sys::ib_device_set_netdev(
                device,
                self.netdev.as_raw(),
                PORT,
            ))
            .and_then(|()| to_result(sys::ib_register_device(device, self.name, ptr::null_mut())))
            .inspect_err(|_| sys::ib_dealloc_device(device))
        }
    }

    /// Returns a device whose `dealloc_driver` will clean up.
    fn allocate(&self, driver: &Arc<D>) -> Result<*mut sys::ib_device> {
        let state = State {
            driver: driver.clone(),
            handle: self.handle(),
            counters: sysfs::describe_counters(D::IDENTITY.counter_names)?,
            port_capabilities: Atomic::new(sys::IB_PORT_CM_SUP),
        };
        // SAFETY: The size includes a `struct ib_device`, and `init_net` is never freed.
        let device = unsafe { sys::_ib_alloc_device(Device::<D>::SIZE, &raw mut sys::init_net) };
        if device.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The device has just been allocated with room for its state. The operations are
        // copied, and among them is `release`, which revokes the handle.
        unsafe {
            Device::init(device, state);
            sys::ib_set_device_ops(device, ops::table::<D>());
            (*device).ops.owner = self.module.as_ptr();
            self.handle.attach(device);
        }
        Ok(device)
    }

    /// # Safety
    ///
    /// `device` must be valid and not yet registered.
    unsafe fn describe(&self, device: *mut sys::ib_device, guid: [u8; 8]) {
        /// The doorbell and arming, which the core does not offer to user space by default.
        const COMMANDS: u64 =
            (1 << sys::IB_USER_VERBS_CMD_POST_SEND) | (1 << sys::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

        // SAFETY: Until the device is registered, these fields are the driver's.
        unsafe {
            (*device).node_type = sys::RDMA_NODE_IB_CA as u8;
            (*device).node_guid = u64::from_ne_bytes(guid);
            (*device).phys_port_cnt = PORT;
            (*device).num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
            (*device).uverbs_cmd_mask |= COMMANDS;
            copy_string(&mut (*device).node_desc, D::IDENTITY.node_description);
            sys::rxe_shim_ib_mark_name_assigned_by_user(device);
        }
    }
}

/// # Safety
///
/// Only for the core to call, as the `newlink` of a [`Registration<D>`].
unsafe extern "C" fn new_link<D: Driver>(
    name: *const c_char,
    netdev: *mut sys::net_device,
) -> c_int {
    // SAFETY: The registration cannot be dropped during the call, so the pointer is its own.
    let link_type = unsafe { &*REGISTERED.load(Acquire).cast::<LinkType<D>>() };
    // SAFETY: The core holds a reference to the network device.
    let netdev = unsafe { NetDevice::from_raw(netdev) };
    errno(|| {
        // INVARIANT: The name is the core's, and the request cannot outlive this call.
        let link = NewLink {
            name,
            netdev,
            module: link_type.module,
            handle: DeviceHandle::new(D::IDENTITY.gid_table_len, netdev.namespace())?,
            driver: PhantomData,
        };
        D::new_link(&link_type.shared, link)
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::dealloc_driver`.
pub(super) unsafe extern "C" fn release<D: Driver>(device: *mut sys::ib_device) {
    // SAFETY: This is the last callback for the device.
    let state = unsafe { Device::<D>::take(device) };
    state.handle.revoke();
    D::removed(state.driver);
}
