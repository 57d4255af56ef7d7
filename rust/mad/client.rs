// SPDX-License-Identifier: GPL-2.0

//! The RDMA core's client, which opens the ports of each device and closes them again.

use crate::{device::Agents, send, Address, Device, Id, Port, Received, Request};
use cm::{wire, CommId, Command, Farewell, QpSetup};
use core::{marker::PhantomData, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};

/// A provider whose C interface has been defined, by [`export!`](crate::export).
///
/// # Safety
///
/// `slot` must return the same static every time.
pub unsafe trait Exported: Sized + 'static {
    /// Returns the room for the provider's client.
    fn slot() -> &'static Slot<Self>;
}

/// The connection manager of one device. A method may sleep only if it says so.
pub trait Provider: Exported + Send + Sync {
    /// Takes on a device, before anything can be sent or received. May sleep.
    fn add(device: Arc<Device>) -> Result<Arc<Self>>;

    /// Lets go of the device, after the last call of `received` and `failed`. May sleep.
    ///
    /// Every [`Address`] must be dropped by the end, since the core then frees the GIDs.
    fn remove(this: &Arc<Self>);

    /// Handles a datagram. May sleep, but not wait for another, or for a send to end.
    fn received(this: &Arc<Self>, mad: Received);

    /// Takes note that a request has ended with an `ib_wc_status`. Its handle must be dropped.
    fn failed(this: &Arc<Self>, id: CommId, request: &Request, status: u32);

    /// Makes an ID for a consumer. May sleep.
    fn create(this: &Arc<Self>) -> Result<Arc<Id<Self>>>;

    /// Forgets an ID, which may have been forgotten already.
    fn destroy(this: &Arc<Self>, id: CommId, farewell: Farewell);

