// SPDX-License-Identifier: GPL-2.0

//! `struct ib_cm_id`, and the rule that no handler runs once its ID has been destroyed.

use crate::{abi::event, trace, Address, Device, Provider, Received};
use cm::{CommId, Command, Delivery, Farewell, Host, Routes, Status};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{new_condvar, new_spinlock_irq, Arc, ArcBorrow, CondVar, SpinLockIrq},
    types::Opaque,
};

/// The general services queue pair, on which connection managers listen unless they redirect.
pub const GSI_QPN: u32 = 1;

/// The handler of an ID, and its argument.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    pub(crate) handler: sys::ib_cm_handler,
    pub(crate) context: *mut c_void,
}

/// A communication ID, as consumers see it.
///
/// # Invariants
///
/// Each of `Gate::owners` holds a reference to the [`Arc`] of this, as a pointer to `raw`. The
/// handler may be called while there is an owner, and the last one waits for such calls.
#[pin_data]
#[repr(C)]
pub struct Id<P: Provider> {
    /// Consumers read it at any time, and write `cm_handler`, `context` and `remote_cm_qpn`.
    #[pin]
    raw: Opaque<sys::ib_cm_id>,
    number: CommId,
    pub(crate) provider: Arc<P>,
    pub(crate) device: Arc<Device>,
    #[pin]
    gate: SpinLockIrq<Gate>,
    #[pin]
    call_ended: CondVar,
}

#[derive(Default)]
struct Gate {
    /// Only a listener can have several.
    owners: u32,
    /// Whether the ID has ever had an owner.
    adopted: bool,
    /// Whether its handler is running.
    calling: bool,
    /// The calls of other IDs' handlers that name it as their listener.
    referrals: u32,
    /// The consumer may still be using the GIDs of these.
    lent: Option<Routes<Address>>,
}

impl Unpin for Gate {}

// SAFETY: `raw` is only accessed field by field, as C's `READ_ONCE()` and `WRITE_ONCE()` do.
unsafe impl<P: Provider> Send for Id<P> {}

// SAFETY: As above.
unsafe impl<P: Provider> Sync for Id<P> {}

/// The outcome of asking to share a listener.
pub(crate) enum Sharing {
    Shared(*mut sys::ib_cm_id),
    Refused,
    /// Its last owner is destroying it.
    Dying,
}

impl<P: Provider> Id<P> {
    /// Allocates an ID. It gets its handler from whoever becomes its first owner.
    pub fn new(provider: Arc<P>, device: Arc<Device>, number: CommId) -> Result<Arc<Self>> {
        let raw = sys::ib_cm_id {
            device: device.as_raw(),
            local_id: number.to_be(),
            remote_cm_qpn: GSI_QPN,
            ..Default::default()
        };
        let id = pin_init!(Self {
            raw: Opaque::new(raw),
            number,
            provider,
            device,
            gate <- new_spinlock_irq!(Gate::default()),
            call_ended <- new_condvar!(),
        });
        Arc::pin_init(id, GFP_KERNEL)
    }

    /// Returns the local communication ID.
    pub fn number(&self) -> CommId {
        self.number
    }

    /// Returns the queue pair of the peer's connection manager.
    pub fn peer_qpn(&self) -> u32 {
        // SAFETY: The struct is valid.
        unsafe { (&raw const (*self.raw.get()).remote_cm_qpn).read_volatile() }
    }

    /// Updates the fields that consumers may read.
    pub fn publish(&self, status: Status) {
        let raw = self.raw.get();
        let _gate = self.gate.lock();
        // SAFETY: The struct is valid, and only this function writes these fields.
        unsafe {
            trace::published(&self.device, self.number, (*raw).state, &status);
            (&raw mut (*raw).state).write_volatile(status.state as u32);
            (&raw mut (*raw).lap_state).write_volatile(status.lap as u32);
            (&raw mut (*raw).remote_id).write_volatile(status.remote_id.unwrap_or(0).to_be());
            (&raw mut (*raw).service_id).write_volatile(status.service_id.to_be());
        }
    }

    fn consumer(&self) -> Consumer {
        let raw = self.raw.get();
        // SAFETY: The struct is valid.
        unsafe {
            Consumer {
                handler: (&raw const (*raw).cm_handler).read_volatile(),
                context: (&raw const (*raw).context).read_volatile(),
            }
        }
    }

    /// # Safety
    ///
    /// `raw` must come from this crate, for `P`, and have an owner or a running handler during `'a`.
    pub(crate) unsafe fn borrow<'a>(raw: *mut sys::ib_cm_id) -> ArcBorrow<'a, Self> {
        // SAFETY: The pointer is that of an `Arc<Self>`, whose first field `raw` is.
        unsafe { ArcBorrow::from_raw(raw.cast()) }
    }

    pub(crate) fn command(&self, command: Command<'_, Address>) -> Result {
        P::command(&self.provider, self.number, command)
    }

