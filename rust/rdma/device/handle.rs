// SPDX-License-Identifier: GPL-2.0

//! The driver's way back to its device.

use super::{gids::GidTable, port};
use crate::Gid;
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        rcu, Arc,
    },
};
use kext::netdev::NamespaceId;

/// # Invariants
///
/// `device` is null or points at a device that is freed no sooner than a grace period after the
/// pointer has been cleared.
struct Shared {
    device: Atomic<*mut sys::ib_device>,
    gids: GidTable,
}

/// A handle to a device that does not keep it alive, and may be kept and dropped anywhere.
///
/// While the device is not registered, the methods that act on it do nothing.
#[derive(Clone)]
pub struct DeviceHandle(Arc<Shared>);

impl DeviceHandle {
    pub(super) fn new(gid_table_len: u16, namespace: NamespaceId) -> Result<Self> {
        let shared = Shared {
            device: Atomic::new(ptr::null_mut()),
            gids: GidTable::new(gid_table_len, namespace)?,
        };
        Ok(Self(Arc::new(shared, GFP_KERNEL)?))
    }

    /// # Safety
    ///
    /// `device` must be valid, and [`Self::revoke`] must be called before the core releases it.
    pub(super) unsafe fn attach(&self, device: *mut sys::ib_device) {
        // INVARIANT: The core frees devices with `kfree_rcu`.
        self.0.device.store(device, Release);
    }

    pub(super) fn revoke(&self) {
        self.0.device.store(ptr::null_mut(), Release);
    }

    #[inline]
    pub(super) fn gids(&self) -> &GidTable {
        &self.0.gids
    }

    /// Returns whether `gid` is an address of the port: of the link's network device, or of one
    /// stacked on it in the same namespace, such as a VLAN. Any context; takes no lock.
    #[inline]
    pub fn has_gid(&self, gid: Gid) -> bool {
        self.gids().contains(gid, None)
    }

    /// Like [`Self::has_gid`], but only for the addresses of one network device.
    #[inline]
    pub fn has_gid_on(&self, gid: Gid, ifindex: u32) -> bool {
        self.gids().contains(gid, Some(ifindex))
    }

    /// Lends the name of the device, or an empty one if it has gone. `read` must not sleep.
    ///
    /// The string is valid and terminated during the call, but a rename may be writing to it.
    pub fn with_name(&self, read: impl FnOnce(*const c_char)) {
        let _rcu = rcu::read_lock();
        let device = self.0.device.load(Acquire);
        read(match device.is_null() {
            true => c"".as_char_ptr(),
            // SAFETY: By the type invariant, RCU keeps the memory valid.
            false => unsafe { (&raw const (*device).name).cast() },
        });
    }

    /// Has a worker remove the device. Does not sleep, so it suits a netdev notifier.
    ///
    /// A device that is still being registered, or is moving between namespaces, misses the
    /// request. The network stack repeats `NETDEV_UNREGISTER` until it has been heeded.
    pub fn unregister_later(&self) {
        // SAFETY: The device is registered and has a `dealloc_driver`.
        self.while_registered(|device| unsafe { sys::ib_unregister_device_queued(device) });
    }

    /// Raises a port event if the state of the network device differs from the one last reported.
    ///
    /// The core does this by itself, except for bonds and their members. For process context,
    /// with or without RTNL.
    pub fn report_port_state(&self) {
        // SAFETY: The device is registered.
        self.while_registered(|device| unsafe { port::report_state(device) });
    }

    fn while_registered(&self, action: impl FnOnce(*mut sys::ib_device)) {
        let rcu = rcu::read_lock();
        let device = self.0.device.load(Acquire);
        // SAFETY: By the type invariant, RCU keeps the memory valid.
        if device.is_null() || !unsafe { sys::rxe_shim_ib_device_try_get(device) } {
            return;
        }
        drop(rcu);
        action(device);
        // SAFETY: This drops the reference taken above.
        unsafe { sys::ib_device_put(device) };
    }
}
