// SPDX-License-Identifier: LGPL-2.1-or-later
// A reference to one of the library's frames, and the CUDA streams that its release waits for.
#pragma once

#include <map>

#include "api/boundary.h"
#include "interpreter.h"

namespace cudaipc::python {

// DLPack's and CUDA's number for the legacy default stream.
inline constexpr intptr_t legacy_stream = 1;

inline cudaipc_stream stream_from(intptr_t handle) {
  return reinterpret_cast<cudaipc_stream>(handle);  // NOLINT(performance-no-int-to-ptr)
}
using api::no_stream;

// A frame shares it with the arrays that are made from it. Only the destructor works without the
// GIL.
class Hold {
 public:
  Hold() = default;
  Hold(const Hold&) = delete;
  ~Hold() { cudaipc_frame_release(frame, stream_from(no_stream)); }

  void record(intptr_t stream) const;
  // Takes a handle, or PyTorch's or CuPy's object, which then lives as long as this does.
  intptr_t record(nb::handle stream);
  // The current stream of each array library that the program uses.
  void record_current_streams(int device);

  // Null until the library fills it, so that no exception can come between the two.
  cudaipc_frame* frame = nullptr;
  // A stream whose work is still writing the frame. Every stream that is recorded follows that.
  intptr_t writer = no_stream;

 private:
  std::map<intptr_t, Kept> stream_owners_;  // By handle.
};

using SharedHold = std::shared_ptr<Hold>;

}  // namespace cudaipc::python
