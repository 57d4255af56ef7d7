// SPDX-License-Identifier: GPL-2.0

//! All that the sockets share, and what the RDMA core has to say to it.

use crate::{links::Links, listener::Listener, ports::Ports, services::Services};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{Global, Published};
use sdp::Hello;
use ulp::{Device, Refusal, Request};

static STACK: Global<Stack> = Global::new();

#[pin_data]
pub(crate) struct Stack {
    #[pin]
    pub(crate) ports: Ports,
    #[pin]
    pub(crate) services: Services,
    #[pin]
    pub(crate) links: Links,
    last_id: Atomic<u64>,
}

impl Stack {
    pub(crate) fn publish() -> Result<Published<Self>> {
        let stack = pin_init!(Self {
            ports <- Ports::new(),
            services <- Services::new(),
            links <- Links::new(),
            last_id: Atomic::new(0),
        });
        STACK.publish(Arc::pin_init(stack, GFP_KERNEL)?)
    }

    pub(crate) fn get() -> Result<Arc<Self>> {
        STACK.get().ok_or(ENODEV)
    }

    /// Returns a number that is greater than any before it.
    pub(crate) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed)
    }
}

impl ulp::Client for Stack {
    fn add(device: &Arc<Device>) -> Result {
        let this = Self::get()?;
        this.links.add_device(device)?;
        (this.services.add_device(device)).inspect_err(|_| this.links.remove_device(device))
    }

    fn remove(device: &Arc<Device>) {
        if let Ok(this) = Self::get() {
            this.services.remove_device(device);
            this.links.remove_device(device);
        }
    }
}

impl ulp::RequestHandler for Stack {
    fn request(request: Request<'_>) -> Result<(), Refusal> {
        let this = Self::get().map_err(|_| Refusal::Reject)?;
        // The addresses that a program is told are those with which its bytes are exchanged.
        let hello = (Hello::parse(request.private_data).ok())
            .filter(|hello| (hello.source, hello.destination) == (request.peer, request.local))
            .ok_or(Refusal::Reject)?;
        let listener = this.ports.listener(&request).ok_or(Refusal::Reject)?;
        Listener::admit(&listener, this, request, &hello)
    }
}
