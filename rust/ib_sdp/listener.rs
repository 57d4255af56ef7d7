// SPDX-License-Identifier: GPL-2.0

//! A listening socket's connections, until they are accepted.

use crate::{
    connection::{Connection, Ends},
    options::Options,
    stack::Stack,
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{aref::ARef, Arc, Mutex},
};
use sdp::Hello;
use sock::{Address, Events, Sock};
use ulp::{Refusal, Request};

struct Queues {
    socket: ARef<Sock>,
    options: Options,
    backlog: u32,
    /// The connections in both trees, each of which holds its receive buffers.
    count: u32,
    half_open: RBTree<u64, Arc<Connection>>,
    established: RBTree<u64, Arc<Connection>>,
}

#[pin_data]
pub(crate) struct Listener {
    /// `None` once the socket has stopped listening.
    #[pin]
    queues: Mutex<Option<Queues>>,
}

impl Listener {
    pub(crate) fn new(socket: &Sock, options: Options, backlog: u32) -> Result<Arc<Self>> {
        let queues = Some(Queues {
            socket: socket.into(),
            options,
            backlog,
            count: 0,
            half_open: RBTree::new(),
            established: RBTree::new(),
        });
        Arc::pin_init(
            pin_init!(Self { queues <- new_mutex!(queues) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    fn with<R>(&self, act: impl FnOnce(&mut Queues) -> Option<R>) -> Option<R> {
        act(Option::as_mut(&mut self.queues.lock())?)
    }

    pub(crate) fn set_backlog(&self, backlog: u32) {
        if let Some(queues) = &mut *self.queues.lock() {
            queues.backlog = backlog;
        }
    }

    pub(crate) fn set_options(&self, options: Options) {
        if let Some(queues) = &mut *self.queues.lock() {
            queues.options = options;
        }
    }

    /// Answers a request. As with TCP, a caller for whom there is no room is left to ask again.
    pub(crate) fn admit(
        this: &Arc<Self>,
        stack: Arc<Stack>,
        request: Request<'_>,
        hello: &Hello,
    ) -> Result<(), Refusal> {
        let address = |ip, port| Address {
            ip,
            port,
            scope: request.interface,
        };
        let ends = Ends {
            local: address(request.local, request.service_id as u16),
            peer: address(request.peer, hello.port),
        };
        let connection = {
            let mut queues = this.queues.lock();
            let queues = Option::as_mut(&mut queues).ok_or(Refusal::Reject)?;
            queues.enter(stack, ends).map_err(|_| Refusal::Ignore)?
        };
        connection.answer(this.clone(), request, &hello.offer);
        Ok(())
    }

    /// Lets a connection be accepted, and returns whether anybody is still there to do so.
    pub(crate) fn promote(&self, connection: &Connection) -> bool {
        self.with(|queues| {
            let node = queues.half_open.remove_node(&connection.id)?;
            queues.established.insert(node);
            queues.socket.wake(Events::READABLE);
            Some(())
        })
        .is_some()
    }

    /// Drops a connection that has failed, unless it got far enough to be accepted.
    pub(crate) fn forget(&self, connection: &Connection) {
        self.with(|queues| {
            queues.half_open.remove(&connection.id)?;
            queues.count = queues.count.saturating_sub(1);
            Some(())
        });
    }

    pub(crate) fn can_accept(&self) -> bool {
        self.with(|queues| Some(!queues.established.is_empty())) == Some(true)
    }

    /// Takes the oldest connection, if there is one. Fails if the socket has stopped listening.
    pub(crate) fn accept(&self) -> Result<Option<Arc<Connection>>> {
        let mut queues = self.queues.lock();
        let queues = Option::as_mut(&mut queues).ok_or(EINVAL)?;
        let oldest = queues.established.keys().next().copied();
        let connection = oldest.and_then(|id| queues.established.remove(&id));
        queues.count = queues.count.saturating_sub(connection.is_some().into());
        Ok(connection)
    }

    /// Resets the connections that nobody has accepted.
    pub(crate) fn close(&self) {
        let Some(queues) = self.queues.lock().take() else {
            return;
        };
        for connection in Iterator::chain(queues.half_open.values(), queues.established.values()) {
            connection.abort(ECONNABORTED);
        }
        queues.socket.wake(Events::ALL);
    }
}

impl Queues {
    fn enter(&mut self, stack: Arc<Stack>, ends: Ends) -> Result<Arc<Connection>> {
        if self.count > self.backlog {
            return Err(EAGAIN);
        }
        let connection = Connection::new(stack, ends, &self.socket.options(), self.options)?;
        (self.half_open).try_create_and_insert(connection.id, connection.clone(), GFP_KERNEL)?;
        self.count = self.count.saturating_add(1);
        Ok(connection)
    }
}
