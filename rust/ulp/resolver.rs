// SPDX-License-Identifier: GPL-2.0

//! From IP addresses to a device and a path, through an ID of rdma_cm that is never connected.

use crate::{ip_of, Device};
use core::net::IpAddr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use sock::{Address, Namespace};

const TIMEOUT_MS: c_ulong = 3000;

/// The owner of a [`Resolver`].
pub trait RouteHandler: Send + Sync + Sized + 'static {
    /// Takes the answer. An error may also follow a route, if its device is being removed.
    ///
    /// It may sleep. It must see to it that the resolver is dropped, but not by this thread.
    fn resolved(this: ArcBorrow<'_, Self>, route: Result<Route<'_>>);
}

/// What a [`Resolver`] is asked.
pub struct Query {
    /// Our address, which may be unspecified. Its port is ignored.
    pub source: Address,
    /// The peer's address, of the same family.
    pub destination: Address,
    /// The type of service of the packets, or zero for the device's default.
    pub traffic_class: u8,
    /// How long the transport waits for an acknowledgement: 4.096 us times 2 to this power.
    pub ack_timeout: u8,
}

/// A way to a peer.
///
/// # Invariants
///
/// The ID has resolved its route, and its handler is running. It has a path and a source GID.
pub struct Route<'a>(&'a sys::rdma_route, *mut sys::ib_device);

impl Route<'_> {
    /// Returns whether it starts at `device`.
    pub fn is_on(&self, device: &Device) -> bool {
        self.1 == device.as_raw()
    }

    /// Returns our address.
    pub fn source(&self) -> IpAddr {
        // SAFETY: The path is valid by the type invariant.
        ip_of(unsafe { &(*self.path()).sgid })
    }

    /// Returns the index of the interface by which it leaves.
    pub fn interface(&self) -> u32 {
        self.0.addr.dev_addr.bound_dev_if as u32
    }

    pub(crate) fn path(&self) -> *mut sys::sa_path_rec {
        self.0.path_rec
    }

    pub(crate) fn source_gid(&self) -> *const sys::ib_gid_attr {
        self.0.addr.dev_addr.sgid_attr
    }
}

/// A search for a route. It holds its namespace, and delays the removal of the route's device.
///
/// # Invariants
///
/// `raw` is ours to destroy, and has `handler` as its context.
pub struct Resolver<H> {
    raw: *mut sys::rdma_cm_id,
    _handler: Arc<H>,
}

// SAFETY: An ID belongs to no thread, and the bounds are those of `Arc<H>`.
unsafe impl<H: Send + Sync> Send for Resolver<H> {}

impl<H: RouteHandler> Resolver<H> {
    /// Starts the search. The handler may be called before this returns.
    pub fn new(namespace: &Namespace, query: &Query, handler: Arc<H>) -> Result<Self> {
        let context = Arc::as_ptr(&handler).cast_mut().cast();
        // SAFETY: The namespace is active, and the context outlives the ID.
        let raw = from_err_ptr(unsafe {
            sys::rxe_shim_rdma_create_id(namespace.as_raw(), Some(Self::handle), context)
        })?;
        let this = Self {
            raw,
            _handler: handler,
        };
        let source = Address {
            port: 0,
            ..query.source
        };
        let (mut source, _) = source.to_raw();
        let (destination, _) = query.destination.to_raw();
        // SAFETY: The ID is valid. Each address has room for either family, and is copied.
        to_result(unsafe {
            if query.traffic_class != 0 {
                sys::rdma_set_service_type(raw, query.traffic_class.into());
            }
            sys::rdma_set_ack_timeout(raw, query.ack_timeout.clamp(1, 31));
            let (source, destination) = (&raw mut source, &raw const destination);
            sys::rdma_resolve_addr(raw, source.cast(), destination.cast(), TIMEOUT_MS)
        })?;
        Ok(this)
    }

    /// # Safety
    ///
    /// Only for rdma_cm to call, as the ID's handler.
    unsafe extern "C" fn handle(id: *mut sys::rdma_cm_id, event: *mut sys::rdma_cm_event) -> c_int {
        // SAFETY: Both are valid during the call. The context is that of an `Arc<H>`, which is held
        // until the ID is destroyed, and that waits for this call.
        let (this, event) = unsafe { (ArcBorrow::<H>::from_raw((*id).context.cast()), &*event) };
        let answer = match event.event {
            sys::RDMA_CM_EVENT_ADDR_RESOLVED => {
                // SAFETY: The ID is valid.
                match to_result(unsafe { sys::rdma_resolve_route(id, TIMEOUT_MS) }) {
                    Ok(()) => return 0,
                    Err(error) => Err(error),
                }
            }
            sys::RDMA_CM_EVENT_ROUTE_RESOLVED => {
                // SAFETY: The ID is valid, and its route does not change while its handler runs.
                let route = unsafe { Route(&(*id).route, (*id).device) };
                // INVARIANT: An iWARP device resolves a route with neither.
                let is_whole = !route.path().is_null() && !route.source_gid().is_null();
                is_whole.then_some(route).ok_or(ENODEV)
            }
            sys::RDMA_CM_EVENT_ADDR_CHANGE => return 0,
            _ => to_result(event.status).and(Err(ENODEV)),
        };
        H::resolved(this, answer);
        0
    }
}

impl<H> Drop for Resolver<H> {
    fn drop(&mut self) {
        // SAFETY: The ID is ours by the type invariant.
        unsafe { sys::rdma_destroy_id(self.raw) };
    }
}
