// SPDX-License-Identifier: GPL-2.0

//! One RDMA device: the tables of its objects, and its place in the network.

use crate::{
    counters::{Counter, Counters},
    ingress::Ingress,
    limits,
    links::Links,
    memory::Keys,
    multicast::Groups,
    path::Path,
    qp::{Lease, Qp},
    quota::Quota,
    trace::Witness,
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{Bh, BhGuard, Table};
use net::{DeviceEvent, Listener, Namespace, NamespaceId, NetDevice};
use rdma::DeviceHandle;
use roce::Mtu;

#[pin_data]
pub(crate) struct Device {
    pub(crate) links: Arc<Links>,
    pub(crate) handle: DeviceHandle,
    pub(crate) netdev: ARef<NetDevice>,
    /// Where the network device was when the link was made. If it moves, the link goes.
    pub(crate) ifindex: u32,
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) namespace_id: NamespaceId,
    pub(crate) counters: Counters,
    pub(crate) qps: Table<Qp>,
    /// The paths of the address handles, each with its protection domain.
    pub(crate) addresses: Table<(PdId, Path)>,
    pub(crate) keys: Keys,
    #[pin]
    pub(crate) groups: Groups,
    /// Holds while data keeps arriving for some queue pair.
    pub(crate) influx: Lease,
    pub(crate) pd_quota: Quota,
    pub(crate) cq_quota: Quota,
    pub(crate) srq_quota: Quota,
    pds: Atomic<u64>,
    was_up: Atomic<bool>,
}

/// Names a protection domain. No two of a device ever have the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PdId(u64);

impl Device {
    pub(crate) fn new(
        links: &Arc<Links>,
        netdev: &NetDevice,
        handle: DeviceHandle,
        listener: &Listener<Ingress>,
    ) -> Result<Arc<Self>> {
        let device = try_pin_init!(Self {
            links: links.clone(),
            ifindex: netdev.ifindex(),
            namespace_id: listener.namespace_id(),
            was_up: Atomic::new(is_up(netdev)),
            netdev: netdev.into(),
            namespace: listener.namespace().clone(),
            handle,
            counters: Counters::new(listener.receiver().strays.clone())?,
            qps: Table::new(limits::QP_NUMBERS)?,
            addresses: Table::new(limits::AH_NUMBERS)?,
            keys: Keys::new()?,
            groups <- Groups::new(),
            influx: Lease::new(),
            pd_quota: Quota::new()?,
            cq_quota: Quota::new()?,
            srq_quota: Quota::new()?,
            pds: Atomic::new(0),
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    pub(crate) fn new_pd(&self) -> PdId {
        PdId(self.pds.fetch_add(1, Relaxed))
    }

    /// The largest path MTU whose packets fit the network device.
    pub(crate) fn active_mtu(&self) -> Mtu {
        Mtu::at_most(self.netdev.mtu().saturating_sub(roce::wire::MAX_OVERHEAD))
    }

    /// Accounts for `packets` that go no further.
    #[cold]
    pub(crate) fn discard(&self, cause: Counter, packets: usize, first: &Witness, bh: &Bh) {
        self.counters.add(cause, packets, bh);
        first.dropped(Some(self), cause, packets);
    }

    /// Removes the link if its network device moved before the link could hear of that.
    pub(crate) fn catch_up(&self) {
        if self.netdev.namespace() != self.namespace_id || self.netdev.ifindex() != self.ifindex {
            self.handle.unregister_later();
        }
    }

    /// Follows the network device. A link that goes down is loss like any other: connections ride
    /// it out or run out of retries, and QP1 is there when it comes back.
    pub(crate) fn notify(&self, event: DeviceEvent) {
        if event == DeviceEvent::Unregister {
            return self.handle.unregister_later();
        }
        // The core leaves this to the driver on a bond or a member of one.
        self.handle.report_port_state();
        let up = is_up(&self.netdev);
        if self.was_up.xchg(up, Relaxed) && !up {
            self.counters.add(Counter::LinkDowned, 1, &BhGuard::new());
        }
    }
}

fn is_up(netdev: &NetDevice) -> bool {
    netdev.is_running() && netdev.has_carrier()
}
