// SPDX-License-Identifier: GPL-2.0

//! The table of callbacks.
//!
//! Every callback may rely on what the core promises: the objects that it is given were created
//! through the same table, and are not destroyed until it has returned.

use super::{attributes, gids, link, port, sysfs, Driver};
use crate::{ah, context, cq, mr, mw, pd, qp, ring, srq};

pub(super) fn table<D: Driver>() -> &'static sys::ib_device_ops {
    const {
        &sys::ib_device_ops {
            driver_id: D::IDENTITY.driver_id as u32,
            uverbs_abi_ver: D::IDENTITY.abi_version,

            query_device: Some(attributes::query::<D>),
            modify_device: Some(attributes::modify),
            get_dev_fw_str: Some(attributes::firmware_version::<D>),
            dealloc_driver: Some(link::release::<D>),

            enable_driver: Some(port::enable),
            query_port: Some(port::query::<D>),
            modify_port: Some(port::modify::<D>),
            get_port_immutable: Some(port::immutable::<D>),
            get_link_layer: Some(port::link_layer),
            query_pkey: Some(port::query_pkey::<D>),
            process_mad: Some(port::process_mad::<D>),
            add_gid: Some(gids::add::<D>),
            del_gid: Some(gids::delete::<D>),

            device_group: sysfs::GROUP.0.get(),
            alloc_hw_port_stats: Some(sysfs::allocate_counters::<D>),
            get_hw_stats: Some(sysfs::read_counters::<D>),

            size_ib_ucontext: context::Context::SIZE,
            alloc_ucontext: Some(context::create),
            dealloc_ucontext: Some(context::destroy),
            disassociate_ucontext: Some(context::disassociate),
            mmap: Some(ring::mmap),

            size_ib_pd: pd::Pd::<D>::SIZE,
            alloc_pd: Some(pd::create::<D>),
            advise_mr: Some(pd::advise::<D>),
            dealloc_pd: Some(pd::destroy::<D>),

            size_ib_ah: ah::Ah::<D>::SIZE,
            create_ah: Some(ah::create::<D>),
            create_user_ah: Some(ah::create::<D>),
            modify_ah: Some(ah::modify::<D>),
            query_ah: Some(ah::query::<D>),
            destroy_ah: Some(ah::destroy::<D>),

            size_ib_cq: cq::Cq::<D>::SIZE,
            create_cq: Some(cq::create::<D>),
            resize_user_cq: Some(cq::resize::<D>),
            poll_cq: Some(cq::poll::<D>),
            req_notify_cq: Some(cq::arm::<D>),
            pre_destroy_cq: Some(cq::silence::<D>),
            destroy_cq: Some(cq::destroy::<D>),

            size_ib_qp: qp::Qp::<D>::SIZE,
            create_qp: Some(qp::create::<D>),
            modify_qp: Some(qp::modify::<D>),
            query_qp: Some(qp::query::<D>),
            fill_res_qp_entry: Some(qp::details::fill::<D>),
            post_send: Some(qp::post_send::<D>),
            post_recv: Some(qp::post_receive::<D>),
            attach_mcast: Some(qp::attach::<D>),
            detach_mcast: Some(qp::detach::<D>),
            destroy_qp: Some(qp::destroy::<D>),

            size_ib_srq: srq::Srq::<D>::SIZE,
            create_srq: Some(srq::create::<D>),
            modify_srq: Some(srq::modify::<D>),
            query_srq: Some(srq::query::<D>),
            post_srq_recv: Some(srq::post_receive::<D>),
            destroy_srq: Some(srq::destroy::<D>),

            get_dma_mr: Some(mr::create_dma::<D>),
            reg_user_mr: Some(mr::create_user::<D>),
            alloc_mr: Some(mr::create_fast::<D>),
            rereg_user_mr: Some(mr::modify::<D>),
            map_mr_sg: Some(mr::map::<D>),
            dereg_mr: Some(mr::destroy::<D>),

            size_ib_mw: mw::Mw::<D>::SIZE,
            alloc_mw: Some(mw::create::<D>),
            dealloc_mw: Some(mw::destroy::<D>),

            // SAFETY: Zeros are a valid table, with no callbacks.
            ..unsafe { core::mem::zeroed() }
        }
    }
}
