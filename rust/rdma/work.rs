// SPDX-License-Identifier: GPL-2.0

//! Work requests, the private queues that hold them, and their completions.
//!
//! A kernel ULP's requests carry pointers in the guise of integers: a buffer under the DMA lkey is
//! a kernel address, and the core calls through a `wr_id`. The queues therefore remember who
//! posted each request. Only one that a ULP posted yields a [`Span`](crate::mem::Span), and only
//! its [`Retired`] token gets into a [`KernelCq`].

mod buffer;
mod completion;
mod kernel_cq;
mod kernel_qp;
mod kernel_wr;
mod receive;
mod request;
mod send;
mod slots;

pub use buffer::{Buffer, Buffers, Sge};
pub use completion::{Completion, CompletionOpcode, Network, Origin, Status, UserCqe};
pub use kernel_cq::{KernelCq, PollBuffer};
pub use kernel_qp::{KernelQp, Retired};
pub(crate) use kernel_wr::Receiver;
pub use kernel_wr::{KernelReceiveWr, KernelSendWr};
pub use receive::{ReceiveQueue, ReceiveSlot};
pub use request::{Destination, Extra, Operands, Operation, Remote, SendFlags, SendWr};
pub use send::{Payload, Posted, Poster, SendLimits, SendQueue};
pub use slots::{Filled, Room};
