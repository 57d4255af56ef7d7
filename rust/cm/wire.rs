// SPDX-License-Identifier: GPL-2.0

//! The management datagrams (MADs) of the communication management class.

mod field;
mod messages;

use field::{layout, Field};
pub use messages::{
    Apr, Dreq, Ids, Info, Lap, Mra, Path, Rej, Rep, Req, SidrRep, SidrReq, Subject, Transport,
};

/// A whole datagram.
pub type Mad = [u8; 256];

/// The management class.
pub const CLASS: u8 = 0x07;
/// The version of the class.
pub const CLASS_VERSION: u8 = 2;
/// The one method that the class uses.
pub const METHOD_SEND: u8 = 0x03;

const BASE_VERSION: u8 = 1;
const PROTOCOL: [u8; 4] = [BASE_VERSION, CLASS, CLASS_VERSION, METHOD_SEND];
const HEADER_BITS: usize = 24 * 8;

layout! {
    /// What every MAD starts with.
    Header {
        protocol: [u8; 4] = 0;
        transaction: u64 = 8;
        attribute: u16 = 16;
        modifier: u32 = 20;
    }
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident($body:ty) = $attribute:literal, $private:literal;)*) => {
        /// The kinds of message, in the order of their attribute IDs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        /// A message, without its private data.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Message {
            $($(#[$doc])* $kind($body),)*
        }

        impl Kind {
            /// Returns what a datagram claims to be.
            pub fn of(mad: &Mad) -> Option<Self> {
                match Header::read(mad, 0, 0).attribute {
                    $($attribute => Some(Self::$kind),)*
                    _ => None,
                }
            }

            /// Returns how many bytes of private data end a message of this kind.
            pub const fn private_size(self) -> usize {
                match self {
                    $(Self::$kind => $private,)*
                }
            }

            fn attribute(self) -> u16 {
                match self {
                    $(Self::$kind => $attribute,)*
                }
            }
        }

        impl Message {
            /// Returns the kind.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)*
                }
            }

            fn read(kind: Kind, mad: &Mad) -> Self {
                match kind {
                    $(Kind::$kind => Self::$kind(Field::read(mad, HEADER_BITS, 0)),)*
                }
            }

            fn write(&self, mad: &mut Mad) {
                match self {
                    $(Self::$kind(body) => body.write(mad, HEADER_BITS, 0),)*
                }
            }
        }
    };
}

kinds! {
    /// Asks for a connection.
    Req(Req) = 0x10, 92;
    /// Asks for more time to answer.
    Mra(Mra) = 0x11, 222;
    /// Refuses or abandons a connection.
    Rej(Rej) = 0x12, 148;
    /// Accepts a connection.
    Rep(Rep) = 0x13, 196;
    /// Confirms a REP: ready to use.
    Rtu(Ids) = 0x14, 224;
    /// Ends a connection.
    Dreq(Dreq) = 0x15, 220;
    /// Confirms a DREQ.
    Drep(Ids) = 0x16, 224;
    /// Asks which datagram queue pair provides a service.
    SidrReq(SidrReq) = 0x17, 216;
    /// Answers a SIDR_REQ.
    SidrRep(SidrRep) = 0x18, 136;
    /// Proposes an alternate path.
    Lap(Lap) = 0x19, 168;
    /// Answers a LAP.
    Apr(Apr) = 0x1a, 148;
}

impl Kind {
    /// Returns the private data of a datagram of this kind.
    pub fn private_data(self, mad: &Mad) -> &[u8] {
        mad.get(self.private_start()..).unwrap_or_default()
    }

    fn private_start(self) -> usize {
        size_of::<Mad>().saturating_sub(self.private_size())
    }
}

/// What a datagram claims, with nothing checked. It is for traces.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Glimpse {
    pub kind: Option<Kind>,
    pub transaction: u64,
    /// As its sender names them. The remote one is zero if the message has none.
    pub ids: Ids,
    /// Only a REJ has one.
    pub reason: Option<u16>,
}

impl Glimpse {
    /// Reads a datagram.
    pub fn of(mad: &Mad) -> Self {
        let (kind, mut ids) = (Kind::of(mad), Ids::read(mad, HEADER_BITS, 0));
        if matches!(kind, Some(Kind::Req | Kind::SidrReq | Kind::SidrRep)) {
            ids.remote = 0;
        }
        Self {
            kind,
            transaction: Header::read(mad, 0, 0).transaction,
            ids,
            reason: (kind == Some(Kind::Rej)).then(|| Rej::read(mad, HEADER_BITS, 0).reason),
        }
    }
}

/// A message, with what matters of its header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Packet {
    /// An answer carries that of its request.
    pub transaction: u64,
    /// The attribute modifier, which carries the options of enhanced connection establishment.
    pub modifier: u32,
    /// The rest.
    pub message: Message,
}

impl Packet {
    /// Returns a packet with no modifier.
    pub fn new(transaction: u64, message: Message) -> Self {
        Self {
            transaction,
            modifier: 0,
            message,
        }
    }

    /// Returns `None` for anything but a well-formed message.
    pub fn decode(mad: &Mad) -> Option<Self> {
        let header = Header::read(mad, 0, 0);
        let message = Message::read(Kind::of(mad)?, mad);
        let info_length = match &message {
            Message::Rej(rej) => rej.info_length,
            Message::SidrRep(rep) => rep.info_length,
            Message::Apr(apr) => apr.info_length,
            _ => 0,
        };
        (header.protocol == PROTOCOL && usize::from(info_length) <= Info::SIZE).then_some(Self {
            transaction: header.transaction,
            modifier: header.modifier,
            message,
        })
    }

    /// Builds the datagram. Private data is cut, or padded with zeros, to the size of its field.
    pub fn encode(&self, private: &[u8]) -> Mad {
        let kind = self.message.kind();
        let header = Header {
            protocol: PROTOCOL,
            transaction: self.transaction,
            attribute: kind.attribute(),
            modifier: self.modifier,
        };
        let mut mad = [0; size_of::<Mad>()];
        header.write(&mut mad, 0, 0);
        self.message.write(&mut mad);
        let tail = mad.get_mut(kind.private_start()..);
        copy(tail.unwrap_or_default(), private);
        mad
    }
}

/// Copies as many bytes as both slices have.
#[inline]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = *from;
    }
}
