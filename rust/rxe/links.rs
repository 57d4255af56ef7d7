// SPDX-License-Identifier: GPL-2.0

//! Which network devices have a link, and the UDP port that they share in each namespace.

use crate::{device::Device, ingress::Ingress};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use net::{DeviceEvent, Listener, NamespaceId, NetDevice};
use rdma::DeviceHandle;

struct Link {
    device: Arc<Device>,
    _findable: kext::Entry<Device>,
}

/// A namespace that has links. The first opens the port, and the last closes it.
struct Site {
    /// By the index of their network device.
    links: RBTree<u32, Link>,
    listener: Listener<Ingress>,
}

impl Site {
    fn open(netdev: &NetDevice) -> Result<Self> {
        let ingress = Arc::new(Ingress::new()?, GFP_KERNEL)?;
        Ok(Self {
            links: RBTree::new(),
            listener: Listener::open(netdev, roce::wire::UDP_PORT, ingress)?,
        })
    }

    fn add(
        &mut self,
        links: &Arc<Links>,
        netdev: &NetDevice,
        handle: DeviceHandle,
    ) -> Result<Arc<Device>> {
        let device = Device::new(links, netdev, handle, &self.listener)?;
        let place = self.listener.receiver().reserve(device.ifindex)?;
        let link = Link {
            device: device.clone(),
            _findable: place.publish(device.clone()),
        };
        (self.links).try_create_and_insert(device.ifindex, link, GFP_KERNEL)?;
        Ok(device)
    }
}

/// The links of all namespaces. The lock nests inside RTNL.
#[pin_data]
pub(crate) struct Links {
    #[pin]
    sites: Mutex<RBTree<NamespaceId, Site>>,
}

impl Links {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { sites <- new_mutex!(RBTree::new()) })
    }

    /// Makes the device for a new link on `netdev`, and lets packets find it.
    pub(crate) fn add(
        this: &Arc<Self>,
        netdev: &NetDevice,
        handle: DeviceHandle,
    ) -> Result<Arc<Device>> {
        // A link on the parent serves its VLANs through their GIDs.
        if netdev.is_vlan() {
            return Err(EPERM);
        }
        let mut sites = this.sites.lock();
        if let Some(site) = sites.get_mut(&netdev.namespace()) {
            return site.add(this, netdev, handle);
        }
        let mut site = Site::open(netdev)?;
        let device = site.add(this, netdev, handle)?;
        sites.try_create_and_insert(device.namespace_id, site, GFP_KERNEL)?;
        Ok(device)
    }

    pub(crate) fn remove(&self, device: &Device) {
        let mut sites = self.sites.lock();
        let Some(site) = sites.get_mut(&device.namespace_id) else {
            return;
        };
        site.links.remove(&device.ifindex);
        if site.links.is_empty() {
            sites.remove(&device.namespace_id);
        }
    }
}

/// Passes the events of a network device to its link.
pub(crate) struct Observer(pub(crate) Arc<Links>);

impl net::DeviceObserver for Observer {
    fn notify(&self, netdev: &NetDevice, event: DeviceEvent) {
        let sites = self.0.sites.lock();
        let site = sites.get(&netdev.namespace());
        if let Some(link) = site.and_then(|site| site.links.get(&netdev.ifindex())) {
            link.device.notify(event);
        }
    }
}
