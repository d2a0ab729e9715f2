// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/router.h"

#include <algorithm>

namespace cudaipc {

using Memory = RouteWishes::Memory;

Router::Verdict Router::judge(const Location& gpu) {
  std::unique_lock lock(mutex_);
  if (last_ && last_->first == gpu)
    return last_->second;
  lock.unlock();
  Verdict verdict = work_out(gpu);
  lock.lock();
  last_ = {gpu, verdict};
  return verdict;
}

Router::Verdict Router::work_out(const Location& gpu) const {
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

std::optional<cuda::GpuChoice> Router::gpu_for(const Location& location) {
  const Route route = location.backend == Backend::cuda ? judge(location).route : Route::download;
  if (route == Route::download)
    return std::nullopt;
  return cuda::GpuChoice{
      .producers = route == Route::in_place ? std::optional(location) : std::nullopt,
      .ordinal = wishes_.ordinal};
}

}  // namespace cudaipc
