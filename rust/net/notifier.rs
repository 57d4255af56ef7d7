// SPDX-License-Identifier: GPL-2.0

//! News of network devices.

use crate::NetDevice;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// What has happened to a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeviceEvent {
    /// It has been brought up.
    Up,
    /// It is about to be taken down, and can still send.
    GoingDown,
    /// It has been taken down.
    Down,
    /// Its carrier or its flags have changed.
    Change,
    /// Its MTU has changed.
    ChangeMtu,
    /// It is being removed, or is leaving its namespace. Repeated while references to it remain.
    Unregister,
}

impl DeviceEvent {
    fn from_raw(event: c_ulong) -> Option<Self> {
        Some(match event.try_into().ok()? {
            sys::NETDEV_UP => Self::Up,
            sys::NETDEV_GOING_DOWN => Self::GoingDown,
            sys::NETDEV_DOWN => Self::Down,
            sys::NETDEV_CHANGE => Self::Change,
            sys::NETDEV_CHANGEMTU => Self::ChangeMtu,
            sys::NETDEV_UNREGISTER => Self::Unregister,
            _ => return None,
        })
    }
}

/// Hears of the devices of all namespaces.
pub trait DeviceObserver: Send + Sync + 'static {
    /// Called with RTNL held. May sleep.
    fn notify(&self, device: &NetDevice, event: DeviceEvent);
}

/// Keeps a [`DeviceObserver`] informed until dropped.
///
/// Registering reports every running device as coming up, and dropping reports every device as
/// going down and being unregistered. Both sleep, take RTNL, and wait for the deletion of any
/// namespace that is under way.
///
/// # Invariants
///
/// The block is registered.
pub struct Notifier<O: DeviceObserver>(Pin<KBox<Block<O>>>);

#[repr(C)]
struct Block<O> {
    raw: Opaque<sys::notifier_block>,
    observer: O,
}

// SAFETY: Any thread may unregister the block, and the observer is `Send`.
unsafe impl<O: DeviceObserver> Send for Notifier<O> {}

// SAFETY: There are no methods on a shared reference.
unsafe impl<O: DeviceObserver> Sync for Notifier<O> {}

impl<O: DeviceObserver> Notifier<O> {
    /// Starts informing `observer`.
    pub fn register(observer: O) -> Result<Self> {
        let raw = Opaque::new(sys::notifier_block {
            notifier_call: Some(notifier_call::<O>),
            ..Default::default()
        });
        let block = KBox::pin(Block { raw, observer }, GFP_KERNEL)?;
        // SAFETY: The block is pinned, and `drop` unregisters it.
        to_result(unsafe { sys::register_netdevice_notifier(block.as_raw()) })?;
        // INVARIANT: Just registered.
        Ok(Self(block))
    }
}

impl<O> Block<O> {
    /// Returns the C structure, by a pointer that is good for the whole block.
    fn as_raw(&self) -> *mut sys::notifier_block {
        core::ptr::from_ref(self).cast_mut().cast()
    }
}

impl<O: DeviceObserver> Drop for Notifier<O> {
    fn drop(&mut self) {
        // SAFETY: Registered by the type invariant. Calls run under RTNL, so none outlasts this.
        unsafe { sys::unregister_netdevice_notifier(self.0.as_raw()) };
    }
}

/// # Safety
///
/// Only for the chain of device notifiers to call, on the start of a `Block<O>`.
unsafe extern "C" fn notifier_call<O: DeviceObserver>(
    block: *mut sys::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    if let Some(event) = DeviceEvent::from_raw(event) {
        // SAFETY: The block lives while it is registered. On this chain `info` starts with a
        // `netdev_notifier_info`, whose device RTNL keeps alive.
        let (block, device) = unsafe {
            let device = (*info.cast::<sys::netdev_notifier_info>()).dev;
            (&*block.cast::<Block<O>>(), NetDevice::from_raw(device))
        };
        block.observer.notify(device, event);
    }
    sys::NOTIFY_DONE as c_int
}
