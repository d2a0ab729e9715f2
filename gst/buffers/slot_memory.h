// SPDX-License-Identifier: LGPL-2.1-or-later
// Ties a slot to a GstMemory. The slot's handle ends with the memory's last reference, whichever
// buffers, copies and sub-buffers that has passed through.
#pragma once

#include <gst/gst.h>

#include <functional>
#include <mutex>
#include <variant>

#include "common/ref.h"
#include "consumer/consumer.h"
#include "producer/producer.h"

namespace cudaipc::gst {

// What keeps a slot for us: the producer's loan, or the consumer's frame.
using SlotHandle = std::variant<Loan, Frame>;

// Bytes of a frame that a source has received, and the frame that holds them.
struct Received {
  const Frame* frame = nullptr;
  Pointer data = nullptr;
};

// `data` is where the memory starts.
void attach_handle(GstMemory* memory, SlotHandle&& handle, Pointer data);
// Nothing unless the memory's handle is a frame.
Received frame_of(GstMemory* memory);

// Null unless the memory is a slot that a sink has lent.
const Loan* loan_of(GstMemory* memory);
// No GPU work can be on a slot's GstCudaMemory before it is mapped for CUDA. Any thread may note
// that.
void note_cuda_map(GstMemory* memory);
bool was_mapped_for_cuda(GstMemory* memory);

// A slot's memory objects that are not in use, kept because they cache textures and staging memory.
// Each outstanding frame has its own, since one slot may be published many times.
class MemoryCache {
 public:
  // What must be the same for a memory object to be used again.
  struct Shape {
    wire::Layout layout;
    int format = 0;
    const void* context = nullptr;
    const void* stream = nullptr;

    bool operator==(const Shape&) const = default;
  };

  MemoryCache() = default;
  MemoryCache(const MemoryCache&) = delete;
  ~MemoryCache();

  // A memory object from the cache, or else from `make`. It comes back when its handle ends.
  Ref<GstMemory> take(const Shape& shape, SlotHandle&& handle, Pointer data,
                      const std::function<GstMemory*()>& make);

 private:
  static gboolean come_back(GstMiniObject* object);

  std::mutex mutex_;  // Guards idle_. No other lock is taken under it.
  std::vector<GstMemory*> idle_;
};

}  // namespace cudaipc::gst
