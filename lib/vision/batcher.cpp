// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/batcher.h"

#include <algorithm>

namespace cudaipc::vision {
namespace {

constexpr const char* ptx =
#include "vision/kernel.ptx.inc"
    ;

enum Kernel : size_t { with_inline_sources, with_table };
constexpr std::array kernel_names{"batch_inline", "batch_table"};

unsigned blocks_for(int length, int block) {
  return static_cast<unsigned>((length + block - 1) / block);
}

}  // namespace

void write_on_host(const Target& target, std::span<const Source> sources) {
  std::vector<Place> columns(static_cast<size_t>(target.width));
  for (unsigned index = 0; index < sources.size(); ++index) {
    const Source source = sources[index];
    for (int x = 0; x < target.width; ++x)
      columns[x] = place_of(source.x, x);
    for (int y = 0; y < target.height; ++y) {
      const Place row = place_of(source.y, y);
      for (int x = 0; x < target.width; ++x)
        write_pixel(target, source, index, x, y, columns[x], row);
    }
  }
}

GpuBatcher::GpuBatcher(const api::AppDevice& device)
    : device_{device.device, device.ordinal, std::make_shared<api::PrivateMemory>(device.device)},
      module_(cuda::load_module(*device.device, ptx, kernel_names)) {}

void GpuBatcher::write(const Target& target, std::span<const Source> sources,
                       GpuStream stream) const {
  if (sources.empty())
    return;
  const cuda::Module::Extent block{block_width, block_height, 1};
  const cuda::Module::Extent grid{blocks_for(target.width, block_width),
                                  blocks_for(target.height, block_height * rows_per_thread),
                                  static_cast<unsigned>(sources.size())};
  if (sources.size() <= most_inline_sources) {
    InlineJob job{target};
    std::ranges::copy(sources, job.sources);
    return module_->launch(with_inline_sources, stream, grid, block, &job);
  }
  // The driver has read pageable memory by the time a copy is queued.
  const std::shared_ptr<uint8_t> table = device_.copies->take(sources.size_bytes());
  device_.device->copy_on(stream,
                          std::array{Copy::bytes(table.get(), Backend::cuda,
                                                 reinterpret_cast<const uint8_t*>(sources.data()),
                                                 Backend::host, sources.size_bytes())});
  const TableJob job{target, reinterpret_cast<const Source*>(table.get())};
  module_->launch(with_table, stream, grid, block, &job);
  api::after(*device_.device, Work::on(stream), [table] {});
}

}  // namespace cudaipc::vision
