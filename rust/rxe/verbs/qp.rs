// SPDX-License-Identifier: GPL-2.0

//! The verbs of a queue pair.

mod modify;

use crate::{
    abi,
    device::Device,
    limits::{MAX_INLINE, MAX_SGE, MAX_WR},
    qp::{self, Engine, Growth, Qp, Record, Sends, Setup},
    receives::Receives,
    stragglers::Watch,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    ring::Consumer,
    work::{Poster, ReceiveSlot, SendLimits},
    Details, Gid, QpAttributes, QpInit, QpLimits, QpModify, QpOwner, QpType, ReceiveList, SendList,
};
use roce::{wire::Service, Identity, Qpn, State};

/// The states in which send requests are taken, if only to be flushed.
const SENDING: &[State] = &[State::Rts, State::Sqd, State::Sqe, State::Error];

/// What posting a send request needs, outside the engine.
enum Posting {
    Kernel(Poster),
    User(Growth, Option<Watch>),
}

pub(crate) struct QpHandle {
    qp: Arc<Qp>,
    limits: QpLimits,
    posting: Posting,
    receives: Arc<Receives>,
    /// The attributes as they were last set. The lock serialises changes.
    attributes: Pin<KBox<Mutex<QpAttributes>>>,
    _findable: kext::Entry<Qp>,
}

/// Makes the send queue that `init` asks for, and tells user space where both its rings are.
fn create_sends(
    init: &QpInit<'_, Device>,
    receives: &Receives,
) -> Result<(Sends, Posting, SendLimits)> {
    let asked = init.limits;
    if asked.max_send_wr > MAX_WR || asked.max_send_sge > MAX_SGE || asked.max_inline > MAX_INLINE {
        return Err(EINVAL);
    }
    let room = abi::send_room(asked.max_send_sge, asked.max_inline);
    let mut limits = SendLimits {
        depth: asked.max_send_wr,
        max_sge: abi::sges_in(room),
        max_inline: room,
    };
    let is_datagram = matches!(init.kind, QpType::Ud | QpType::Gsi);

    match &init.owner {
        QpOwner::Kernel(owner) => {
            // Kernel users count on the spare slots of the C driver's ring, to drain for one.
            limits.depth = limits.depth.saturating_add(1);
            let (sends, poster) = Sends::kernel(owner, limits, is_datagram)?;
            Ok((sends, Posting::Kernel(poster), limits))
        }
        QpOwner::User(udata) => {
            udata.request::<()>()?;
            let ring = Consumer::new(udata, limits.depth, abi::send_slot_size(room))?;
            limits.depth = ring.capacity();
            udata.respond(&abi::QpCreated {
                receives: match init.srq {
                    Some(_) => Default::default(),
                    None => receives.mmap_info(),
                },
                sends: ring.mmap_info(),
            })?;
            let stragglers = init.pd.stragglers.as_ref().filter(|_| is_datagram);
            let watch = (stragglers.map(|all| Watch::new(ring.gauge(), all))).transpose()?;
            let (sends, growth) = Sends::user(ring, limits, is_datagram)?;
            Ok((sends, Posting::User(growth, watch), limits))
        }
    }
}

