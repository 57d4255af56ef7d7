// SPDX-License-Identifier: GPL-2.0

//! The state of a queue pair, and one step of it over the network.

use super::{
    host::Host,
    inbox::Inbox,
    packet::PartingAck,
    placement::{Cause, Placement, Report},
    wire::{Duties, Wire},
    Qp, Sends,
};
use crate::{
    cq::Aftermath,
    memory::Paging,
    path::{Connection, Path},
    receives::Receives,
};
use kernel::{prelude::*, sync::Arc};
use kext::{Bh, Cpu};
use rdma::work::ReceiveSlot;
use roce::{wire::Service, Identity, Nanos, Progress, Reply, State, Transport};

/// All that changes as a queue pair runs.
pub(crate) struct Engine {
    pub(crate) transport: Transport,
    pub(super) connection: Option<Connection>,
    pub(crate) stores: Stores,
    pub(super) inbox: Inbox,
    /// When the timer fires. It is moved only to make it earlier.
    pub(super) armed: Option<Nanos>,
    was_ack_refused: bool,
    placement: Placement,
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
    /// Not inlined, so that its large frame is not added to the caller's.
    #[inline(never)]
    pub(crate) fn new(
        identity: Identity,
        sends: Sends,
        receives: Arc<Receives>,
        receive: ReceiveSlot,
    ) -> Result<KBox<Self>> {
        let engine = Self {
            transport: Transport::new(identity),
            connection: None,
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
            was_ack_refused: false,
            placement: Placement::default(),
        };
        Ok(KBox::new(engine, GFP_KERNEL_ACCOUNT)?)
    }

    /// Forgets every request, with no completion.
    pub(crate) fn reset(&mut self, bh: &Bh) {
        self.transport.set_state(State::Reset);
        self.connection = None;
        let stores = &mut self.stores;
        stores.sends.clear();
        stores.receive.retire();
        if !stores.receives.is_shared() {
            stores.receives.clear(bh);
        }
        stores.replies.clear();
        stores.paging = Paging::default();
    }

    /// Sets the path, to the peer that the transport's attributes name.
    pub(crate) fn connect(&mut self, path: Path) {
        let flow = path.flow(self.transport.identity(), self.transport.attributes.peer);
        self.connection = Some(Connection { path, flow });
    }

    #[inline]
    pub(super) fn path(&self) -> Option<&Path> {
        self.connection.as_ref().map(|connection| &connection.path)
    }

    /// There was no room for a [`PartingAck`].
    pub(super) fn ack_refused(&mut self) {
        self.was_ack_refused = true;
        self.transport.acknowledge_again();
    }

    /// Takes the packets that have arrived, and answers and sends through the network.
    #[inline]
    pub(super) fn step(&mut self, qp: &Qp, poster: bool, now: Nanos, bh: &Bh) -> Next {
        let (transport, connection) = (&mut self.transport, self.connection.as_ref());
        let path = connection.map(|connection| &connection.path);
        if transport.identity().service == Service::Ud {
            transport.attributes.mtu = qp.setup.device.active_mtu();
        }
        let mut host = Host::new(&qp.setup, &mut self.stores, bh);
        let taken = (self.inbox).drain(&qp.arrivals, transport, &mut host, path, now);

        let cause = match poster {
            true if transport.has_outstanding() => Cause::PipelinedPost,
            true => Cause::Post,
            false => Cause::Other,
        };
        let sender = self.placement.sender(cause, now, bh);
        // One that was refused goes the usual way, on which it can wait for room.
        let was_ack_refused = core::mem::take(&mut self.was_ack_refused);
        let duties = Duties {
            takes_bulk: sender.is_none(),
            holds_acks: !was_ack_refused && path.is_some_and(|path| !path.is_local),
        };
        let mut wire = Wire::new(&qp.setup, connection, duties, bh);
        let has_more = transport.transmit(now, &mut host, &mut wire) == Progress::More;
        let sent = wire.traffic();
        let has_completed = host.has_completed_send();
        let report = Report {
            cause,
            taken,
            sent,
            has_completed,
        };
        self.placement.observe(report, qp, transport, now, bh);

        let on = |cpu: Option<Cpu>| cpu.map_or(Step::Here, Step::On);
        let next_step = match self.inbox.is_stalled() {
            _ if has_more => on(sender),
            false if !qp.arrivals.is_empty() => on(qp.directions.for_backlog(&qp.setup, taken)),
            // A packet that had to wait for our responses can go on once some have left.
            true if sent.packets > 0 => Step::Here,
            _ => Step::None,
        };
        Next {
            step: next_step,
            latest: None,
            ack: wire.parting_ack(),
        }
    }
}

/// Where a queue pair takes its next step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    None,
    Here,
    On(Cpu),
    /// In the worker, which unlike a softirq lets a poster on the same CPU go on.
    InThread,
}

/// What is to follow a step.
pub(super) struct Next {
    pub(super) step: Step,
    /// A time by which to take one, whatever the transport says.
    pub(super) latest: Option<Nanos>,
    pub(super) ack: Option<PartingAck>,
}
