// SPDX-License-Identifier: GPL-2.0

//! Network devices, as both the RDMA core and the network stack hand them out.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{aref::AlwaysRefCounted, rcu},
    types::Opaque,
};

/// A network device.
///
/// All methods may be called from any context. They take no lock, so a value may be out of date by
/// the time it is returned.
///
/// An `ARef<NetDevice>` blocks the removal of the device: whoever keeps one must drop it in answer
/// to `NETDEV_UNREGISTER`.
///
/// # Invariants
///
/// The wrapped `struct net_device` has been registered and has not been freed.
#[repr(transparent)]
pub struct NetDevice(Opaque<sys::net_device>);

// SAFETY: A reference to a network device may be dropped by any thread.
unsafe impl Send for NetDevice {}

// SAFETY: The methods only read fields that the network stack itself reads without a lock.
unsafe impl Sync for NetDevice {}

impl NetDevice {
    /// Borrows a device from a raw pointer.
    ///
    /// # Safety
    ///
    /// `ptr` must point at a device that has been registered and is kept alive for `'a`: by a
    /// reference, by RTNL or by RCU.
    #[inline]
    pub unsafe fn from_raw<'a>(ptr: *const sys::net_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the invariant.
        unsafe { &*ptr.cast() }
    }

    /// Returns the C structure.
    #[inline]
    pub fn as_raw(&self) -> *mut sys::net_device {
        self.0.get()
    }

    /// Returns the index of the device, which is unique only within its namespace.
    #[inline]
    pub fn ifindex(&self) -> u32 {
        // SAFETY: The device is valid by the type invariant.
        unsafe { (&raw const (*self.as_raw()).ifindex).read_volatile() as u32 }
    }

    /// Returns the size of the largest IP packet that the device sends.
    #[inline]
    pub fn mtu(&self) -> u32 {
        // SAFETY: The device is valid by the type invariant.
        unsafe { (&raw const (*self.as_raw()).mtu).read_volatile() }
    }

    /// Returns a copy of the current name.
    pub fn name(&self) -> Name {
        // SAFETY: The device is valid by the type invariant. A rename can tear the copy, which
        // `Name` tolerates.
        Name(unsafe { (&raw const (*self.as_raw()).name).read_volatile() })
    }

    /// Returns the hardware address, if it is six bytes long.
    pub fn mac_address(&self) -> Option<[u8; 6]> {
        let dev = self.as_raw();
        // SAFETY: The device is valid by the type invariant, and `dev_addr` points at
        // `MAX_ADDR_LEN` bytes for as long as it is.
        unsafe { ((*dev).addr_len == 6).then(|| (*dev).dev_addr.cast::<[u8; 6]>().read_volatile()) }
    }

    /// Returns whether the device is administratively up.
    #[inline]
    pub fn is_running(&self) -> bool {
        // SAFETY: The device is valid by the type invariant.
        unsafe { sys::rxe_shim_netif_running(self.as_raw()) }
    }

    /// Returns whether the link has a carrier.
    #[inline]
    pub fn has_carrier(&self) -> bool {
        // SAFETY: The device is valid by the type invariant.
        unsafe { sys::rxe_shim_netif_carrier_ok(self.as_raw()) }
    }

    /// Returns whether this is an 802.1Q device on top of another.
    #[inline]
    pub fn is_vlan(&self) -> bool {
        // SAFETY: The device is valid by the type invariant.
        unsafe { sys::rxe_shim_is_vlan_dev(self.as_raw()) }
    }

    /// Returns the VLAN ID of an 802.1Q device.
    #[inline]
    pub fn vlan_id(&self) -> Option<u16> {
        if !self.is_vlan() {
            return None;
        }
        // SAFETY: The device is valid by the type invariant, and is a VLAN device.
        Some(unsafe { sys::rxe_shim_vlan_dev_vlan_id(self.as_raw()) })
    }

    /// Returns the device underneath all VLANs, which is `self` unless that is a VLAN device.
    #[inline]
    pub fn real_device(&self) -> &Self {
        if !self.is_vlan() {
            return self;
        }
        // SAFETY: This is a VLAN device, and those hold a reference to the device underneath
        // until they are freed.
        unsafe { Self::from_raw(sys::rxe_shim_vlan_dev_real_dev(self.as_raw())) }
    }

    /// Returns the identity of the namespace that the device is in.
    #[inline]
    pub fn namespace(&self) -> NamespaceId {
        let _rcu = rcu::read_lock();
        // SAFETY: A device is in a valid namespace, which is freed no sooner than a grace period
        // after the device has left it.
        NamespaceId(unsafe { (*sys::rxe_shim_dev_net(self.as_raw())).net_cookie })
    }
}

// SAFETY: A device is not freed until its reference count has dropped to zero.
unsafe impl AlwaysRefCounted for NetDevice {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: The device is valid by the type invariant.
        unsafe { sys::rxe_shim_dev_hold(self.as_raw()) }
    }

    #[inline]
    unsafe fn dec_ref(obj: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it owns.
        unsafe { sys::rxe_shim_dev_put(obj.as_ptr().cast()) }
    }
}

/// Devices are compared by identity.
impl PartialEq for NetDevice {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

impl Eq for NetDevice {}

/// Names a network namespace without keeping it alive. Never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespaceId(u64);

/// The name of a network device.
pub struct Name([c_char; 16]);

impl Name {
    /// Returns the name without its terminator.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
