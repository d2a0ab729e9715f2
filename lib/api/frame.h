// SPDX-License-Identifier: LGPL-2.1-or-later
// The C API's frame: a received one, a borrowed one, or a copy.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "api/app_device.h"
#include "api/boundary.h"
#include "consumer/consumer.h"
#include "producer/producer.h"
#include "wire/formats.h"

namespace cudaipc::api {

// CUDAIPC_NO_STREAM and CUDAIPC_WHOLE_CONTEXT, as numbers.
inline constexpr intptr_t no_stream = -1;
inline constexpr intptr_t whole_context = -2;

inline intptr_t value_of(cudaipc_stream stream) {
  return reinterpret_cast<intptr_t>(stream);
}

}  // namespace cudaipc::api

struct cudaipc_frame {
  cudaipc_frame(cudaipc::api::AppDevice on_device,
                std::shared_ptr<const cudaipc::wire::Stream> of_stream,
                const cudaipc::wire::Format& in_format)
      : where(std::move(on_device)), stream(std::move(of_stream)), format(in_format) {}

  // Fills `info` from the stream and the description.
  void describe(cudaipc::Pointer pixels, uint64_t connection = 0, bool follows_gap = false);

  void add_work(cudaipc_stream on);
  // All that was added, as this thread can fence it.
  cudaipc::Work work();

  const cudaipc::api::ForkGuard fork_guard;
  const cudaipc::api::AppDevice where;
  const std::shared_ptr<const cudaipc::wire::Stream> stream;
  const cudaipc::wire::Format format;  // The stream's, which is too slow to look up for each frame.
  cudaipc::wire::Frame description;
  cudaipc::Pointer data = nullptr;
  cudaipc_frame_info info{};
  std::atomic<unsigned> references{1};

  // One of these owns the pixels.
  cudaipc::Frame received;
  std::shared_ptr<cudaipc::Loan> loan;
  std::shared_ptr<uint8_t> private_bytes;

  std::shared_ptr<std::atomic<uint64_t>> copies_made;  // Its consumer's count.
  std::atomic<bool> was_copied_in{false};
  std::atomic<bool> is_published{false};

 private:
  std::vector<cudaipc_region> regions_;

  std::mutex mutex_;  // Guards all that follows. No other lock is taken under it.
  cudaipc::Work work_;
  std::vector<std::thread::id> per_thread_streams_;
};
