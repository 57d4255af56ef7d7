// SPDX-License-Identifier: GPL-2.0

//! The state of a queue pair, and one step of it over the network.

use super::{host::Host, inbox::Inbox, wire::Wire, Qp, Sends};
use crate::{cq::Aftermath, memory::Paging, path::Path, receives::Receives};
use kernel::{prelude::*, sync::Arc};
use kext::{Bh, Cpu};
use rdma::work::ReceiveSlot;
use roce::{wire::Service, Identity, Nanos, Progress, Reply, State, Transport};

/// For how long after its last bulk of data a CPU remains the queue pair's sender.
const STREAM_GAP: Nanos = 20_000_000;

/// All that changes as a queue pair runs.
pub(crate) struct Engine {
    pub(crate) transport: Transport,
    pub(crate) path: Option<Path>,
    pub(crate) stores: Stores,
    pub(super) inbox: Inbox,
    /// When the timer fires. It is moved only to make it earlier.
    pub(super) armed: Option<Nanos>,
    /// The CPU that is sending a stream of data, and until when it counts as that.
    stream: Option<(Cpu, Nanos)>,
}

/// What the transport reaches through its [`Host`].
pub(crate) struct Stores {
    pub(super) sends: Sends,
    pub(super) receives: Arc<Receives>,
    pub(super) receive: ReceiveSlot,
    pub(crate) replies: KVec<Reply>,
    pub(super) paging: Paging,
    pub(super) send_cq: Aftermath,
    pub(super) receive_cq: Aftermath,
}

impl Engine {
    pub(crate) fn new(
        identity: Identity,
        sends: Sends,
        receives: Arc<Receives>,
        receive: ReceiveSlot,
    ) -> Self {
        Self {
            transport: Transport::new(identity),
            path: None,
            stores: Stores {
                sends,
                receives,
                receive,
                replies: KVec::new(),
                paging: Paging::default(),
                send_cq: Aftermath::default(),
                receive_cq: Aftermath::default(),
            },
            inbox: Inbox::default(),
            armed: None,
            stream: None,
        }
    }

    /// Forgets every request, with no completion.
    pub(crate) fn reset(&mut self, bh: &Bh) {
        self.transport.set_state(State::Reset);
        self.path = None;
        let stores = &mut self.stores;
        stores.sends.clear();
        stores.receive.retire();
        if !stores.receives.is_shared() {
            stores.receives.clear(bh);
        }
        stores.replies.clear();
        stores.paging = Paging::default();
    }

    /// Takes the packets that have arrived, and answers and sends through the network.
    ///
    /// A stream of data stays on one CPU, which is the `poster`'s if there is one. Otherwise it
    /// would follow the acknowledgements to the CPU that receives it, and overtake itself on the way.
    #[inline]
    pub(super) fn step(&mut self, qp: &Qp, poster: bool, now: Nanos, bh: &Bh) -> Next {
        let here = Cpu::current(bh);
        let away = self
            .stream
            .filter(|&(cpu, until)| !poster && cpu != here && now < until);

        let (transport, path) = (&mut self.transport, self.path.as_ref());
        if transport.identity().service == Service::Ud {
            transport.attributes.mtu = qp.setup.device.active_mtu();
        }
        let mut host = Host::new(&qp.setup, &mut self.stores, bh);
        let has_arrivals = self
            .inbox
            .drain(&qp.arrivals, transport, &mut host, path, now);
        let mut wire = Wire::new(&qp.setup, path, away.is_none(), bh);
        let has_more = transport.transmit(now, &mut host, &mut wire) == Progress::More;

        if wire.has_taken_bulk() {
            self.stream = Some((here, now.saturating_add(STREAM_GAP)));
        }
        // A packet that had to wait for our responses can go on once some have left.
        let is_unblocked = self.inbox.is_stalled() && wire.has_taken();
        let sender = away.filter(|_| has_more).map_or(here, |(cpu, _)| cpu);
        Next {
            receives: has_arrivals,
            send_on: (has_more || is_unblocked).then_some(sender),
            latest: None,
        }
    }
}

/// What is to follow a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Next {
    /// A step for the packets that are waiting.
    pub(super) receives: bool,
    /// A step on that CPU.
    pub(super) send_on: Option<Cpu>,
    /// A step by that time, whatever the transport says.
    pub(super) latest: Option<Nanos>,
}
