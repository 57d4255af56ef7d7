// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, and how to use one without keeping it alive.

use crate::{pages::PagePool, per_cpu::PerCpu, route::RouteCache, NetDevice, MAX_PAYLOAD};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        rcu, Arc,
    },
};
use kext::{Bh, BhGuard};

/// Keeps the sockets, hooks and routes of a namespace valid.
///
/// A reference to the namespace itself would stop it from ever being deleted, since its devices
/// go, and their users hear of it, only after the last reference. This holds the loopback device
/// instead. Deletion then starts and unregisters every device, but waits for the anchor before it
/// takes the protocols down. So an anchor must be dropped in answer to `NETDEV_UNREGISTER`.
pub(crate) struct Anchor(ARef<NetDevice>);

impl Anchor {
    /// Anchors the namespace of `device` and calls `set_up`, during which deletion cannot start.
    ///
    /// Fails with `ENODEV` if it has started already.
    pub(crate) fn with<T>(device: &NetDevice, set_up: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let net = {
            let _rcu = rcu::read_lock();
            // SAFETY: The device is valid, and RCU keeps its namespace from being freed.
            unsafe { sys::rxe_shim_maybe_get_net(sys::rxe_shim_dev_net(device.as_raw())) }
        };
        if net.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: We hold a reference to the namespace, so its loopback device is registered.
        let loopback = unsafe { NetDevice::from_raw((*net).loopback_dev) };
        let result = set_up(Self(loopback.into()));
        // SAFETY: This is the reference taken above.
        unsafe { sys::rxe_shim_put_net(net) };
        result
    }

    /// Returns the loopback device, which never changes its namespace.
    pub(crate) fn loopback(&self) -> &NetDevice {
        &self.0
    }

    pub(crate) fn net(&self) -> *mut sys::net {
        // SAFETY: We hold a reference to the device.
        unsafe { sys::rxe_shim_dev_net(self.0.as_raw()) }
    }
}

/// What the data path needs of a network namespace: its routes, and buffers for each CPU.
///
/// It holds up the removal of nothing, may outlive the [`Listener`](crate::Listener) that it came
/// from, and may be dropped in any context. Without the listener it finds no routes.
pub struct Namespace {
    /// Null, or anchored until a grace period after it has become null.
    net: Atomic<*mut sys::net>,
    pub(crate) routes: PerCpu<RouteCache>,
    pub(crate) pages: PerCpu<PagePool>,
    pub(crate) scratch: PerCpu<[u8; MAX_PAYLOAD]>,
}

impl Namespace {
    /// Returns the namespace if its routing tables will last for this RCU read section.
    #[inline]
    pub(crate) fn live(&self, _bh: &Bh) -> Option<*mut sys::net> {
        let net = self.net.load(Relaxed);
        // SAFETY: A namespace that is not null is anchored. Deletion waits for a grace period
        // between the point where `check_net` turns false and freeing the tables.
        (!net.is_null() && unsafe { sys::rxe_shim_check_net(net) }).then_some(net)
    }
}

/// Ties a [`Namespace`] to a real one until dropped.
///
/// Dropping sleeps for an RCU grace period.
pub(crate) struct Binding {
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) anchor: Anchor,
}

impl Binding {
    /// May sleep.
    pub(crate) fn new(anchor: Anchor) -> Result<Self> {
        let namespace = Namespace {
            net: Atomic::new(anchor.net()),
            routes: PerCpu::new(RouteCache::new)?,
            pages: PerCpu::new(PagePool::new)?,
            scratch: PerCpu::new(pin_init::init_zeroed)?,
        };
        let namespace = Arc::new(namespace, GFP_KERNEL)?;
        Ok(Self { namespace, anchor })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.namespace.net.store(ptr::null_mut(), Relaxed);
        wait_for_packets();
        // Releasing a route touches its namespace, so it cannot be left to the last reference.
        for routes in self.namespace.routes.iter() {
            routes.lock(&BhGuard::new()).clear();
        }
    }
}

/// Waits for an RCU grace period, and so for the packets that are being handled. Sleeps.
pub(crate) fn wait_for_packets() {
    // SAFETY: No preconditions.
    unsafe { sys::synchronize_net() }
}
