// SPDX-License-Identifier: GPL-2.0

//! What consumers ask for.

use crate::{
    wire::{Info, Kind, Rep, Req, SidrRep},
    Patience, Route, Routes, SendError,
};

/// One call of a consumer's. `private` and unnamed slices are the private data of the message.
///
/// Of a message, the consumer fills in what describes its queue pair and its service. The manager
/// adds the IDs, the paths and what describes the device.
#[allow(missing_docs, reason = "the fields are described together")]
#[allow(clippy::large_enum_variant, reason = "a command is never stored")]
pub enum Command<'a, A> {
    /// Takes the requests for a service ID. [`Command::ANY_SERVICE`] has one assigned.
    Listen(u64),
    /// Sends a REQ. Beyond a router, the peer reaches us at `return_lid`.
    Connect {
        req: Req,
        modifier: u32,
        routes: Routes<A>,
        return_lid: Option<u16>,
        private: &'a [u8],
    },
    /// Sends a REP.
    Accept {
        rep: Rep,
        modifier: u32,
        private: &'a [u8],
    },
    /// Sends an RTU.
    Confirm(&'a [u8]),
    /// Sends a REJ.
    Reject {
        reason: u16,
        info: &'a [u8],
        private: &'a [u8],
    },
    /// Has an MRA sent if the message that awaits the consumer's answer comes again.
    Delay,
    /// Sends a DREQ.
    Disconnect(&'a [u8]),
    /// Sends a DREP.
    ConfirmDisconnect(&'a [u8]),
    /// Sends a SIDR_REQ.
    Lookup {
        service_id: u64,
        route: Route<A>,
        patience: Patience,
        private: &'a [u8],
    },
    /// Sends a SIDR_REP.
    Resolve {
        rep: SidrRep,
        modifier: u32,
        info: &'a [u8],
        private: &'a [u8],
    },
    /// Reports that the queue pair has received a packet, which is as good as an RTU.
    Established,
    /// Reports that the queue pair has moved to its alternate path.
    Migrated,
}

impl<A> Command<'_, A> {
    /// The first of the service IDs that only the manager may assign.
    pub const ANY_SERVICE: u64 = 0x02 << 56;

    /// Returns whether the message has room for the consumer's data.
    pub(crate) fn fits(&self) -> bool {
        let none: &[u8] = &[];
        let (kind, private, info) = match *self {
            Self::Connect { private, .. } => (Kind::Req, private, none),
            Self::Accept { private, .. } => (Kind::Rep, private, none),
            Self::Confirm(private) => (Kind::Rtu, private, none),
            Self::Reject { private, info, .. } => (Kind::Rej, private, info),
            Self::Disconnect(private) => (Kind::Dreq, private, none),
            Self::ConfirmDisconnect(private) => (Kind::Drep, private, none),
            Self::Lookup { private, .. } => (Kind::SidrReq, private, none),
            Self::Resolve { private, info, .. } => (Kind::SidrRep, private, info),
            Self::Listen(_) | Self::Delay | Self::Established | Self::Migrated => return true,
        };
        private.len() <= kind.private_size() && info.len() <= Info::SIZE
    }
}

/// Why a command has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Its arguments are wrong, or it makes no sense in the connection's state.
    Invalid,
    /// The service has a listener.
    InUse,
    /// The connection is established already.
    Connected,
    /// The message could not be sent.
    Send(SendError),
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        Self::Send(error)
    }
}
