// SPDX-License-Identifier: LGPL-2.1-or-later
#include "hold.h"

#include "api/frame.h"
#include "memory/cuda/kernels.h"

namespace cudaipc::python {

void Hold::record(intptr_t stream) const {
  if (writer != no_stream && stream != writer && stream > 0)
    cuda::order_streams(*frame->where.device, stream_from(writer), stream_from(stream));
  if (frame->fork_guard.is_this_process())
    frame->add_work(stream_from(stream));
}

intptr_t Hold::record(nb::handle stream) {
  intptr_t handle = 0;
  if (!PyLong_CheckExact(stream.ptr()) || !nb::try_cast(stream, handle) || handle <= 0)
    handle = nb::cast<intptr_t>(call(package().handle_of, stream));
  if (!PyLong_Check(stream.ptr()))
    stream_owners_[handle] = keep(stream);
  record(handle);
  return handle;
}

[[gnu::hot]] void Hold::record_current_streams(int device) {
  for (const auto& [library, stream] :
       nb::borrow<nb::dict>(call(package().current_streams, device)))
    record(stream);
}

}  // namespace cudaipc::python
