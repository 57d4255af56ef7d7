// SPDX-License-Identifier: GPL-2.0

//! The layout of each message. "Local" and "remote" are as the sender sees them.

use super::{
    copy,
    field::{layout, Field},
    Mad,
};
use crate::{CommId, Gid};

layout! {
    /// What names a connection.
    pub Ids {
        local: CommId = 0;
        remote: CommId = 4;
    }

    /// One of the two paths of a REQ.
    pub Path {
        local_lid: u16 = 0;
        remote_lid: u16 = 2;
        local_gid: Gid = 4;
        remote_gid: Gid = 20;
        flow_label: u32 = 36, 20;
        rate: u8 = 39 + 2, 6;
        traffic_class: u8 = 40;
        hop_limit: u8 = 41;
        service_level: u8 = 42, 4;
        subnet_local: bool = 42 + 4;
        ack_timeout: u8 = 43, 5;
    }

    /// A REQ.
    pub Req {
        local_id: CommId = 0;
        vendor_id: u32 = 5, 24;
        service_id: u64 = 8;
        guid: u64 = 16;
        qkey: u32 = 28;
        qpn: u32 = 32, 24;
        responder_resources: u8 = 35;
        initiator_depth: u8 = 39;
        remote_response_timeout: u8 = 43, 5;
        service_type: u8 = 43 + 5, 2;
        flow_control: bool = 43 + 7;
        starting_psn: u32 = 44, 24;
        local_response_timeout: u8 = 47, 5;
        retry_count: u8 = 47 + 5, 3;
        pkey: u16 = 48;
        mtu: u8 = 50, 4;
        rnr_retry_count: u8 = 50 + 5, 3;
        max_retries: u8 = 51, 4;
        srq: bool = 51 + 4;
        extended_type: u8 = 51 + 5, 3;
        primary: Path = 52;
        alternate: Path = 96;
    }

    /// An MRA.
    pub Mra {
        ids: Ids = 0;
        subject: Subject = 8;
        service_timeout: u8 = 9, 5;
    }

    /// A REJ.
    pub Rej {
        ids: Ids = 0;
        subject: Subject = 8;
        info_length: u8 = 9, 7;
        reason: u16 = 10;
        info: Info = 12;
    }

    /// A REP.
    pub Rep {
        ids: Ids = 0;
        qkey: u32 = 8;
        qpn: u32 = 12, 24;
        vendor_high: u8 = 15;
        xrc_qpn: u32 = 16, 24;
        vendor_middle: u8 = 19;
        starting_psn: u32 = 20, 24;
        vendor_low: u8 = 23;
        responder_resources: u8 = 24;
        initiator_depth: u8 = 25;
        ack_delay: u8 = 26, 5;
        failover: u8 = 26 + 5, 2;
        flow_control: bool = 26 + 7;
        rnr_retry_count: u8 = 27, 3;
        srq: bool = 27 + 3;
        guid: u64 = 28;
    }

    /// A DREQ.
    pub Dreq {
        ids: Ids = 0;
        remote_qpn: u32 = 8, 24;
    }

    /// A SIDR_REQ.
    pub SidrReq {
        request_id: CommId = 0;
        pkey: u16 = 4;
        service_id: u64 = 8;
    }

    /// A SIDR_REP.
    pub SidrRep {
        request_id: CommId = 0;
        status: u8 = 4;
        info_length: u8 = 5;
        vendor_high: u16 = 6;
        qpn: u32 = 8, 24;
        vendor_low: u8 = 11;
        service_id: u64 = 12;
        qkey: u32 = 20;
        info: Info = 24;
    }

    /// A LAP.
    pub Lap {
        ids: Ids = 0;
        remote_qpn: u32 = 12, 24;
        remote_response_timeout: u8 = 15, 5;
        local_lid: u16 = 20;
        remote_lid: u16 = 22;
        local_gid: Gid = 24;
        remote_gid: Gid = 40;
        flow_label: u32 = 56, 20;
        traffic_class: u8 = 59;
        hop_limit: u8 = 60;
        rate: u8 = 61 + 2, 6;
        service_level: u8 = 62, 4;
        subnet_local: bool = 62 + 4;
        ack_timeout: u8 = 63, 5;
    }

    /// An APR.
    pub Apr {
        ids: Ids = 0;
        info_length: u8 = 8;
        status: u8 = 9;
        info: Info = 12;
    }
}

