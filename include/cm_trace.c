// SPDX-License-Identifier: GPL-2.0

/* These come first, so that no event of theirs is created here. */
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include "cm_trace.h"
