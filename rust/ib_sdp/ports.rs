// SPDX-License-Identifier: GPL-2.0

//! Which socket has which port. Each namespace has its own, apart from TCP's.

use crate::listener::Listener;
use core::net::IpAddr;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use sock::Namespace;
use ulp::Request;

/// The addresses on which a socket wants a port.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    /// Never an IPv4 address in IPv6 form.
    pub(crate) ip: IpAddr,
    /// The only interface, or zero.
    pub(crate) interface: u32,
    pub(crate) is_ipv6_only: bool,
    pub(crate) is_shared: bool,
}

impl Claim {
    /// Returns whether it reaches peers of the family that `ip` has.
    pub(crate) fn speaks(&self, ip: IpAddr) -> bool {
        let is_dual = self.ip.is_ipv6() && self.ip.is_unspecified() && !self.is_ipv6_only;
        is_dual || self.ip.is_ipv4() == ip.is_ipv4()
    }

    fn covers(&self, ip: IpAddr, interface: u32) -> bool {
        (self.ip == ip || self.ip.is_unspecified() && self.speaks(ip))
            && (self.interface == interface || self.interface == 0 || interface == 0)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.covers(other.ip, other.interface) || other.covers(self.ip, self.interface)
    }
}

/// A port in a namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Port {
    namespace: u64,
    pub(crate) number: u16,
}

/// A socket's hold on a port, which it has to [release](Ports::release).
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) port: Port,
    pub(crate) claim: Claim,
    id: u64,
}

struct Holder {
    claim: Claim,
    listener: Option<Arc<Listener>>,
}

type Holders = RBTree<u64, Holder>;

fn conflicts(holders: &Holders, id: u64, claim: &Claim) -> bool {
    holders.iter().any(|(&other, holder)| {
        let can_share = claim.is_shared && holder.claim.is_shared && holder.listener.is_none();
        other != id && !can_share && claim.overlaps(&holder.claim)
    })
}

#[pin_data]
pub(crate) struct Ports {
    #[pin]
    table: Mutex<RBTree<Port, Holders>>,
}

impl Ports {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { table <- new_mutex!(RBTree::new()) })
    }

    /// Takes a port, or with zero any that is free. `id` must be new.
    pub(crate) fn bind(
        &self,
        net: &Namespace,
        id: u64,
        number: u16,
        claim: Claim,
    ) -> Result<Binding> {
        if number != 0 && !net.may_bind(number) {
            return Err(EACCES);
        }
        let namespace = net.cookie();
        let mut table = self.table.lock();
        let port = match number {
            0 => (in_random_rotation(net.local_ports()).map(|number| Port { namespace, number }))
                .find(|port| table.get(port).is_none())
                .ok_or(EADDRINUSE)?,
            _ => Port { namespace, number },
        };
        let holder = Holder {
            claim,
            listener: None,
        };
        match table.get_mut(&port) {
            Some(holders) if conflicts(holders, id, &claim) => return Err(EADDRINUSE),
            Some(holders) => drop(holders.try_create_and_insert(id, holder, GFP_KERNEL_ACCOUNT)?),
            None => {
                let mut holders = Holders::new();
                holders.try_create_and_insert(id, holder, GFP_KERNEL_ACCOUNT)?;
                table.try_create_and_insert(port, holders, GFP_KERNEL_ACCOUNT)?;
            }
        }
        Ok(Binding { port, claim, id })
    }

    pub(crate) fn release(&self, binding: &Binding) {
        let mut table = self.table.lock();
        if let Some(holders) = table.get_mut(&binding.port) {
            holders.remove(&binding.id);
            if holders.is_empty() {
                table.remove(&binding.port);
            }
        }
    }

    /// Says who gets the requests for a binding. Of those that share a port, only one can listen.
    pub(crate) fn set_listener(
        &self,
        binding: &Binding,
        listener: Option<Arc<Listener>>,
    ) -> Result {
        let mut table = self.table.lock();
        let holders = table.get_mut(&binding.port).ok_or(EINVAL)?;
        if listener.is_some() && conflicts(holders, binding.id, &binding.claim) {
            return Err(EADDRINUSE);
        }
        let claim = binding.claim;
        *holders.get_mut(&binding.id).ok_or(EINVAL)? = Holder { claim, listener };
        Ok(())
    }

    pub(crate) fn listener(&self, request: &Request<'_>) -> Option<Arc<Listener>> {
        let port = Port {
            namespace: request.namespace,
            number: request.service_id as u16,
        };
        (self.table.lock().get(&port)?.values())
            .filter(|holder| holder.claim.covers(request.local, request.interface))
            .find_map(|holder| holder.listener.clone())
    }
}

fn in_random_rotation((first, last): (u16, u16)) -> impl Iterator<Item = u16> {
    let random = u16::from_ne_bytes(kext::random_bytes());
    let offset = random.checked_rem(last.saturating_sub(first)).unwrap_or(0);
    let start = first.saturating_add(offset);
    Iterator::chain(start..=last, first..start)
}
