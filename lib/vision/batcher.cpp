// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/batcher.h"

#include <algorithm>

#include "vision/sampling.h"

namespace cudaipc::vision {
namespace {

constexpr const char* batch_ptx =
#include "vision/batch.ptx.inc"
    ;

template <bool is_filtered>
void write_on_host(const BatchJob& job, size_t count) {
  for (unsigned index = 0; index < count; ++index) {
    for (int top = 0; top < job.target.height; top += rows_per_thread) {
      for (int x = 0; x < job.target.width; ++x)
        write_column<is_filtered>(job.target, job.sources[index], index, x, top);
    }
  }
}

}  // namespace

size_t bytes_of_entry(const Target& target) {
  const size_t bytes = target.number == Number::uint8     ? 1
                       : target.number == Number::float32 ? 4
                                                          : 2;
  return 3 * bytes * target.width * target.height;
}

Batcher::Batcher(const Device& device) {
  if (device.location().backend == Backend::cuda)
    module_ = cuda::load_module(device, batch_ptx, std::array{"batch_bilinear", "batch_filtered"});
}

void Batcher::write(const Target& target, std::span<const Source> sources, GpuStream stream) const {
  // Only the filter gives each row the chroma of its own field.
  const auto needs_filter = [&](const Source& source) {
    return target.is_antialiased || source.x.is_interlaced || source.y.is_interlaced;
  };
  BatchJob job{target};
  while (!sources.empty()) {
    const bool is_filtered = needs_filter(sources.front());
    unsigned count = 0;
    for (; count < std::min<size_t>(sources.size(), sources_per_job) &&
           needs_filter(sources[count]) == is_filtered;
         ++count)
      job.sources[count] = sources[count];
    if (module_)
      module_->launch(is_filtered ? 1 : 0, stream,
                      {cuda::blocks_for(target.width, block_width),
                       cuda::blocks_for(target.height, rows_per_thread), count},
                      {block_width, 1, 1}, &job);
    else
      is_filtered ? write_on_host<true>(job, count) : write_on_host<false>(job, count);
    sources = sources.subspan(count);
    job.target.data = static_cast<Pointer>(job.target.data) + count * bytes_of_entry(target);
  }
}

}  // namespace cudaipc::vision
