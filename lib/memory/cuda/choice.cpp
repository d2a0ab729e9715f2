// SPDX-License-Identifier: LGPL-2.1-or-later
// Choosing a GPU, and saying what to do when it is not there.

#include "memory/cuda/cuda.h"

namespace cudaipc::cuda {
namespace {

std::string list(const std::vector<Gpu>& visible) {
  std::string text;
  for (const Gpu& gpu : visible)
    text += cat(text.empty() ? "" : ", ", gpu.ordinal, " (", name_of(gpu.location), ')');
  return text;
}

Gpu gpu_at(int ordinal) {
  const std::vector<Gpu> visible = gpus();
  if (ordinal < 0 || static_cast<size_t>(ordinal) >= visible.size())
    throw Error(Errc::no_gpu, "there is no GPU ", ordinal, "; choose one of ", list(visible));
  return visible[static_cast<size_t>(ordinal)];
}

Gpu producers_gpu(const Location& location) {
  std::string obstacle;
  try {
    const std::vector<Gpu> visible = gpus();
    for (const Gpu& gpu : visible) {
      if (gpu.location == location)
        return gpu;
    }
    obstacle = cat("it sees only ", list(visible));
  } catch (const ForkedError&) {
    throw;
  } catch (const Error& error) {
    obstacle = error.what();
  }
  throw Error(Errc::no_gpu, "the producer's frames are on ", name_of(location),
              ", which this process cannot use (", obstacle,
              "); give it that GPU through CUDA_VISIBLE_DEVICES or the container's "
              "NVIDIA_VISIBLE_DEVICES, or set backend=host on the sink");
}

}  // namespace

Gpu choose_gpu(const GpuChoice& choice) {
  if (!choice.producers && choice.ordinal != -1)
    return gpu_at(choice.ordinal);
  if (!choice.producers)
    return choice.in_use ? producers_gpu(*choice.in_use) : gpu_at(0);

  Gpu gpu = producers_gpu(*choice.producers);
  if (choice.ordinal != -1 && choice.ordinal != gpu.ordinal) {
    const bool exists = std::cmp_less(choice.ordinal, gpus().size());
    throw Error(Errc::no_gpu, "cuda-device-id=", choice.ordinal, " is ",
                exists ? name_of(gpu_at(choice.ordinal).location) : "no GPU",
                ", but the producer's frames are on ", name_of(gpu.location), ", which is GPU ",
                gpu.ordinal, " here; use that, or -1");
  }
  return gpu;
}

}  // namespace cudaipc::cuda
