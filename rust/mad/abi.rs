// SPDX-License-Identifier: GPL-2.0

//! The functions of `include/rdma/ib_cm.h`, for any [`Provider`].
//!
//! # Safety
//!
//! Each function may only be called as its namesake in that header may, with an ID that comes from
//! the same provider.

#![allow(
    clippy::missing_safety_doc,
    reason = "the contract is the same for all"
)]

pub(crate) mod event;
mod parameters;
mod qp;

use crate::{
    client::Attachment,
    id::{Consumer, Sharing},
    Address, Id, Provider,
};
use cm::{Command, Farewell};
use kernel::prelude::*;
use parameters::bytes;
pub use sys;

type RawId = *mut sys::ib_cm_id;

/// Defines the C interface, for a [`Provider`]. `include/mad.c` exports it.
#[macro_export]
macro_rules! export {
    ($provider:ty) => {
        const _: () = {
            use ::kernel::ffi::{c_char, c_int, c_void};
            use $crate::abi::sys::{self, ib_cm_handler, ib_cm_id, ib_device};

            // SAFETY: There is one static.
            unsafe impl $crate::Exported for $provider {
                fn slot() -> &'static $crate::Slot<Self> {
                    static SLOT: $crate::Slot<$provider> = $crate::Slot::new();
                    &SLOT
                }
            }

            $crate::export! { @each $provider;
                ib_create_cm_id(device: *mut ib_device, handler: ib_cm_handler, context: *mut c_void)
                    -> *mut ib_cm_id;
                ib_destroy_cm_id(id: *mut ib_cm_id) -> ();
                ib_cm_listen(id: *mut ib_cm_id, service: u64) -> c_int;
                ib_cm_insert_listen(device: *mut ib_device, handler: ib_cm_handler, service: u64)
                    -> *mut ib_cm_id;
                ib_send_cm_req(id: *mut ib_cm_id, wanted: *mut sys::ib_cm_req_param) -> c_int;
                ib_send_cm_rep(id: *mut ib_cm_id, wanted: *mut sys::ib_cm_rep_param) -> c_int;
                ib_send_cm_rtu(id: *mut ib_cm_id, data: *const c_void, length: u8) -> c_int;
                ib_send_cm_dreq(id: *mut ib_cm_id, data: *const c_void, length: u8) -> c_int;
                ib_send_cm_drep(id: *mut ib_cm_id, data: *const c_void, length: u8) -> c_int;
                ib_send_cm_rej(id: *mut ib_cm_id, reason: sys::ib_cm_rej_reason, info: *mut c_void,
                    info_length: u8, data: *const c_void, length: u8) -> c_int;
                ib_send_cm_sidr_req(id: *mut ib_cm_id, wanted: *mut sys::ib_cm_sidr_req_param)
                    -> c_int;
                ib_send_cm_sidr_rep(id: *mut ib_cm_id, wanted: *mut sys::ib_cm_sidr_rep_param)
                    -> c_int;
                ib_prepare_cm_mra(id: *mut ib_cm_id) -> c_int;
                ib_cm_notify(id: *mut ib_cm_id, event: sys::ib_event_type) -> c_int;
                ib_cm_init_qp_attr(id: *mut ib_cm_id, to: *mut sys::ib_qp_attr, mask: *mut c_int)
                    -> c_int;
                ibcm_reject_msg(reason: c_int) -> *const c_char;
            }
        };
    };
    (@each $provider:ty; $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: The caller is bound by the header.
            unsafe { $crate::abi::$name::<$provider>($($argument),*) }
        }

        // The signature is that of the header.
        const _: [unsafe extern "C" fn($($type),*) -> $result; 2] = [$name, sys::$name];
    )*};
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

/// Carries out a command, if it could be put together.
unsafe fn run<P: Provider>(id: RawId, command: Result<Command<'_, Address>>) -> c_int {
    // SAFETY: The caller has the ID.
    let id = unsafe { Id::<P>::borrow(id) };
    errno(command.and_then(|command| id.command(command)))
}

unsafe fn create<P: Provider>(device: *mut sys::ib_device, consumer: Consumer) -> Result<RawId> {
    // SAFETY: The caller is a client that depends on this module, and has the device.
    let provider = unsafe { Attachment::<P>::provider(device) }?;
    Id::adopt(P::create(provider)?, consumer)
}

pub unsafe fn ib_create_cm_id<P: Provider>(
    device: *mut sys::ib_device,
    handler: sys::ib_cm_handler,
    context: *mut c_void,
) -> RawId {
    // SAFETY: The caller has the device.
    unsafe { create::<P>(device, Consumer { handler, context }) }.unwrap_or_else(Error::to_ptr)
}

pub unsafe fn ib_destroy_cm_id<P: Provider>(id: RawId) {
    // SAFETY: The caller is an owner.
    unsafe { Id::<P>::release(id, Farewell::Final) };
}

pub unsafe fn ib_cm_listen<P: Provider>(id: RawId, service_id: u64) -> c_int {
    // SAFETY: The caller has the ID.
    unsafe { run::<P>(id, Ok(Command::Listen(u64::from_be(service_id)))) }
}