    /// Keeps the GIDs of `routes` for as long as the consumer can expect them to last.
    pub(crate) fn lend(&self, routes: Routes<Address>) {
        self.gate.lock().lent = Some(routes);
    }

    /// Gives the ID its first owner. Fails if it has had one.
    pub(crate) fn adopt(this: Arc<Self>, consumer: Consumer) -> Result<*mut sys::ib_cm_id> {
        let mut gate = this.gate.lock();
        if gate.adopted {
            return Err(EINVAL);
        }
        let raw = this.raw.get();
        // SAFETY: The struct is valid, and nobody reads these fields before it has an owner.
        unsafe { ((*raw).cm_handler, (*raw).context) = (consumer.handler, consumer.context) };
        (gate.adopted, gate.owners) = (true, 1);
        drop(gate);
        Ok(Arc::into_raw(this).cast_mut().cast())
    }

    /// Adds an owner to a listener, if it has the same handler and no context.
    pub(crate) fn share(this: &Arc<Self>, handler: sys::ib_cm_handler) -> Sharing {
        let address = |handler: sys::ib_cm_handler| handler.map(|function| function as usize);
        let mut gate = this.gate.lock();
        if gate.owners == 0 {
            return Sharing::Dying;
        }
        let present = this.consumer();
        if address(present.handler) != address(handler) || !present.context.is_null() {
            return Sharing::Refused;
        }
        gate.owners = gate.owners.saturating_add(1);
        Sharing::Shared(Arc::into_raw(this.clone()).cast_mut().cast())
    }

    /// Removes an owner. The last one waits for the handlers, and has the provider forget the ID.
    ///
    /// # Safety
    ///
    /// The caller must be an owner of `raw`, which must come from this crate, for `P`.
    pub(crate) unsafe fn release(raw: *mut sys::ib_cm_id, farewell: Farewell) {
        // SAFETY: An owner holds a reference by the type invariant.
        let this = unsafe { Arc::<Self>::from_raw(raw.cast()) };
        let mut gate = this.gate.lock();
        gate.owners = gate.owners.saturating_sub(1);
        if gate.owners > 0 {
            return;
        }
        while gate.calling || gate.referrals > 0 {
            this.call_ended.wait(&mut gate);
        }
        drop(gate);
        P::destroy(&this.provider, this.number, farewell);
    }

    /// Calls the consumer's handler, unless the ID has been destroyed, and destroys the ID if the
    /// handler says so. Sleeps.
    pub fn deliver<H>(delivery: &Delivery<H>)
    where
        H: Host<Owner = Arc<Self>, Address = Address, Inbound = Received>,
    {
        let this = &delivery.owner;
        let Some(listener) = &delivery.listener else {
            return Self::call(delivery, ptr::null_mut());
        };
        if !listener.begin_referral() {
            return P::destroy(&this.provider, this.number, Farewell::NoListener);
        }
        if Self::adopt(this.clone(), listener.consumer()).is_ok() {
            Self::call(delivery, listener.raw.get());
        }
        listener.end_call(|gate| gate.referrals = gate.referrals.saturating_sub(1));
    }

    fn call<H>(delivery: &Delivery<H>, listener: *mut sys::ib_cm_id)
    where
        H: Host<Owner = Arc<Self>, Address = Address, Inbound = Received>,
    {
        let this = &delivery.owner;
        if !this.begin_call() {
            return;
        }
        let raw = Arc::as_ptr(this).cast_mut().cast::<sys::ib_cm_id>();
        // A handler may replace itself, so it is read anew for each event.
        let answer = this.consumer().handler.and_then(|handler| {
            event::with(delivery, listener, |event| {
                // SAFETY: The ID has an owner, or the last one is waiting for this call. So has any
                // listener, and no other call for this ID is under way.
                let result = unsafe { handler(raw, event) };
                trace::handled(&this.device, this.number, event.event, result);
                result
            })
        });
        this.end_call(|gate| gate.calling = false);
        let farewell = match answer {
            None | Some(0) => return,
            Some(error) if error == ENOMEM.to_errno() => Farewell::Overloaded,
            Some(_) => Farewell::Final,
        };
        // SAFETY: By returning an error, the handler has passed its ownership to us.
        unsafe { Self::release(raw, farewell) };
    }

    fn begin_call(&self) -> bool {
        let mut gate = self.gate.lock();
        while gate.calling {
            self.call_ended.wait(&mut gate);
        }
        gate.calling = gate.owners > 0;
        gate.calling
    }

    fn begin_referral(&self) -> bool {
        let mut gate = self.gate.lock();
        let open = gate.owners > 0;
        gate.referrals = gate.referrals.saturating_add(open.into());
        open
    }

    fn end_call(&self, end: impl FnOnce(&mut Gate)) {
        end(&mut self.gate.lock());
        self.call_ended.notify_all();
    }
}
