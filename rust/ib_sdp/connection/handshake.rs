// SPDX-License-Identifier: GPL-2.0

//! Making a connection, and taking it apart. All of this sleeps.
//!
//! Dropping a resolver or an ID waits for its handler, which takes the lock here. So neither is
//! dropped under that lock or by a handler, which leaves it to the connection's worker.

use super::Connection;
use crate::{listener::Listener, params, stream::Wire};
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use kext::{BhWork, Work};
use sdp::{Hello, Offer};
use sock::{Address, Namespace};
use ulp::{Call, CmEvent, CmHandler, CmId, Device, Query, Request, Resolver, Route, RouteHandler};

#[derive(Default)]
pub(super) struct Handshake {
    resolver: Option<Resolver<Connection>>,
    id: Option<CmId<Connection>>,
    /// A caller's, until the server replies.
    wire: Option<KBox<Wire>>,
    /// A server's, until the caller confirms.
    listener: Option<Arc<Listener>>,
    /// The only interface that a caller may use, or zero.
    interface: u32,
    is_resolved: bool,
    is_dismantled: bool,
}

impl Connection {
    /// Starts to connect. After an error, the connection must still be released.
    pub(crate) fn dial(self: &Arc<Self>, namespace: &Namespace, interface: u32) -> Result {
        let (ends, options) = self.with(|stream| (stream.ends, stream.options));
        let query = Query {
            source: ends.local,
            destination: ends.peer,
            traffic_class: options.traffic_class as u8,
            ack_timeout: params::ACK_TIMEOUT.get().min(u8::MAX.into()) as u8,
        };
        self.handshake.lock().interface = interface;
        let resolver = Resolver::new(namespace, &query, self.clone()).map_err(routing_error)?;
        let mut handshake = self.handshake.lock();
        handshake.resolver = Some(resolver);
        if handshake.is_resolved {
            Work::queue(self.as_arc_borrow());
        }
        Ok(())
    }

    pub(super) fn drop_resolver(&self) {
        let mut handshake = self.handshake.lock();
        let is_done = handshake.is_resolved;
        let _resolver = handshake.resolver.take_if(|_| is_done);
        drop(handshake);
    }

    fn make_wire(
        self: &Arc<Self>,
        handshake: &Handshake,
        device: Arc<Device>,
    ) -> Result<KBox<Wire>> {
        if handshake.is_dismantled {
            return Err(ECONNABORTED);
        }
        self.stack.links.enrol(&device, self)?;
        Wire::new(device, &self.sizes, self.clone())
    }

    fn call(self: &Arc<Self>, handshake: &mut Handshake, route: &Route<'_>) -> Result {
        let is_allowed = handshake.interface == 0 || handshake.interface == route.interface();
        let device = self.stack.links.device_of(route).filter(|_| is_allowed);
        let device = device.ok_or(ENETUNREACH)?;
        let wire = self.make_wire(handshake, device.clone())?;
        let (ends, options) = self.with(|stream| {
            stream.ends.local = Address {
                ip: route.source(),
                scope: route.interface(),
                ..stream.ends.local
            };
            (stream.ends, stream.options)
        });
        let hello = Hello {
            offer: self.sizes.offer(),
            port: ends.local.port,
            source: ends.local.ip,
            destination: ends.peer.ip,
        };
        let call = Call {
            service_id: sdp::service_id(ends.peer.port),
            private_data: &hello.to_bytes(),
            retries: options.connect_retries as u8,
        };
        handshake.id = Some(CmId::call(device, route, &wire.qp, &call, self.clone())?);
        handshake.wire = Some(wire);
        Ok(())
    }

    fn confirm(self: &Arc<Self>, handshake: &mut Handshake, hello_ack: &[u8]) -> Result {
        let theirs = Offer::parse(hello_ack).map_err(|_| ECONNREFUSED)?;
        let (id, mut wire) = (handshake.id.as_ref().zip(handshake.wire.take())).ok_or(EINVAL)?;
        id.prepare(&mut wire.qp)?;
        wire.post_receives(&self.sizes)?;
        id.confirm(&mut wire.qp)?;
        self.open(wire, &theirs);
        Ok(())
    }