pub unsafe fn ib_cm_insert_listen<P: Provider>(
    device: *mut sys::ib_device,
    handler: sys::ib_cm_handler,
    service_id: u64,
) -> RawId {
    let (service_id, context) = (u64::from_be(service_id), core::ptr::null_mut());
    // SAFETY: The caller has the device.
    let raw = match unsafe { create::<P>(device, Consumer { handler, context }) } {
        Ok(raw) => raw,
        Err(error) => return error.to_ptr(),
    };
    // SAFETY: We own the ID until it is released below.
    let new = unsafe { Id::<P>::borrow(raw) };
    let instead = loop {
        match new.command(Command::Listen(service_id)) {
            Ok(()) => return raw,
            Err(error) if error != EBUSY => break error.to_ptr(),
            Err(_) => {}
        }
        if let Some(present) = new.provider.listener(service_id) {
            match Id::share(&present, handler) {
                Sharing::Shared(present) => break present,
                Sharing::Refused => break EINVAL.to_ptr(),
                Sharing::Dying => P::destroy(&new.provider, present.number(), Farewell::Final),
            }
        }
    };
    // SAFETY: We own the ID.
    unsafe { Id::<P>::release(raw, Farewell::Final) };
    instead
}

pub unsafe fn ib_send_cm_req<P: Provider>(id: RawId, wanted: *mut sys::ib_cm_req_param) -> c_int {
    // SAFETY: The caller has the ID, and the parameters are valid.
    unsafe {
        run::<P>(
            id,
            parameters::connect(&Id::<P>::borrow(id).device, &*wanted),
        )
    }
}

pub unsafe fn ib_send_cm_rep<P: Provider>(id: RawId, wanted: *mut sys::ib_cm_rep_param) -> c_int {
    // SAFETY: The caller has the ID, and the parameters are valid.
    unsafe { run::<P>(id, Ok(parameters::accept(&*wanted))) }
}

pub unsafe fn ib_send_cm_rtu<P: Provider>(id: RawId, data: *const c_void, length: u8) -> c_int {
    // SAFETY: The caller has the ID, and the data is valid.
    unsafe { run::<P>(id, Ok(Command::Confirm(bytes(data, length)))) }
}

pub unsafe fn ib_send_cm_dreq<P: Provider>(id: RawId, data: *const c_void, length: u8) -> c_int {
    // SAFETY: The caller has the ID, and the data is valid.
    unsafe { run::<P>(id, Ok(Command::Disconnect(bytes(data, length)))) }
}

pub unsafe fn ib_send_cm_drep<P: Provider>(id: RawId, data: *const c_void, length: u8) -> c_int {
    // SAFETY: The caller has the ID, and the data is valid.
    unsafe { run::<P>(id, Ok(Command::ConfirmDisconnect(bytes(data, length)))) }
}

pub unsafe fn ib_send_cm_rej<P: Provider>(
    id: RawId,
    reason: sys::ib_cm_rej_reason,
    info: *mut c_void,
    info_length: u8,
    data: *const c_void,
    length: u8,
) -> c_int {
    // SAFETY: The caller has the ID, and the information and the data are valid.
    unsafe {
        let reject = Command::Reject {
            reason: reason as u16,
            info: bytes(info, info_length),
            private: bytes(data, length),
        };
        run::<P>(id, Ok(reject))
    }
}

pub unsafe fn ib_send_cm_sidr_req<P: Provider>(
    id: RawId,
    wanted: *mut sys::ib_cm_sidr_req_param,
) -> c_int {
    // SAFETY: The caller has the ID, and the parameters are valid.
    unsafe {
        run::<P>(
            id,
            parameters::lookup(&Id::<P>::borrow(id).device, &*wanted),
        )
    }
}

pub unsafe fn ib_send_cm_sidr_rep<P: Provider>(
    id: RawId,
    wanted: *mut sys::ib_cm_sidr_rep_param,
) -> c_int {
    // SAFETY: The caller has the ID, and the parameters are valid.
    unsafe { run::<P>(id, Ok(parameters::resolve(&*wanted))) }
}

pub unsafe fn ib_prepare_cm_mra<P: Provider>(id: RawId) -> c_int {
    // SAFETY: The caller has the ID.
    unsafe { run::<P>(id, Ok(Command::Delay)) }
}

pub unsafe fn ib_cm_notify<P: Provider>(id: RawId, event: sys::ib_event_type) -> c_int {
    let command = match event {
        sys::IB_EVENT_COMM_EST => Ok(Command::Established),
        sys::IB_EVENT_PATH_MIG => Ok(Command::Migrated),
        _ => Err(EINVAL),
    };
    // SAFETY: The caller has the ID.
    unsafe { run::<P>(id, command) }
}

pub unsafe fn ib_cm_init_qp_attr<P: Provider>(
    id: RawId,
    attributes: *mut sys::ib_qp_attr,
    mask: *mut c_int,
) -> c_int {
    // SAFETY: The caller has the ID.
    let id = unsafe { Id::<P>::borrow(id) };
    let setup = id.provider.qp_setup(id.number()).ok_or(EINVAL);
    errno(setup.and_then(|setup| {
        // SAFETY: The caller has set the state in `attributes`, and lets us write them and `mask`.
        let filled = unsafe {
            let filled = qp::fill(attributes, &setup, id.device.can_flush())?;
            mask.write(filled as c_int);
            filled
        };
        if filled & (sys::IB_QP_AV | sys::IB_QP_ALT_PATH) != 0 {
            id.lend(setup.routes);
        }
        Ok(())
    }))
}

#[allow(clippy::extra_unused_type_parameters, reason = "`export!` passes it")]
pub unsafe fn ibcm_reject_msg<P: Provider>(reason: c_int) -> *const c_char {
    cm::reason::describe(reason.try_into().unwrap_or(0)).as_char_ptr()
}
