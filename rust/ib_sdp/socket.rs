// SPDX-License-Identifier: GPL-2.0

//! The system calls. They answer as TCP's do.

mod state;

use crate::{
    connection::Connection,
    options::{Options, SDP_ZCOPY_BYTES, SOL_SDP},
    params,
    stack::Stack,
    stream::Phase,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use sock::{numbers::*, Address, Events, Flags, Incoming, Name, Outgoing, Queue, Socket};
use state::{Role, State};
use zerocopy::IntoBytes;

/// The part of `struct tcp_info` that every kernel has had. Its first byte is the state.
const TCP_INFO_LENGTH: usize = 104;

#[pin_data]
pub(crate) struct SdpSocket {
    /// Never held while waiting for a peer, except by the last `close()`.
    #[pin]
    state: Mutex<State>,
}

impl SdpSocket {
    fn new(state: State) -> Result<Pin<KBox<Self>>> {
        KBox::pin_init(
            pin_init!(Self { state <- new_mutex!(state) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    fn role(&self) -> Role {
        self.state.lock().role.clone()
    }

    fn connection(&self) -> Option<Arc<Connection>> {
        match self.role() {
            Role::Calling(connection) | Role::Connected(connection) => Some(connection),
            _ => None,
        }
    }

    /// Tells a caller of `connect()` how it went. After a failure, the socket can try again.
    fn report(&self, socket: Socket<'_>, connection: &Arc<Connection>, was_open: bool) -> Result {
        let mut state = self.state.lock();
        let is_ours = matches!(&state.role, Role::Calling(ours) if Arc::ptr_eq(ours, connection));
        match (was_open, is_ours) {
            (true, true) => state.role = Role::Connected(connection.clone()),
            (false, true) => state.disconnect(socket, true),
            _ => {}
        }
        match was_open {
            true => Ok(()),
            false => socket.take_error().and(Err(ECONNABORTED)),
        }
    }

    fn tcp_state(&self) -> u32 {
        match self.role() {
            Role::Idle => TCP_CLOSE,
            Role::Listening(_) => TCP_LISTEN,
            Role::Calling(connection) | Role::Connected(connection) => {
                connection.with(
                    |stream| match (stream.phase, stream.endpoint.has_peer_closed()) {
                        (Phase::Connecting, _) => TCP_SYN_SENT,
                        (Phase::Closed, _) => TCP_CLOSE,
                        (Phase::Open, true) => TCP_CLOSE_WAIT,
                        (Phase::Open, false) if stream.is_writing() => TCP_ESTABLISHED,
                        (Phase::Open, false) => TCP_FIN_WAIT2,
                    },
                )
            }
        }
    }
}

impl sock::Protocol for SdpSocket {
    const FAMILY: u16 = 27;
    const BUFFER_KIB: u16 = 1024;

    fn create(socket: Socket<'_>, protocol: u32) -> Result<Pin<KBox<Self>>> {
        if !matches!(protocol, 0 | IPPROTO_TCP | IPPROTO_IPV6) {
            return Err(EPROTONOSUPPORT);
        }
        Self::new(State {
            stack: Stack::get()?,
            role: Role::Idle,
            options: Options::new(socket.namespace().binds_ipv6_only()),
            is_ipv6: protocol == IPPROTO_IPV6,
            binding: None,
        })
    }

    fn release(&self, socket: Socket<'_>) {
        self.state.lock().disconnect(socket, false);
    }

    fn bind(&self, socket: Socket<'_>, address: Address) -> Result {
        self.state.lock().bind(socket, address).map(drop)
    }

    fn listen(&self, socket: Socket<'_>, backlog: u32) -> Result {
        self.state.lock().listen(socket, backlog)
    }

    fn accept(
        &self,
        socket: Socket<'_>,
        new: Socket<'_>,
        nonblocking: bool,
    ) -> Result<Pin<KBox<Self>>> {
        let Role::Listening(listener) = self.role() else {
            return Err(EINVAL);
        };
        let mut timeout = socket.options().receive_timeout.unless(nonblocking);
        let connection = socket.wait(&mut timeout, || listener.accept().transpose())??;
        let (stack, is_ipv6) = {
            let state = self.state.lock();
            (state.stack.clone(), state.is_ipv6)
        };
        let this = Self::new(State {
            stack,
            role: Role::Connected(connection.clone()),
            options: connection.with(|stream| stream.options),
            is_ipv6,
            binding: None,
        })
        .inspect_err(|_| connection.abort(ECONNABORTED))?;
        connection.with(|stream| stream.attach(&new));
        Ok(this)
    }

    fn connect(&self, socket: Socket<'_>, address: Option<Address>, nonblocking: bool) -> Result {
        let mut state = self.state.lock();
        let Some(address) = address else {
            state.disconnect(socket, true);
            return Ok(());
        };
        let (connection, unfinished) = match state.role.clone() {
            Role::Idle => (state.dial(socket, address)?, EINPROGRESS),
            Role::Calling(connection) => (connection, EALREADY),
            _ => return Err(EISCONN),
        };
        drop(state);

        let mut timeout = socket.options().send_timeout.unless(nonblocking);
        let outcome = || connection.with(|s| (s.phase != Phase::Connecting).then_some(s.was_open));
        match socket.wait(&mut timeout, outcome) {
            Ok(was_open) => self.report(socket, &connection, was_open),
            Err(error) => Err(if error == EAGAIN { unfinished } else { error }),
        }
    }

    fn shutdown(&self, socket: Socket<'_>, read: bool, write: bool) -> Result {
        let mut state = self.state.lock();
        match state.role.clone() {
            Role::Idle => return Err(ENOTCONN),
            Role::Listening(_) if read => state.disconnect(socket, true),
            Role::Listening(_) => {}
            Role::Calling(connection) | Role::Connected(connection) => {
                drop(state);
                connection.shutdown(read, write)?;
            }
        }
        Ok(())
    }

    fn name(&self, name: Name) -> Result<Address> {
        let stream = (self.connection()).map(|c| c.with(|stream| (stream.ends, stream.phase)));
        let state = self.state.lock();
        Ok(state.present(match (name, stream) {
            (Name::Local, None) => state.bound_address(),
            (Name::Local, Some((ends, _))) => ends.local,
            (Name::Peer, Some((ends, Phase::Open))) | (Name::Caller, Some((ends, _))) => ends.peer,
            _ => return Err(ENOTCONN),
        }))
    }

    fn poll(&self, socket: Socket<'_>) -> Events {
        match self.role() {
            Role::Idle => Events::HANGUP,
            Role::Listening(listener) => Events::READABLE.when(listener.can_accept()),
            Role::Calling(connection) | Role::Connected(connection) => {
                let low_water = socket.options().low_water;
                connection.with(|stream| stream.events(low_water))
            }
        }
    }

    fn send(&self, socket: Socket<'_>, bytes: &Outgoing, flags: Flags) -> Result<usize> {
        self.connection().ok_or(EPIPE)?.send(socket, bytes, flags)
    }

    fn receive(&self, socket: Socket<'_>, room: &Incoming, flags: Flags) -> Result<usize> {
        self.connection()
            .ok_or(ENOTCONN)?
            .receive(socket, room, flags)
    }

    fn queued(&self, queue: Queue) -> Result<usize> {
        match self.role() {
            Role::Idle => Ok(0),
            Role::Listening(_) => Err(EINVAL),
            Role::Calling(connection) | Role::Connected(connection) => {
                Ok(connection.with(|stream| match queue {
                    Queue::Unread => stream.unread,
                    Queue::Unsent => stream.outbox.unsent,
                }))
            }
        }
    }

    fn set_option(&self, level: u32, name: u32, value: i32) -> Result {
        let mut state = self.state.lock();
        if (level, name) == (IPPROTO_IPV6, IPV6_V6ONLY) && state.binding.is_some() {
            return Err(EINVAL);
        }
        state.options.set(level, name, value)?;
        let options = state.options;
        match &state.role {
            Role::Idle => {}
            Role::Listening(listener) => listener.set_options(options),
            Role::Calling(connection) | Role::Connected(connection) => connection.with(|stream| {
                stream.is_timer_stale |= options.keep_idle != stream.options.keep_idle;
                stream.options = options;
            }),
        }
        Ok(())
    }

    fn option(&self, level: u32, name: u32, answer: impl FnOnce(&[u8]) -> Result) -> Result {
        match (level, name) {
            (IPPROTO_TCP, TCP_INFO) => {
                let mut info = [0; TCP_INFO_LENGTH];
                let [state, ..] = &mut info;
                *state = self.tcp_state() as u8;
                answer(&info)
            }
            (IPPROTO_TCP, TCP_MAXSEG) => {
                let size = self.connection().map(|c| c.sizes.message as u32);
                let size = size.unwrap_or_else(|| params::MESSAGE_SIZE.get());
                answer(size.saturating_sub(sdp::DATA_HEAD as u32).as_bytes())
            }
            (SOL_SDP, SDP_ZCOPY_BYTES) => {
                let connection = self.connection().ok_or(ENOTCONN)?;
                let counts = connection.with(|stream| [stream.source.bytes, stream.sink.bytes]);
                answer(counts.as_bytes())
            }
            _ => {
                let options = self.state.lock().options;
                answer(options.get(level, name)?.as_bytes())
            }
        }
    }
}