    /// Accepts a request that has come to `listener`, or else rejects it.
    pub(crate) fn answer(
        self: &Arc<Self>,
        listener: Arc<Listener>,
        request: Request<'_>,
        theirs: &Offer,
    ) {
        let mut handshake = self.handshake.lock();
        handshake.listener = Some(listener);
        // The connection manager would wait for as long as the caller has asked it to.
        self.with(|stream| stream.set_half_open(true));
        let replied = self
            .make_wire(&handshake, request.device())
            .and_then(|mut wire| {
                let id = handshake.id.insert(request.adopt(self.clone()));
                id.prepare(&mut wire.qp)?;
                wire.post_receives(&self.sizes)?;
                id.reply(&mut wire.qp, &self.sizes.offer().to_bytes())?;
                self.open(wire, theirs);
                Ok(())
            });
        if let Err(error) = replied {
            self.abort(error);
        }
    }

    fn open(self: &Arc<Self>, wire: KBox<Wire>, theirs: &Offer) {
        let mut wire = Some(wire);
        self.with(|stream| stream.open(&mut wire, &self.sizes.offer(), theirs));
        // This arms the completion queue.
        BhWork::queue(self.as_arc_borrow());
    }

    /// Takes what the peer sent before it left, which may be its orderly end.
    fn hang_up(self: &Arc<Self>, error: Error) {
        // Each turn takes many completions, so this many outlast all that were there.
        let _ = (0..self.sizes.buffers()).all(|_| self.with(|stream| stream.poll()));
        self.with(|stream| {
            let error = match stream.was_open {
                false if error == ECONNRESET => ECONNREFUSED,
                _ => error,
            };
            stream.sever(Some(error));
        });
    }

    /// Gives back all that the connection has of its device. It may be called again.
    ///
    /// When any call returns, the device has no more access to a caller's pages.
    pub(super) fn dismantle(self: &Arc<Self>) {
        let mut handshake = self.handshake.lock();
        drop(handshake.wire.take());
        drop(self.with(|stream| {
            stream.is_end_queued = true;
            stream.sever(Some(ECONNABORTED));
            stream.wire.take()
        }));
        let remains = Handshake {
            is_resolved: true,
            is_dismantled: true,
            ..Default::default()
        };
        let rest = core::mem::replace(&mut *handshake, remains);
        drop(handshake);

        self.timer.shutdown();
        self.pacer.shutdown();
        self.stack.links.forget(self);
        if let Some(listener) = &rest.listener {
            listener.forget(self);
        }
    }
}

/// Turns rdma_cm's errors into TCP's.
fn routing_error(error: Error) -> Error {
    match error {
        _ if error == ETIMEDOUT => EHOSTUNREACH,
        _ if error == ENODEV => ENETUNREACH,
        _ => error,
    }
}

impl RouteHandler for Connection {
    fn resolved(this: ArcBorrow<'_, Self>, route: Result<Route<'_>>) {
        let this = Arc::from(this);
        let mut handshake = this.handshake.lock();
        if !core::mem::replace(&mut handshake.is_resolved, true) {
            let route = route.map_err(routing_error);
            if let Err(error) = route.and_then(|route| this.call(&mut handshake, &route)) {
                this.abort(error);
            }
            Work::queue(this.as_arc_borrow());
        }
    }
}

impl CmHandler for Connection {
    fn event(this: ArcBorrow<'_, Self>, event: CmEvent<'_>) {
        let this = Arc::from(this);
        let mut handshake = this.handshake.lock();
        match event {
            CmEvent::Replied(hello_ack) => {
                if let Err(error) = this.confirm(&mut handshake, hello_ack) {
                    this.abort(error);
                }
            }
            CmEvent::Established => {
                this.with(|stream| stream.set_half_open(false));
                if (handshake.listener.take()).is_some_and(|listener| !listener.promote(&this)) {
                    this.abort(ECONNABORTED);
                }
            }
            CmEvent::Rejected | CmEvent::Disconnected => this.hang_up(ECONNRESET),
            CmEvent::TimedOut => this.hang_up(ETIMEDOUT),
        }
    }
}
