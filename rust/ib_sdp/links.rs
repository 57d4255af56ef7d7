// SPDX-License-Identifier: GPL-2.0

//! The devices, and the connections that have to go when each does.

use crate::connection::Connection;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use ulp::{Device, Route};

struct Link {
    device: Arc<Device>,
    connections: RBTree<u64, Arc<Connection>>,
}

#[pin_data]
pub(crate) struct Links {
    #[pin]
    by_device: Mutex<RBTree<u32, Link>>,
}

impl Links {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { by_device <- new_mutex!(RBTree::new()) })
    }

    pub(crate) fn add_device(&self, device: &Arc<Device>) -> Result {
        let link = Link {
            device: device.clone(),
            connections: RBTree::new(),
        };
        let mut links = self.by_device.lock();
        links.try_create_and_insert(device.index(), link, GFP_KERNEL)?;
        Ok(())
    }

    pub(crate) fn remove_device(&self, device: &Device) {
        let link = self.by_device.lock().remove(&device.index());
        for connection in link.iter().flat_map(|link| link.connections.values()) {
            connection.abort_now(ECONNABORTED);
        }
    }

    pub(crate) fn device_of(&self, route: &Route<'_>) -> Option<Arc<Device>> {
        let links = self.by_device.lock();
        let link = links.values().find(|link| route.is_on(&link.device))?;
        Some(link.device.clone())
    }

    /// Fails if the device is being removed.
    pub(crate) fn enrol(&self, device: &Device, connection: &Arc<Connection>) -> Result {
        let mut links = self.by_device.lock();
        let link = links.get_mut(&device.index()).ok_or(ENETUNREACH)?;
        (link.connections).try_create_and_insert(connection.id, connection.clone(), GFP_KERNEL)?;
        Ok(())
    }

    pub(crate) fn forget(&self, connection: &Connection) {
        for link in self.by_device.lock().values_mut() {
            link.connections.remove(&connection.id);
        }
    }
}
