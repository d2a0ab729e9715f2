// SPDX-License-Identifier: LGPL-2.1-or-later
// The kernels of a batch. tools/make-ptx compiles them into the text that the library embeds.

#include "sampling.h"

using namespace cudaipc::vision;

// Each layer of the grid is one source.
template <bool is_filtered>
CUDAIPC_SHARED void run(const BatchJob& job) {
  const int x = __nvvm_read_ptx_sreg_ctaid_x() * block_width + __nvvm_read_ptx_sreg_tid_x();
  const unsigned index = __nvvm_read_ptx_sreg_ctaid_z();
  const Target target = job.target;
  const Source source = job.sources[index];
  if (x < target.width)
    write_column<is_filtered>(target, source, index, x,
                              __nvvm_read_ptx_sreg_ctaid_y() * rows_per_thread);
}

extern "C" __attribute__((global)) void batch_bilinear(const BatchJob job) {
  run<false>(job);
}

// With more registers, too few threads would be there to hide the wait for memory.
extern "C" __attribute__((global, launch_bounds(block_width, 6))) void batch_filtered(
    const BatchJob job) {
  run<true>(job);
}
