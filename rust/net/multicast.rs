// SPDX-License-Identifier: GPL-2.0

//! Membership of multicast groups.

use crate::{
    address::{be32, in6_addr},
    headers::UDP_PROTOCOL,
    namespace::Anchor,
    NetDevice,
};
use core::{net::IpAddr, ptr};
use kernel::{error::to_result, prelude::*};

/// Keeps a device in a multicast group, whose datagrams then reach the namespace's
/// [`Listener`](crate::Listener). That includes those sent from this host by the same device.
///
/// Like a listener, it must be dropped once the device is unregistered, or the deletion of the
/// namespace waits. Dropping sleeps and may take RTNL.
///
/// # Invariants
///
/// We own `socket`, and `anchor` is that of its namespace.
pub struct Membership {
    /// Unbound, so it receives nothing. One for each group avoids the limit on groups per socket.
    socket: *mut sys::socket,
    _anchor: Anchor,
}

// SAFETY: Any thread may release a socket.
unsafe impl Send for Membership {}

// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Membership {}

impl Membership {
    /// Joins `group` on `device`. Sleeps and may take RTNL.
    ///
    /// Fails with `EINVAL` if the address is not multicast. A device may join a group many times.
    pub fn join(device: &NetDevice, group: IpAddr) -> Result<Self> {
        let family = if group.is_ipv6() {
            sys::AF_INET6
        } else {
            sys::AF_INET
        } as c_int;
        let ifindex = device.ifindex() as c_int;
        Anchor::with(device, |anchor| {
            let mut socket = ptr::null_mut();
            let (kind, protocol) = (sys::SOCK_DGRAM as c_int, UDP_PROTOCOL.into());
            // SAFETY: The namespace is anchored.
            to_result(unsafe {
                sys::sock_create_kern(anchor.net(), family, kind, protocol, &mut socket)
            })?;
            // INVARIANT: The socket is new, and in the anchor's namespace.
            let membership = Self {
                socket,
                _anchor: anchor,
            };
            // SAFETY: The socket is of the group's family, and each call has the lock it needs.
            to_result(unsafe {
                let sk = (*socket).sk;
                match group {
                    IpAddr::V4(group) => {
                        let mut request = sys::ip_mreqn::default();
                        request.imr_multiaddr.s_addr = be32(group);
                        request.imr_ifindex = ifindex;
                        sys::rtnl_lock();
                        let status = sys::ip_mc_join_group(sk, &mut request);
                        sys::rtnl_unlock();
                        status
                    }
                    IpAddr::V6(group) => {
                        sys::lock_sock_nested(sk, 0);
                        let status = sys::ipv6_sock_mc_join(sk, ifindex, &in6_addr(group));
                        sys::release_sock(sk);
                        status
                    }
                }
            })?;
            Ok(membership)
        })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: We own the socket, and its namespace is valid. Closing it leaves the group.
        unsafe { sys::sock_release(self.socket) }
    }
}
