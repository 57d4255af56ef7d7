// SPDX-License-Identifier: GPL-2.0

//! Send requests as plain values.

use super::Status;
use crate::mem::Access;
use kernel::prelude::*;

/// A send request without its buffers.
#[derive(Clone, Copy)]
pub struct SendWr {
    /// The consumer's `wr_id`.
    pub id: u64,
    /// How it is ordered and reported.
    pub flags: SendFlags,
    /// What it does.
    pub operation: Operation,
    /// Where it goes, on a datagram QP.
    pub destination: Option<Destination>,
}

/// The flags of a send request.
#[derive(Clone, Copy, Default)]
pub struct SendFlags {
    /// It gets a completion even if it succeeds.
    pub signaled: bool,
    /// It raises a solicited event at the receiver.
    pub solicited: bool,
    /// It waits for earlier reads and atomics.
    pub fence: bool,
}

impl SendFlags {
    /// The bit of `send_flags` that marks inline data.
    pub const INLINE: u32 = sys::IB_SEND_INLINE as u32;

    /// Decodes `send_flags`.
    #[inline]
    pub fn from_raw(flags: u32) -> Self {
        let flags = flags as c_int;
        Self {
            signaled: flags & sys::IB_SEND_SIGNALED != 0,
            solicited: flags & sys::IB_SEND_SOLICITED != 0,
            fence: flags & sys::IB_SEND_FENCE != 0,
        }
    }
}

/// The receiver of a datagram.
#[derive(Clone, Copy)]
pub struct Destination {
    /// The driver's number for the address handle.
    pub ah: u32,
    /// The remote QP.
    pub qpn: u32,
    /// The Q_Key to present.
    pub qkey: u32,
}

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// The peer's I/O virtual address.
    pub addr: u64,
    /// The key that opens it.
    pub rkey: u32,
}

/// What a message delivers besides its payload.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Extra {
    /// Nothing.
    #[default]
    None,
    /// Immediate data, in host order. The verbs ABI and the wire both hold it big-endian.
    Immediate(u32),
    /// A key that the receiver invalidates.
    Invalidate(u32),
}

/// What a send request does.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Sends the payload to the peer's next receive.
    Send(Extra),
    /// Writes the payload to the peer's memory.
    Write {
        /// Where to write.
        remote: Remote,
        /// Immediate data, in host order.
        immediate: Option<u32>,
    },
    /// Fills the buffers from the peer's memory.
    Read {
        /// Where to read.
        remote: Remote,
    },
    /// Replaces a remote word if it has the expected value.
    CompareSwap {
        /// The word.
        remote: Remote,
        /// The expected value.
        compare: u64,
        /// The replacement.
        swap: u64,
    },
    /// Adds to a remote word.
    FetchAdd {
        /// The word.
        remote: Remote,
        /// The addend.
        add: u64,
    },
    /// Stores a remote word in one piece.
    AtomicWrite {
        /// The word.
        remote: Remote,
        /// Its new bytes, in memory order.
        value: [u8; 8],
    },
    /// Makes earlier writes visible or persistent at the peer.
    Flush {
        /// The start of the range.
        remote: Remote,
        /// The length of the range.
        length: u32,
        /// The bits of `enum ib_placement_type`.
        placement: u8,
        /// A value of `enum ib_selectivity_level`.
        selectivity: u8,
    },
    /// Invalidates a local region or window.
    LocalInvalidate {
        /// Its key.
        key: u32,
    },
    /// Activates the pages staged in a fast-registration region.
    RegisterMr {
        /// The key that it answers to from then on.
        key: u32,
        /// The rights that the key grants.
        access: Access,
        /// The region's lkey at post time, which names it.
        lkey: u32,
        /// The region's address at post time.
        iova: u64,
        /// The region's length at post time.
        length: u64,
    },
    /// Binds a memory window.
    BindWindow {
        /// The window's present key, which names it.
        window: u32,
        /// The lkey of the region to bind it to.
        region: u32,
        /// The consumer's byte of the window's new key.
        key: u8,
        /// The rights that the new key grants.
        access: Access,
        /// The start of the window in the region's address space.
        addr: u64,
        /// The length of the window.
        length: u64,
    },
    /// A malformed request, which completes with this status when its turn comes.
    Invalid(Status),
}

impl Operation {
    /// Decodes an `enum ib_wr_opcode`, asking `operands` only for what that opcode has.
    #[inline]
    pub fn decode(opcode: u32, operands: &impl Operands) -> Result<Self> {
        let immediate = || u32::from_be(operands.extra());
        Ok(match opcode {
            sys::IB_WR_SEND => Self::Send(Extra::None),
            sys::IB_WR_SEND_WITH_IMM => Self::Send(Extra::Immediate(immediate())),
            sys::IB_WR_SEND_WITH_INV => Self::Send(Extra::Invalidate(operands.extra())),
            sys::IB_WR_RDMA_WRITE | sys::IB_WR_RDMA_WRITE_WITH_IMM => Self::Write {
                remote: operands.remote()?,
                immediate: (opcode != sys::IB_WR_RDMA_WRITE).then(immediate),
            },
            sys::IB_WR_RDMA_READ => Self::Read {
                remote: operands.remote()?,
            },
            sys::IB_WR_ATOMIC_CMP_AND_SWP => {
                let (remote, compare, swap) = operands.atomic()?;
                Self::CompareSwap {
                    remote,
                    compare,
                    swap,
                }
            }
            sys::IB_WR_ATOMIC_FETCH_AND_ADD => {
                let (remote, add, _) = operands.atomic()?;
                Self::FetchAdd { remote, add }
            }
            sys::IB_WR_LOCAL_INV => Self::LocalInvalidate {
                key: operands.extra(),
            },
            _ => operands.other(opcode)?,
        })
    }

    /// Whether the request's buffers are written rather than read.
    #[inline]
    pub fn fills_buffers(&self) -> bool {
        matches!(
            self,
            Self::Read { .. } | Self::CompareSwap { .. } | Self::FetchAdd { .. }
        )
    }
}

/// The fields of a send request that its opcode gives a meaning to.
///
/// A user's request and a kernel ULP's hold them in different places.
pub trait Operands {
    /// Returns the big-endian immediate data, or the key to invalidate.
    fn extra(&self) -> u32;

    /// Returns the place that a read or a write names.
    fn remote(&self) -> Result<Remote>;

    /// Returns the word that an atomic names, and its fields `compare_add` and `swap`.
    fn atomic(&self) -> Result<(Remote, u64, u64)>;

    /// Decodes an opcode that user space and the kernel do not have in common.
    fn other(&self, opcode: u32) -> Result<Operation>;
}
