// SPDX-License-Identifier: GPL-2.0

//! The connection manager's listeners.
//!
//! It knows neither addresses nor namespaces, so a port has one on each device, which all the
//! sockets that listen on that port share. Dropping one waits for the requests that it is handling,
//! and so those never take the lock here.

use crate::stack::Stack;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use ulp::Device;

#[derive(Default)]
struct Service {
    sockets: usize,
    by_device: RBTree<u32, ulp::Listener>,
}

impl Service {
    fn listen(&mut self, device: &Arc<Device>, port: u16) -> Result {
        let listener = ulp::Listener::new::<Stack>(device.clone(), sdp::service_id(port))
            .map_err(|error| if error == EBUSY { EADDRINUSE } else { error })?;
        (self.by_device).try_create_and_insert(device.index(), listener, GFP_KERNEL)?;
        Ok(())
    }
}

#[derive(Default)]
struct Tables {
    devices: RBTree<u32, Arc<Device>>,
    by_port: RBTree<u16, Service>,
}

#[pin_data]
pub(crate) struct Services {
    #[pin]
    tables: Mutex<Tables>,
}

impl Services {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { tables <- new_mutex!(Tables::default()) })
    }

    pub(crate) fn add_device(&self, device: &Arc<Device>) -> Result {
        let mut tables = self.tables.lock();
        (tables.devices).try_create_and_insert(device.index(), device.clone(), GFP_KERNEL)?;
        for (&port, service) in tables.by_port.iter_mut() {
            // A port that cannot be had on this device is no reason to lose the others.
            let _ = service.listen(device, port);
        }
        Ok(())
    }

    pub(crate) fn remove_device(&self, device: &Device) {
        let mut tables = self.tables.lock();
        tables.devices.remove(&device.index());
        for service in tables.by_port.values_mut() {
            service.by_device.remove(&device.index());
        }
    }

    /// Has requests for the port heard, until a matching [`close`](Self::close).
    pub(crate) fn open(&self, port: u16) -> Result {
        let mut tables = self.tables.lock();
        if let Some(service) = tables.by_port.get_mut(&port) {
            service.sockets = service.sockets.saturating_add(1);
            return Ok(());
        }
        let mut service = Service {
            sockets: 1,
            ..Default::default()
        };
        for device in tables.devices.values() {
            service.listen(device, port)?;
        }
        (tables.by_port).try_create_and_insert(port, service, GFP_KERNEL)?;
        Ok(())
    }

    pub(crate) fn close(&self, port: u16) {
        let mut tables = self.tables.lock();
        match tables.by_port.get_mut(&port) {
            Some(service) if service.sockets > 1 => {
                service.sockets = service.sockets.saturating_sub(1);
            }
            _ => drop(tables.by_port.remove(&port)),
        }
    }
}
