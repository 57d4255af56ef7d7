/* SPDX-License-Identifier: GPL-2.0 */
/* Everything that bindgen reads. The lists in rust/sys select what it emits. */

#include "kext.h"
#include "mad.h"
#include "net.h"
#include "rdma.h"
#include "rdma_mem.h"
#include "sock.h"
#include "ulp.h"

#include "cm_trace.h"
#include "rxe_trace.h"
