// SPDX-License-Identifier: GPL-2.0

//! Connection managers, with a model of the MAD layer and of the network between them.

mod handshake;
mod host;
mod hostile;
mod storms;
mod strays;
mod wire;
mod world;