/// What an MRA or a REJ answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A REQ.
    #[default]
    Req,
    /// A REP.
    Rep,
    /// For an MRA a LAP, and for a REJ nothing in particular.
    Other,
}

impl Field for Subject {
    fn read(mad: &Mad, start: usize, _: usize) -> Self {
        match u8::read(mad, start, 2) {
            0 => Self::Req,
            1 => Self::Rep,
            _ => Self::Other,
        }
    }

    fn write(&self, mad: &mut Mad, start: usize, _: usize) {
        (*self as u8).write(mad, start, 2);
    }
}

/// Additional information, whose meaning depends on a reason or a status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Info(pub [u8; Info::SIZE]);

impl Info {
    /// The size of the field.
    pub const SIZE: usize = 72;

    /// Returns as much of `bytes` as fits, and its length.
    pub(crate) fn new(bytes: &[u8]) -> (Self, u8) {
        let mut info = Self::default();
        copy(&mut info.0, bytes);
        (info, bytes.len().min(Self::SIZE) as u8)
    }
}

impl Default for Info {
    fn default() -> Self {
        Self([0; Self::SIZE])
    }
}

impl Field for Info {
    fn read(mad: &Mad, start: usize, width: usize) -> Self {
        Self(Field::read(mad, start, width))
    }

    fn write(&self, mad: &mut Mad, start: usize, width: usize) {
        self.0.write(mad, start, width);
    }
}

/// The kinds of queue pair that can be connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// Reliable.
    #[default]
    Rc,
    /// Unreliable.
    Uc,
    /// Extended reliable. The side that sends the REQ only sends, and the other only receives.
    Xrc,
}

impl Req {
    /// Returns `None` for a transport that is not supported.
    pub fn transport(&self) -> Option<Transport> {
        match (self.service_type, self.extended_type) {
            (0, _) => Some(Transport::Rc),
            (1, _) => Some(Transport::Uc),
            (3, 1) => Some(Transport::Xrc),
            _ => None,
        }
    }

    /// Sets the two fields that name the transport.
    pub fn set_transport(&mut self, transport: Transport) {
        (self.service_type, self.extended_type) = match transport {
            Transport::Rc => (0, 0),
            Transport::Uc => (1, 0),
            Transport::Xrc => (3, 1),
        };
    }
}

impl Rej {
    pub(crate) fn new(ids: Ids, subject: Subject, reason: u16, info: &[u8]) -> Self {
        let (info, info_length) = Info::new(info);
        Self {
            ids,
            subject,
            info_length,
            reason,
            info,
        }
    }
}

impl Rep {
    /// Joins the parts of the vendor ID.
    pub fn vendor_id(&self) -> u32 {
        u32::from_be_bytes([0, self.vendor_high, self.vendor_middle, self.vendor_low])
    }

    /// Splits a vendor ID into its parts.
    pub fn set_vendor_id(&mut self, id: u32) {
        [_, self.vendor_high, self.vendor_middle, self.vendor_low] = id.to_be_bytes();
    }
}

impl SidrRep {
    /// Splits a vendor ID into its parts.
    pub fn set_vendor_id(&mut self, id: u32) {
        (self.vendor_high, self.vendor_low) = ((id >> 8) as u16, id as u8);
    }
}

impl Ids {
    /// Returns the names as the other side sees them.
    pub fn reversed(self) -> Self {
        Self {
            local: self.remote,
            remote: self.local,
        }
    }
}