impl rdma::QueuePair<Device> for QpHandle {
    fn create(device: &Arc<Device>, init: QpInit<'_, Device>) -> Result<Self> {
        let (udata, kernel) = match &init.owner {
            QpOwner::User(udata) => (Some(udata), None),
            QpOwner::Kernel(owner) => (None, Some(*owner)),
        };
        let place = match init.kind {
            QpType::Gsi => device.qps.reserve_at(Qpn::GSI.get(), GFP_KERNEL)?,
            _ => device
                .qps
                .reserve(GFP_KERNEL_ACCOUNT)
                .map_err(super::exhausted)?,
        };
        let identity = Identity {
            qpn: Qpn::new(place.index()),
            service: match init.kind {
                QpType::Rc => Service::Rc,
                QpType::Uc => Service::Uc,
                QpType::Ud | QpType::Gsi => Service::Ud,
            },
            receives: match (init.srq, udata) {
                (Some(_), _) => roce::Receives::Shared,
                (None, Some(_)) => roce::Receives::Silent,
                (None, None) => roce::Receives::Announced,
            },
        };

        let asked = init.limits;
        let receives = match init.srq {
            Some(srq) => srq.receives.clone(),
            None => Receives::new(udata, asked.max_receive_wr, asked.max_receive_sge, None)?,
        };
        let (sends, posting, granted) = create_sends(&init, &receives)?;
        let own_receives = init.srq.is_none().then_some(&receives);
        let limits = QpLimits {
            max_send_wr: granted.depth,
            max_send_sge: granted.max_sge,
            max_inline: granted.max_inline,
            max_receive_wr: own_receives.map_or(0, |own| own.capacity()),
            max_receive_sge: own_receives.map_or(0, |own| own.max_sge()),
        };

        let receive = ReceiveSlot::new(receives.max_sge(), kernel)?;
        let engine = Engine::new(identity, sends, receives.clone(), receive)?;
        let setup = Setup {
            device: device.clone(),
            identity,
            pd: init.pd.id,
            receive_pd: init.srq.map_or(init.pd.id, |srq| srq.pd),
            send_cq: init.send_cq.cq.clone(),
            receive_cq: init.receive_cq.cq.clone(),
            events: init.events,
            signal_all: init.signal_all,
            record: Record::new(),
        };
        let attributes = KBox::pin_init(new_mutex!(QpAttributes::default()), GFP_KERNEL_ACCOUNT)?;
        let qp = Qp::new(setup, engine)?;
        Ok(Self {
            _findable: place.publish(qp.clone()),
            qp,
            limits,
            posting,
            receives,
            attributes,
        })
    }

    fn number(&self) -> u32 {
        self.qp.setup.identity.qpn.get()
    }

    fn limits(&self) -> QpLimits {
        self.limits
    }

    fn modify(&self, request: &QpModify) -> Result {
        modify::modify(
            self.qp.as_arc_borrow(),
            &mut self.attributes.lock(),
            request,
        )
    }

    fn attributes(&self) -> QpAttributes {
        modify::query(self.qp.as_arc_borrow(), *self.attributes.lock())
    }

    fn describe(&self, details: &mut Details) -> Result {
        Qp::describe(self.qp.as_arc_borrow(), details)
    }

    fn doorbell(&self) -> Result {
        if !self.qp.is_in(SENDING) {
            return Err(EINVAL);
        }
        if let Posting::User(growth, _) = &self.posting {
            growth.keep_up(self.qp.as_arc_borrow());
        }
        Qp::kick(self.qp.as_arc_borrow(), qp::Poster::User);
        if let Posting::User(_, Some(watch)) = &self.posting {
            watch.posted();
        }
        Ok(())
    }

    fn post_send(&self, list: SendList<'_>) -> Result {
        let poster = match &self.posting {
            Posting::Kernel(poster) if self.qp.is_in(SENDING) => poster,
            _ => return Err(EINVAL),
        };
        let result = list.try_for_each(|wr| poster.post(wr));
        Qp::kick(self.qp.as_arc_borrow(), qp::Poster::Kernel);
        result
    }

    fn post_receive(&self, list: ReceiveList<'_>) -> Result {
        if self.receives.is_shared() || self.qp.is_in(&[State::Reset]) {
            return Err(EINVAL);
        }
        let result = self.receives.post(list);
        if self.qp.is_in(&[State::Error]) {
            Qp::kick(self.qp.as_arc_borrow(), qp::Poster::Kernel);
        }
        result
    }

    fn attach(&self, group: Gid) -> Result {
        let Setup {
            device, identity, ..
        } = &self.qp.setup;
        device.groups.attach(&device.netdev, group, identity.qpn)
    }

    fn detach(&self, group: Gid) -> Result {
        let Setup {
            device, identity, ..
        } = &self.qp.setup;
        device.groups.detach(group, identity.qpn)
    }

    fn destroy(self) {
        if let Posting::User(_, Some(watch)) = &self.posting {
            watch.stragglers.wait();
        }
        self.qp.shut_down();
    }
}
