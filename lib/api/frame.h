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
#include "stream/kind.h"
#include "stream/lineage.h"
#include "vision/picture.h"

namespace cudaipc::api {

// What a frame says of itself. Python keeps this after the frame's release.
struct FrameFacts {
  SharedKind kind;
  wire::Frame description;
  vision::Box visible;  // Of the layout. Empty stands for all of it, until the frame is described.
  cudaipc_frame_info info{};  // It points into the rest.
  std::vector<cudaipc_region> regions;
  std::vector<cudaipc_tensor> tensors;
};

inline cudaipc_backend backend_of(const AppDevice& device) {
  return device.backend() == Backend::cuda ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST;
}

inline int64_t time_of(uint64_t nanoseconds) {
  return nanoseconds > INT64_MAX ? CUDAIPC_NO_TIME : static_cast<int64_t>(nanoseconds);
}

inline intptr_t value_of(cudaipc_stream stream) {
  return reinterpret_cast<intptr_t>(stream);
}

}  // namespace cudaipc::api

struct cudaipc_frame {
  cudaipc_frame(cudaipc::api::AppDevice on_device, cudaipc::SharedKind of_kind)
      : where(std::move(on_device)) {
    facts->kind = std::move(of_kind);
  }

  // A frame that is one tensor. Any `bytes` are the caller's to keep, and otherwise it has its own.
  static std::unique_ptr<cudaipc_frame> of_tensor(const cudaipc::api::AppDevice& device,
                                                  cudaipc::wire::Tensor tensor,
                                                  cudaipc::Pointer bytes = nullptr);

  // Says where the next of the description's tensors is.
  void place_tensor(cudaipc::Pointer bytes, const cudaipc::api::AppDevice& device);
  // Fills `info` from the kind, the description and the tensors that were placed.
  void describe(cudaipc::Pointer pixels, uint64_t connection = 0, bool follows_gap = false);

  // The GPU, if the pixels or a tensor are on one, and otherwise the host.
  const cudaipc::api::AppDevice& worker() const { return tensors_gpu_ ? *tensors_gpu_ : where; }
  void add_work(cudaipc_stream on);
  // All that was added, as this thread can fence it.
  cudaipc::Work work();

  const cudaipc::api::ForkGuard fork_guard;
  const cudaipc::api::AppDevice where;
  const std::shared_ptr<cudaipc::api::FrameFacts> facts =
      std::make_shared<cudaipc::api::FrameFacts>();
  const cudaipc::SharedKind& kind = facts->kind;
  cudaipc::Lineage lineage;          // Of a received frame or its copy.
  bool stands_for_received = false;  // It is the copy that io_mode asks for.
  cudaipc::wire::Frame& description = facts->description;
  cudaipc::Pointer data = nullptr;
  cudaipc_frame_info& info = facts->info;
  std::atomic<unsigned> references{1};

  // One of these owns the pixels.
  cudaipc::Frame received;
  std::shared_ptr<cudaipc::Loan> loan;
  std::vector<std::shared_ptr<uint8_t>> private_bytes;  // Of the tensors too.

  std::shared_ptr<std::atomic<uint64_t>> copies_made;  // Its consumer's count.
  std::atomic<bool> was_copied_in{false};
  std::atomic<bool> is_published{false};

  std::once_flag reads_metas;
  std::shared_ptr<const cudaipc_metas> metas;

 private:
  std::optional<cudaipc::api::AppDevice> tensors_gpu_;

  std::mutex mutex_;  // Guards all that follows. No other lock is taken under it.
  cudaipc::Work work_;
  std::vector<std::thread::id> per_thread_streams_;
};

namespace cudaipc::api {

// See cudaipc_frame_copy() and cudaipc_frame_copy_dense().
std::unique_ptr<cudaipc_frame> copy_of(cudaipc_frame& frame, cudaipc_backend backend,
                                       bool is_dense);
// The same in two steps. The first leaves the bytes unwritten, and gives the copies of the tensors.
std::unique_ptr<cudaipc_frame> blank_copy_of(cudaipc_frame& frame, cudaipc_backend backend,
                                             bool is_dense, std::vector<Copy>& of_tensors);
void copy_from(cudaipc_frame& frame, std::span<const Copy> copies);

}  // namespace cudaipc::api
