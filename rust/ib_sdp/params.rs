// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

kext::param! {
    pub(crate) static ZCOPY_THRESHOLD: u32 = 1 << 20;
    name: "zcopy_threshold",
    description: "Fewest bytes that a blocking call moves without a copy, or 0 for never",
}

kext::param! {
    pub(crate) static ZCOPY_PATIENCE: u32 = 50;
    name: "zcopy_patience",
    description: "Milliseconds that a send waits to be read before it copies instead",
}

kext::param! {
    pub(crate) static MESSAGE_SIZE: u32 = 32 << 10;
    name: "message_size",
    description: "Bytes in each buffer of a new connection, from 4096 to 131072",
}

kext::param! {
    pub(crate) static ACK_TIMEOUT: u32 = 16;
    name: "ack_timeout",
    description: "A new connection retransmits after 4.096 us times 2 to this power",
}

kext::param! {
    pub(crate) static MEMORY_LIMIT: u32 = 2048;
    name: "memory_limit",
    description: "MiB that the buffers of all connections may come to",
}
