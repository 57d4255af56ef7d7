// SPDX-License-Identifier: GPL-2.0

//! The proof that a request came from a kernel ULP.

use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
};

/// The identity of a kernel ULP's QP. Its queues are made with it.
#[derive(Clone)]
pub struct KernelQp(Arc<Identity>);

/// The addresses are only ever compared, so they may outlive the objects.
struct Identity {
    /// The `ib_qp`, or null once it is destroyed.
    qp: Atomic<*mut sys::ib_qp>,
    /// The `ib_srq` or `ib_qp` that its receives are posted to.
    receives_from: usize,
    send_cq: usize,
    receive_cq: usize,
    dma_lkey: u32,
}

impl KernelQp {
    /// # Safety
    ///
    /// `qp` must be a kernel ULP's QP whose PD, CQs and SRQ the core has filled in, and the caller
    /// must call [`revoke`](Self::revoke) before the core frees it.
    pub(crate) unsafe fn new(qp: *mut sys::ib_qp) -> Result<Self> {
        // SAFETY: `qp` is valid, and these fields never change.
        let (srq, send_cq, receive_cq) = unsafe { ((*qp).srq, (*qp).send_cq, (*qp).recv_cq) };
        // SAFETY: The QP holds its PD, whose key never changes.
        let dma_lkey = unsafe { (*(*qp).pd).local_dma_lkey };
        let identity = Identity {
            qp: Atomic::new(qp),
            receives_from: if srq.is_null() { qp.addr() } else { srq.addr() },
            send_cq: send_cq.addr(),
            receive_cq: receive_cq.addr(),
            dma_lkey,
        };
        Ok(Self(Arc::new(identity, GFP_KERNEL)?))
    }

    /// Marks the QP destroyed. Its completions that nobody has polled yet are never delivered,
    /// as with adapters that clean their CQs.
    pub(crate) fn revoke(&self) {
        self.0.qp.store(ptr::null_mut(), Release);
    }

    /// The `ib_qp`, or null once it is destroyed.
    pub(super) fn as_raw(&self) -> *mut sys::ib_qp {
        self.0.qp.load(Acquire)
    }

    /// The DMA lkey of the QP's PD.
    #[inline]
    pub(super) fn dma_lkey(&self) -> u32 {
        self.0.dma_lkey
    }

    /// Whether this QP consumes what was posted to the object at `target`.
    pub(super) fn receives_from(&self, target: usize) -> bool {
        self.0.receives_from == target
    }

    /// The token for a send request that the ULP posted to this QP.
    pub(super) fn retire_send(&self, id: u64) -> Retired {
        self.retire(id, self.0.send_cq)
    }

    /// The token for a receive that the ULP posted to this QP or its SRQ.
    pub(super) fn retire_receive(&self, id: u64) -> Retired {
        self.retire(id, self.0.receive_cq)
    }

    fn retire(&self, id: u64, cq: usize) -> Retired {
        let qp = self.clone();
        Retired {
            id,
            addressee: Some(Addressee { qp, cq }),
        }
    }
}

/// Who may be told that a kernel ULP's request has ended.
pub(super) struct Addressee {
    pub(super) qp: KernelQp,
    /// The address of the `ib_cq` that the ULP expects the completion on.
    pub(super) cq: usize,
}

/// A request that has left its queue, good for at most one completion.
pub struct Retired {
    id: u64,
    addressee: Option<Addressee>,
}

impl Retired {
    /// The token for a request that the driver supplied.
    #[inline]
    pub(super) fn user(id: u64) -> Self {
        Self {
            id,
            addressee: None,
        }
    }

    /// The consumer's `wr_id`.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    pub(super) fn into_addressee(self) -> Option<Addressee> {
        self.addressee
    }
}
