// SPDX-License-Identifier: GPL-2.0

//! What a socket is bound to and what it is used for, and the calls that change either.

use crate::{
    connection::{Connection, Ends},
    listener::Listener,
    options::Options,
    ports::{Binding, Claim},
    stack::Stack,
};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use kernel::{prelude::*, sync::Arc};
use sock::{Address, Socket, Timeout};

#[derive(Clone)]
pub(super) enum Role {
    Idle,
    Listening(Arc<Listener>),
    /// `connect()` has yet to report how it went.
    Calling(Arc<Connection>),
    Connected(Arc<Connection>),
}

pub(super) struct State {
    pub(super) stack: Arc<Stack>,
    pub(super) role: Role,
    pub(super) options: Options,
    /// Whether the program names addresses in IPv6 form.
    pub(super) is_ipv6: bool,
    pub(super) binding: Option<Binding>,
}

fn unspecified(is_ipv6: bool) -> IpAddr {
    match is_ipv6 {
        true => Ipv6Addr::UNSPECIFIED.into(),
        false => Ipv4Addr::UNSPECIFIED.into(),
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if matches!(ip.octets(), [0xfe, 0x80..=0xbf, ..]))
}

/// Returns the only interface on which an address is of use to the socket, or zero.
fn interface(address: &Address, bound: u32) -> Result<u32> {
    match (is_link_local(address.ip), address.scope, bound) {
        (false, _, _) | (true, 0, 1..) => Ok(bound),
        (true, scope @ 1.., _) if bound == 0 || bound == scope => Ok(scope),
        _ => Err(EINVAL),
    }
}

impl State {
    /// Returns an address in the form that the program expects.
    pub(super) fn present(&self, address: Address) -> Address {
        Address {
            ip: match address.ip {
                IpAddr::V4(ip) if self.is_ipv6 => ip.to_ipv6_mapped().into(),
                ip => ip,
            },
            port: address.port,
            scope: if is_link_local(address.ip) {
                address.scope
            } else {
                0
            },
        }
    }

    pub(super) fn bound_address(&self) -> Address {
        match self.binding {
            Some(Binding { port, claim, .. }) => Address {
                ip: claim.ip,
                port: port.number,
                scope: claim.interface,
            },
            None => Address {
                ip: unspecified(self.is_ipv6),
                port: 0,
                scope: 0,
            },
        }
    }

    pub(super) fn bind(&mut self, socket: Socket<'_>, address: Address) -> Result<Binding> {
        let (ip, options) = (address.ip.to_canonical(), socket.options());
        let is_ipv6_only = address.ip.is_ipv6() && self.options.ipv6_only != 0;
        if self.binding.is_some()
            || !matches!(self.role, Role::Idle)
            || is_ipv6_only && ip.is_ipv4()
        {
            return Err(EINVAL);
        }
        let claim = Claim {
            ip,
            interface: interface(&address, options.interface)?,
            is_ipv6_only,
            is_shared: options.reuse_address,
        };
        let (namespace, id) = (socket.namespace(), self.stack.new_id());
        if !ip.is_unspecified() && !namespace.is_local(ip) {
            return Err(EADDRNOTAVAIL);
        }
        let binding = self.stack.ports.bind(namespace, id, address.port, claim)?;
        self.is_ipv6 = address.ip.is_ipv6();
        Ok(*self.binding.insert(binding))
    }

    /// Returns the binding, which is to any free port if the program has made none.
    fn bound(&mut self, socket: Socket<'_>) -> Result<Binding> {
        let mut binding = match self.binding {
            Some(binding) => binding,
            None => self.bind(socket, self.bound_address())?,
        };
        // `SO_BINDTODEVICE` may have come after `bind()`.
        if let interface @ 1.. = socket.options().interface {
            binding.claim.interface = interface;
        }
        Ok(binding)
    }

    pub(super) fn listen(&mut self, socket: Socket<'_>, backlog: u32) -> Result {
        match &self.role {
            Role::Idle => {}
            Role::Listening(listener) => {
                listener.set_backlog(backlog);
                return Ok(());
            }
            _ => return Err(EINVAL),
        }
        let binding = self.bound(socket)?;
        let listener = Listener::new(&socket, self.options, backlog)?;
        let Stack {
            ports, services, ..
        } = &*self.stack;
        services.open(binding.port.number)?;
        (ports.set_listener(&binding, Some(listener.clone())))
            .inspect_err(|_| services.close(binding.port.number))?;
        self.role = Role::Listening(listener);
        socket.set_listening(true);
        Ok(())
    }

    pub(super) fn dial(&mut self, socket: Socket<'_>, address: Address) -> Result<Arc<Connection>> {
        let ip = address.ip.to_canonical();
        // No RDMA device is on the loopback interface.
        if ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() {
            return Err(ENETUNREACH);
        }
        if self.binding.is_none() {
            self.is_ipv6 = address.ip.is_ipv6();
        }
        let Binding { port, claim, .. } = self.bound(socket)?;
        if !claim.speaks(ip) {
            return Err(if self.is_ipv6 {
                ENETUNREACH
            } else {
                EAFNOSUPPORT
            });
        }
        let scope = interface(&address, claim.interface)?;
        let local = Address {
            ip: match claim.ip.is_unspecified() {
                true => unspecified(ip.is_ipv6()),
                false => claim.ip,
            },
            port: port.number,
            scope,
        };
        let peer = Address {
            ip,
            scope,
            ..address
        };
        let (stack, ends) = (self.stack.clone(), Ends { local, peer });
        let connection = Connection::new(stack, ends, &socket.options(), self.options)?;
        // An error that nobody has asked for is that of an earlier connection.
        let _ = socket.take_error();
        connection.with(|stream| stream.attach(&socket));
        self.role = Role::Calling(connection.clone());
        if let Err(error) = connection.dial(socket.namespace(), scope) {
            self.disconnect(socket, true);
            let _ = socket.take_error();
            return Err(error);
        }
        Ok(connection)
    }

    /// Makes the socket idle. It keeps its port.
    pub(super) fn disconnect(&mut self, socket: Socket<'_>, is_reset: bool) {
        match (
            core::mem::replace(&mut self.role, Role::Idle),
            &self.binding,
        ) {
            (Role::Listening(listener), Some(binding)) => {
                let _ = self.stack.ports.set_listener(binding, None);
                self.stack.services.close(binding.port.number);
                socket.set_listening(false);
                listener.close();
            }
            (Role::Calling(connection) | Role::Connected(connection), _) => {
                let is_reset = is_reset || socket.options().linger == Some(Timeout::ZERO);
                connection.release(socket, is_reset);
            }
            _ => {}
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(binding) = &self.binding {
            self.stack.ports.release(binding);
        }
    }
}
