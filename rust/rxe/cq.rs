// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use kext::{Bh, Cpu};
use rdma::{
    ring::{Producer, Resize},
    work::{Completion, KernelCq, PollBuffer, Retired, Status},
    Arm, CqEvents,
};

pub(crate) enum Store {
    User(Producer),
    Kernel(KernelCq),
}

struct State {
    store: Store,
    armed: Option<Arm>,
    has_overflowed: bool,
}

#[pin_data]
pub(crate) struct Cq {
    events: CqEvents,
    /// A leaf lock. Kernel users poll and arm from any context.
    #[pin]
    state: SpinLockIrq<State>,
}

/// What adding completions leaves to be done once the queue pair has been left.
#[derive(Clone, Copy, Default)]
pub(crate) struct Aftermath {
    /// A completion has been added.
    pub(crate) has_grown: bool,
    /// The consumer is to be notified.
    pub(crate) wakes: bool,
    /// A completion was lost for want of room.
    pub(crate) overflowed: bool,
}

impl Cq {
    pub(crate) fn new(store: Store, events: CqEvents) -> impl PinInit<Self> {
        let state = State {
            store,
            armed: None,
            has_overflowed: false,
        };
        pin_init!(Self { events, state <- new_spinlock_irq!(state) })
    }

    /// Adds the completion of `request`.
    #[inline]
    pub(crate) fn push(
        &self,
        request: Retired,
        completion: &Completion,
        solicited: bool,
        aftermath: &mut Aftermath,
    ) {
        let mut state = self.state.lock();
        let pushed = match &mut state.store {
            Store::User(ring) => ring.push(&completion.to_user(request.id())),
            Store::Kernel(queue) => queue.push(request, completion),
        };
        if pushed.is_err() {
            aftermath.overflowed = true;
            if !core::mem::replace(&mut state.has_overflowed, true) {
                self.events.overflow();
            }
            return;
        }
        aftermath.has_grown = true;
        let is_urgent = solicited || completion.status != Status::Success;
        let fired = state.armed.take_if(|arm| *arm == Arm::Next || is_urgent);
        aftermath.wakes |= fired.is_some();
    }

    /// Notifies the consumer if `aftermath` calls for it: a kernel user here, unless it `is_peer`
    /// of a process that is posting on this CPU. Hold no lock.
    #[inline]
    pub(crate) fn settle(&self, aftermath: Aftermath, is_peer: bool, bh: &Bh) {
        if aftermath.wakes {
            match is_peer.then(|| Cpu::away_from_user(bh)).flatten() {
                Some(cpu) => self.events.completion_on(cpu, bh),
                None => self.events.completion(),
            }
        }
    }

    /// Whether a user has more than one completion to read, and so is not waiting for the next.
    #[inline]
    pub(crate) fn is_behind(&self) -> bool {
        matches!(&self.state.lock().store, Store::User(ring) if ring.occupancy() > 1)
    }

    /// Asks for one notification, and tells whether a kernel user has completions waiting.
    pub(crate) fn arm(&self, arm: Arm) -> bool {
        let mut state = self.state.lock();
        state.armed = state.armed.max(Some(arm));
        matches!(&state.store, Store::Kernel(queue) if !queue.is_empty())
    }

    pub(crate) fn poll(&self, buffer: &mut PollBuffer<'_>) {
        if let Store::Kernel(queue) = &mut self.state.lock().store {
            queue.poll(buffer);
        }
    }

    /// Moves a user's unread completions into `ring`, and leaves the old ring in its place. Sleeps.
    pub(crate) fn resize(&self, ring: &mut Producer, entries: u32) -> Result {
        Resize::run(|resize| match &mut self.state.lock().store {
            Store::User(old) if old.occupancy() <= entries => old.resize(ring, resize),
            _ => Err(EINVAL),
        })
    }
}
