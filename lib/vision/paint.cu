// SPDX-License-Identifier: LGPL-2.1-or-later
// The overlay's kernel. tools/make-ptx compiles it into the text that the library embeds.

#include "painting.h"

using namespace cudaipc::vision;

// Each layer of the grid is one plane.
extern "C" __attribute__((global)) void paint_planes(const PaintJob job) {
  const int first =
      (__nvvm_read_ptx_sreg_ctaid_x() * paint_block_width + __nvvm_read_ptx_sreg_tid_x()) *
      bytes_per_thread;
  const int row =
      __nvvm_read_ptx_sreg_ctaid_y() * paint_block_height + __nvvm_read_ptx_sreg_tid_y();
  const PaintedPlane& plane = job.planes[__nvvm_read_ptx_sreg_ctaid_z()];
  if (first >= plane.row_bytes || row >= plane.rows)
    return;
  const int end = lesser(first + bytes_per_thread, plane.row_bytes);
  if (plane.from) {
    using Chunk = unsigned __attribute__((vector_size(bytes_per_thread)));
    const unsigned char* from =
        plane.from + static_cast<unsigned long>(row) * plane.from_stride + first;
    unsigned char* to = plane.to + static_cast<unsigned long>(row) * plane.to_stride + first;
    if ((reinterpret_cast<unsigned long>(from) | reinterpret_cast<unsigned long>(to) |
         (end - first)) %
            bytes_per_thread ==
        0) {
      *reinterpret_cast<Chunk*>(to) = *reinterpret_cast<const Chunk*>(from);
      asm volatile("" ::: "memory");  // The samples are then written as another type.
    } else {
      CUDAIPC_KEEP_LOOP
      for (int i = 0; i < end - first; ++i)
        to[i] = from[i];
    }
  }
  CUDAIPC_KEEP_LOOP
  for (int i = 0; i < job.shape_count; ++i)
    paint(plane, job.shapes[i], row, first, end);
}
