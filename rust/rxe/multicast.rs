// SPDX-License-Identifier: GPL-2.0

//! Multicast groups and the queue pairs in them.

use crate::limits::{MAX_MULTICAST_GROUPS, MAX_MULTICAST_MEMBERS};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Mutex,
};
use kext::{new_bh_rwlock, Bh, BhGuard, BhRwLock};
use net::{Membership, NetDevice};
use rdma::Gid;
use roce::Qpn;

#[pin_data]
pub(crate) struct Groups {
    /// The groups that the network device has joined for us. Its lock serialises all changes, and
    /// RTNL nests inside it.
    #[pin]
    joined: Mutex<Joined>,
    #[pin]
    members: BhRwLock<RBTree<Gid, Members>>,
}

#[derive(Default)]
struct Joined {
    groups: RBTree<Gid, Membership>,
    count: u32,
}

type Members = [Seat; MAX_MULTICAST_MEMBERS as usize];

#[derive(Clone, Copy, Default)]
struct Seat {
    qpn: Qpn,
    /// The core wants as many detachments as there were attachments. With none, the seat is free.
    attachments: u32,
}

impl Seat {
    fn is_taken(&self) -> bool {
        self.attachments > 0
    }

    fn is_held_by(&self, qpn: Qpn) -> bool {
        self.is_taken() && self.qpn == qpn
    }
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            joined <- new_mutex!(Joined::default()),
            members <- new_bh_rwlock!(RBTree::new()),
        })
    }

    /// Adds `qpn` to `group`. It gets one copy of a datagram however often it is added.
    pub(crate) fn attach(&self, netdev: &NetDevice, group: Gid, qpn: Qpn) -> Result {
        let mut joined = self.joined.lock();
        if joined.groups.get(&group).is_none() {
            if joined.count >= MAX_MULTICAST_GROUPS {
                return Err(ENOMEM);
            }
            let seats = [Seat::default(); MAX_MULTICAST_MEMBERS as usize];
            let node = RBTreeNode::new(group, seats, GFP_KERNEL_ACCOUNT)?;
            let membership = Membership::join(netdev, group.to_ip())?;
            (joined.groups).try_create_and_insert(group, membership, GFP_KERNEL_ACCOUNT)?;
            joined.count = joined.count.saturating_add(1);
            self.members.write(&BhGuard::new()).insert(node);
        }

        let bh = BhGuard::new();
        let mut groups = self.members.write(&bh);
        let seats = groups.get_mut(&group).ok_or(EINVAL)?;
        let is_member = seats.iter().any(|seat| seat.is_held_by(qpn));
        let suits = |seat: &&mut Seat| seat.is_held_by(qpn) || !is_member && !seat.is_taken();
        let seat = seats.iter_mut().find(suits).ok_or(ENOMEM)?;
        seat.attachments = seat.attachments.checked_add(1).ok_or(ENOMEM)?;
        seat.qpn = qpn;
        Ok(())
    }

    /// Takes `qpn` out of `group`, and leaves the group with its last member.
    pub(crate) fn detach(&self, group: Gid, qpn: Qpn) -> Result {
        let mut joined = self.joined.lock();
        {
            let bh = BhGuard::new();
            let mut groups = self.members.write(&bh);
            let seats = groups.get_mut(&group).ok_or(EINVAL)?;
            let seat = seats
                .iter_mut()
                .find(|seat| seat.is_held_by(qpn))
                .ok_or(EINVAL)?;
            seat.attachments = seat.attachments.saturating_sub(1);
            if seats.iter().any(Seat::is_taken) {
                return Ok(());
            }
            groups.remove(&group);
        }
        joined.groups.remove(&group);
        joined.count = joined.count.saturating_sub(1);
        Ok(())
    }

    /// Leaves the groups that kernel users did not, as the device goes.
    pub(crate) fn leave_all(&self) {
        *self.joined.lock() = Joined::default();
    }

    /// The queue pairs that are in `group` now.
    pub(crate) fn members(&self, group: Gid, bh: &Bh) -> impl Iterator<Item = Qpn> {
        // Half the size of the seats, and so of the stack that a copy of them would take.
        let mut qpns = [Qpn::MULTICAST; MAX_MULTICAST_MEMBERS as usize];
        if let Some(seats) = self.members.read(bh).get(&group) {
            let taken = seats.iter().filter(|seat| seat.is_taken());
            (qpns.iter_mut().zip(taken)).for_each(|(qpn, seat)| *qpn = seat.qpn);
        }
        qpns.into_iter().take_while(|&qpn| qpn != Qpn::MULTICAST)
    }
}