    /// Does what a consumer asks. Listening on a service that has a listener fails with `EBUSY`.
    fn command(this: &Arc<Self>, id: CommId, command: Command<'_, Address>) -> Result;

    /// Returns who listens on a service.
    fn listener(&self, service_id: u64) -> Option<Arc<Id<Self>>>;

    /// Returns what a queue pair needs to know.
    fn qp_setup(&self, id: CommId) -> Option<QpSetup<Address>>;
}

/// Room for the client, which the C interface has to find with no help from its caller.
pub struct Slot<P> {
    client: Opaque<sys::ib_client>,
    taken: Atomic<u32>,
    _provider: PhantomData<fn(P)>,
}

// SAFETY: The client is written only by whoever has set `taken`, and by the core under its locks.
unsafe impl<P> Sync for Slot<P> {}

impl<P> Slot<P> {
    /// Returns an empty slot.
    #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
    pub const fn new() -> Self {
        Self {
            client: Opaque::zeroed(),
            taken: Atomic::new(0),
            _provider: PhantomData,
        }
    }
}

/// Offers `P` every device, present or future, until it is dropped.
pub struct Registration<P: Provider>(&'static Slot<P>);

impl<P: Provider> Registration<P> {
    /// Registers the client.
    pub fn new(name: &'static CStr) -> Result<Self> {
        let slot = P::slot();
        slot.taken.cmpxchg(0, 1, Full).map_err(|_| EBUSY)?;
        let client = slot.client.get();
        // SAFETY: The client is ours and is static, as are the name and the callbacks.
        let registered = to_result(unsafe {
            (*client).name = name.as_char_ptr();
            (*client).add = Some(Attachment::<P>::add);
            (*client).remove = Some(Attachment::<P>::remove);
            sys::ib_register_client(client)
        });
        registered.inspect_err(|_| slot.taken.store(0, Release))?;
        Ok(Self(slot))
    }
}

impl<P: Provider> Drop for Registration<P> {
    fn drop(&mut self) {
        // SAFETY: `new` registered the client.
        unsafe { sys::ib_unregister_client(self.0.client.get()) };
        self.0.taken.store(0, Release);
    }
}

/// The client's data for one device.
pub(crate) struct Attachment<P: Provider> {
    provider: Arc<P>,
    ports: KVec<KBox<OpenPort<P>>>,
}

impl<P: Provider> Attachment<P> {
    /// Returns the provider of a device.
    ///
    /// # Safety
    ///
    /// The caller must act for a client that has registered after ours and still has the device.
    pub(crate) unsafe fn provider<'a>(device: *mut sys::ib_device) -> Result<&'a Arc<P>> {
        // SAFETY: The data is null or comes from `add`. Clients lose a device in the reverse order
        // of their registration, so `remove` has not begun.
        let this = unsafe {
            let data = sys::rxe_shim_ib_get_client_data(device, P::slot().client.get());
            data.cast::<Self>().as_ref()
        };
        this.map(|this| &this.provider).ok_or(ENODEV)
    }

    fn new(device: &Arc<Device>) -> Result<KBox<Self>> {
        let ports = Device::ports(device);
        let mut this = Self {
            ports: KVec::with_capacity(ports.len(), GFP_KERNEL)?,
            provider: P::add(device.clone())?,
        };
        for port in ports {
            let port = OpenPort::new(port, this.provider.clone())?;
            this.ports.push_within_capacity(port)?;
        }
        Ok(KBox::new(this, GFP_KERNEL)?)
    }

    /// # Safety
    ///
    /// Only for the core to call, as `ib_client::add`.
    unsafe extern "C" fn add(raw: *mut sys::ib_device) -> c_int {
        // SAFETY: The core is adding the device.
        match unsafe { Device::new(raw) }.and_then(|device| Self::new(&device)) {
            Ok(this) => {
                let data = KBox::into_raw(this).cast();
                // SAFETY: The core is adding the device to this client.
                unsafe { sys::ib_set_client_data(raw, P::slot().client.get(), data) };
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// Only for the core to call, as `ib_client::remove`.
    unsafe extern "C" fn remove(_: *mut sys::ib_device, data: *mut c_void) {
        // SAFETY: `data` comes from `add`, and is passed here once.
        drop(unsafe { KBox::<Self>::from_raw(data.cast()) });
    }
}

impl<P: Provider> Drop for Attachment<P> {
    fn drop(&mut self) {
        self.ports = KVec::new();
        P::remove(&self.provider);
    }
}

/// The context of a port's agents. It exists only while the client has the device.
struct OpenPort<P: Provider> {
    port: Port,
    provider: Arc<P>,
}

impl<P: Provider> OpenPort<P> {
    fn new(port: Port, provider: Arc<P>) -> Result<KBox<Self>> {
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let (device, groups) = (port.device.as_raw(), port.state.counters.groups());
        // SAFETY: The client has the device, and `drop` removes the files before the counters go.
        to_result(unsafe { sys::ib_port_register_client_groups(device, port.number(), groups) })?;
        let this = KBox::write(room, Self { port, provider });

        // With no receive handler, the MAD layer gives an agent no window.
        let reply = this.register(None, None)?;
        let mut sends = sys::ib_mad_reg_req {
            mgmt_class: wire::CLASS,
            mgmt_class_version: wire::CLASS_VERSION,
            ..Default::default()
        };
        let [methods, ..] = &mut sends.method_mask;
        *methods = 1 << wire::METHOD_SEND;
        let main = this.register(Some(&mut sends), Some(Self::received));
        // SAFETY: The agent has just been registered, and has not been used.
        let main = main.inspect_err(|_| unsafe { sys::ib_unregister_mad_agent(reply) })?;
        *this.port.state.agents.lock() = Some(Agents { main, reply });

        this.advertise(true)?;
        Ok(this)
    }

    fn register(
        &self,
        wanted: Option<&mut sys::ib_mad_reg_req>,
        received: sys::ib_mad_recv_handler,
    ) -> Result<*mut sys::ib_mad_agent> {
        // SAFETY: The client has the device. `self` is boxed, and outlives the agent.
        from_err_ptr(unsafe {
            sys::ib_register_mad_agent(
                self.port.device.as_raw(),
                self.port.number(),
                sys::IB_QPT_GSI,
                wanted.map_or(ptr::null_mut(), ptr::from_mut),
                0,
                Some(Self::sent),
                received,
                ptr::from_ref(self).cast_mut().cast(),
                0,
            )
        })
    }

    /// Says in the port's capabilities whether it has a connection manager.
    fn advertise(&self, present: bool) -> Result {
        let mut change = sys::ib_port_modify::default();
        match present {
            true => change.set_port_cap_mask = sys::IB_PORT_CM_SUP,
            false => change.clr_port_cap_mask = sys::IB_PORT_CM_SUP,
        }
        let (device, number) = (self.port.device.as_raw(), self.port.number());
        // SAFETY: The client has the device.
        to_result(unsafe { sys::ib_modify_port(device, number, 0, &mut change) })
    }

    /// # Safety
    ///
    /// Only for the MAD layer to call, as the receive handler of an agent from `register`.
    unsafe extern "C" fn received(
        agent: *mut sys::ib_mad_agent,
        _: *mut sys::ib_mad_send_buf,
        mad: *mut sys::ib_mad_recv_wc,
    ) {
        // SAFETY: The context is a `Self`, which outlives the agent.
        let this = unsafe { &*(*agent).context.cast::<Self>() };
        // SAFETY: The handler owns the datagram, which has arrived on this port.
        if let Some(mad) = unsafe { Received::new(this.port.clone(), mad) } {
            P::received(&this.provider, mad);
        }
    }

    /// # Safety
    ///
    /// Only for the MAD layer to call, as the send handler of an agent from `register`.
    unsafe extern "C" fn sent(agent: *mut sys::ib_mad_agent, done: *mut sys::ib_mad_send_wc) {
        // SAFETY: The context is a `Self`, which outlives the agent, and `done` is valid.
        let (this, done) = unsafe { (&*(*agent).context.cast::<Self>(), &*done) };
        let failed = |id, request: &Request| P::failed(&this.provider, id, request, done.status);
        // SAFETY: The MAD layer has finished with a buffer that was posted on this port.
        unsafe { send::finish(&this.port, done.send_buf, failed) };
    }
}

impl<P: Provider> Drop for OpenPort<P> {
    fn drop(&mut self) {
        // A device that is going away may no longer answer.
        let _ = self.advertise(false);
        let agents = self.port.state.agents.lock().take();
        if let Some(Agents { main, reply }) = agents {
            // SAFETY: Both are registered, and nobody can post on them any more. The calls end
            // every request, and wait for all buffers and handlers.
            unsafe {
                sys::ib_unregister_mad_agent(main);
                sys::ib_unregister_mad_agent(reply);
            }
        }
        let (device, groups) = (self.port.device.as_raw(), self.port.state.counters.groups());
        // SAFETY: `new` registered the groups.
        unsafe { sys::ib_port_unregister_client_groups(device, self.port.number(), groups) };
    }
}
