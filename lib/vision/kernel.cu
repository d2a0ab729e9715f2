// SPDX-License-Identifier: LGPL-2.1-or-later
// The kernels of a batch. tools/make-ptx compiles them into kernel.ptx.inc, which the library
// embeds.

#include "sampling.h"

using namespace cudaipc::vision;

// A thread makes a few rows of one column. Each layer of the grid is one source.
CUDAIPC_SHARED void write_column(const Target target, const Source source) {
  const int x = __nvvm_read_ptx_sreg_ctaid_x() * block_width + __nvvm_read_ptx_sreg_tid_x();
  const int top = __nvvm_read_ptx_sreg_ctaid_y() * block_height + __nvvm_read_ptx_sreg_tid_y();
  if (x >= target.width)
    return;
  const Place column = place_of(source.x, x);
#pragma unroll 1
  for (int y = top * rows_per_thread; y < (top + 1) * rows_per_thread && y < target.height; ++y) {
    write_pixel(target, source, __nvvm_read_ptx_sreg_ctaid_z(), x, y, column,
                place_of(source.y, y));
  }
}

extern "C" __attribute__((global)) void batch_inline(const InlineJob job) {
  write_column(job.target, job.sources[__nvvm_read_ptx_sreg_ctaid_z()]);
}

extern "C" __attribute__((global)) void batch_table(const TableJob job) {
  write_column(job.target, job.sources[__nvvm_read_ptx_sreg_ctaid_z()]);
}
