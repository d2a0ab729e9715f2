// SPDX-License-Identifier: LGPL-2.1-or-later
// Decides how a consumer gets frames that are on a GPU, and on which device it then has them.

#pragma once

#include <algorithm>
#include <mutex>

#include "memory/cuda/cuda.h"

namespace cudaipc {

struct RouteWishes {
  // The first three are the choices of `backend`.
  enum class Memory {
    any,
    gpu,       // Any GPU, and never host memory.
    host,      // CUDA is never loaded.
    in_place,  // The producer's GPU, or an error.
  };

  Memory memory = Memory::any;
  int ordinal = -1;  // -1 prefers the producer's GPU.
};

// Thread-safe. It may load CUDA, which takes a while, so call it with no lock held.
class Router {
 public:
  struct Verdict {
    Route route = Route::in_place;
    std::string obstacle;  // To having the frames in place, unless that was not wished for.
  };

  explicit Router(RouteWishes wishes) : wishes_(wishes) {}

  // Where no route would help, it says `in_place`, and the choice of the GPU then fails.
  Verdict judge(const Location& gpu) {
    std::unique_lock lock(mutex_);
    if (last_ && last_->first == gpu)
      return last_->second;
    lock.unlock();
    Verdict verdict = work_out(gpu);
    lock.lock();
    last_ = {gpu, verdict};
    return verdict;
  }

  // The GPU to have a part on that the producer has at `location`, or nothing for host memory.
  std::optional<cuda::GpuChoice> gpu_for(const Location& location) {
    const Route route = location.backend == Backend::cuda ? judge(location).route : Route::download;
    if (route == Route::download)
      return std::nullopt;
    return cuda::GpuChoice{
        .producers = route == Route::in_place ? std::optional(location) : std::nullopt,
        .ordinal = wishes_.ordinal};
  }

 private:
  using Memory = RouteWishes::Memory;

  Verdict work_out(const Location& gpu) const {
    if (wishes_.memory == Memory::host)
      return {Route::download};
    if (wishes_.memory == Memory::in_place)
      return {};

    const std::string where = cat("the producer's frames are on ", name_of(gpu));
    try {
      const std::vector<cuda::Gpu> visible = cuda::gpus();
      const auto theirs = std::ranges::find(visible, gpu, &cuda::Gpu::location);
      const auto ours = std::ranges::find(visible, wishes_.ordinal, &cuda::Gpu::ordinal);
      if (wishes_.ordinal != -1 && ours == visible.end())
        return {};
      if (theirs == visible.end())
        return {Route::upload, cat(where, ", which this process does not have")};
      if (wishes_.ordinal == -1 || ours == theirs)
        return {};
      return {cuda::can_read(*ours, *theirs) ? Route::peer : Route::upload,
              cat(where, ", which is GPU ", theirs->ordinal, " here, and this consumer is on GPU ",
                  ours->ordinal)};
    } catch (const cuda::ForkedError&) {
      return {};
    } catch (const Error& error) {
      // A user who has named a GPU, or asked for one, is better served by the error.
      if (wishes_.memory == Memory::gpu || wishes_.ordinal != -1)
        return {};
      return {Route::download, cat(where, ", which this process cannot use (", error.what(), ')')};
    }
  }

  const RouteWishes wishes_;
  std::mutex mutex_;  // Guards what follows. No other lock is taken under it.
  std::optional<std::pair<Location, Verdict>> last_;
};

}  // namespace cudaipc
