// SPDX-License-Identifier: LGPL-2.1-or-later
// Decides how a consumer gets frames that are on a GPU, and on which device it then has them.

#pragma once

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
  Verdict judge(const Location& gpu);

  // The GPU to have a part on that the producer has at `location`, or nothing for host memory.
  std::optional<cuda::GpuChoice> gpu_for(const Location& location);

 private:
  Verdict work_out(const Location& gpu) const;

  const RouteWishes wishes_;
  std::mutex mutex_;  // Guards what follows. No other lock is taken under it.
  std::optional<std::pair<Location, Verdict>> last_;
};

}  // namespace cudaipc
