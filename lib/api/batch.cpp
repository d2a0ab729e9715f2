// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/batch.h"

#include <cmath>
#include <map>

#include "stream/results.h"
#include "vision/batcher.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

// What one context keeps for its frames. It is never destroyed, like the caches of the array
// libraries.
class Workshop {
 public:
  static Workshop& of(const AppDevice& where) {
    static std::mutex mutex;  // Guards `all`.
    static auto& all = *new std::map<const void*, Workshop>;
    const void* context =
        where.backend() == Backend::cuda ? cuda::context_handle_of(*where.device) : nullptr;
    const std::lock_guard lock(mutex);
    return all.try_emplace(context, where).first->second;
  }

  explicit Workshop(const AppDevice& where)
      : device{where.device, where.ordinal,
               where.copies ? std::make_shared<PrivateMemory>(where.device) : nullptr} {}

  const vision::Batcher& batcher() { return made(batcher_, *device.device); }
  vision::Overlay& overlay() { return made(overlay_, device.device); }

  const AppDevice device;

 private:
  template <class Tool, class From>
  Tool& made(std::optional<Tool>& tool, const From& from) {
    const std::lock_guard lock(mutex_);
    return tool ? *tool : tool.emplace(from);
  }

  std::mutex mutex_;  // Guards the making of these.
  std::optional<vision::Batcher> batcher_;
  std::optional<vision::Overlay> overlay_;
};

vision::Picture picture_in(const cudaipc_frame& frame, const char* use) {
  return vision::Picture::of(*frame.kind, frame.description, frame.data, frame.facts->visible, use);
}

vision::Target target_for(const cudaipc_batch_options& options) {
  if (std::min(options.width, options.height) < 1 ||
      std::max(options.width, options.height) > max_batch_side)
    throw Error(Errc::invalid, "the size is ", options.width, 'x', options.height,
                "; give sides from 1 to ", max_batch_side);
  if (static_cast<uint32_t>(options.dtype) > CUDAIPC_UINT8 ||
      static_cast<uint32_t>(options.fit) > CUDAIPC_FIT_CROP)
    throw Error(Errc::invalid, "'dtype' is no cudaipc_number, or 'fit' is no cudaipc_fit");
  if (!(options.fill >= 0 && options.fill <= 1))
    throw Error(Errc::invalid, "fill is ", options.fill,
                "; give a brightness from 0 to 1, such as 114 / 255");
  vision::Target target{
      nullptr,      options.width, options.height,    static_cast<vision::Number>(options.dtype),
      options.nhwc, options.bgr,   options.antialias, options.fill};
  for (size_t i = 0; i < 3; ++i) {
    target.mean[i] = options.mean[i];
    target.inverse_std[i] = 1 / options.std[i];
    if (!(std::abs(options.std[i]) >= 1e-30F) || !std::isfinite(options.mean[i]))
      throw Error(Errc::invalid, "mean is ", options.mean[i], " and std is ", options.std[i],
                  ", and the values are divided by that");
    if (options.dtype == CUDAIPC_UINT8 && (options.mean[i] != 0 || options.std[i] != 1))
      throw Error(Errc::invalid, "uint8 has values from 0 to 255, and takes no mean or std");
  }
  return target;
}

std::string describe_place(const cudaipc_frame& frame) {
  return cat("the frame", frame.kind->address.empty() ? "" : " from " + quote(frame.kind->address),
             frame.info.device < 0 ? " is in host memory" : cat(" is on GPU ", frame.info.device));
}

}  // namespace

Batch::Batch(const cudaipc_batch_options& options)
    : target_(target_for(options)), fit_(options.fit) {}

[[gnu::hot]] void Batch::add(const cudaipc_frame& frame, const std::optional<vision::Box>& part) {
  if (sources_.size() == max_batch_entries)
    throw Error(Errc::invalid, "a batch exceeds the limit of ", max_batch_entries,
                " frames or regions");
  if (sources_.empty()) {
    sources_.reserve(vision::sources_per_job);
    placements_.reserve(vision::sources_per_job);
  }
  const vision::Picture picture = picture_in(frame, "a batch");
  const vision::Box whole{0, 0, picture.visible.width, picture.visible.height * picture.fields()};
  sources_.push_back(
      source_for(picture, placements_.emplace_back(part.value_or(whole), picture, target_, fit_)));
}

std::unique_ptr<cudaipc_frame> Batch::make_output(const AppDevice& where) const {
  using Type = wire::DataType;
  constexpr std::array<Type, 4> types{{{Type::floating, 16},
                                       {Type::bfloat, 16},
                                       {Type::floating, 32},
                                       {Type::unsigned_integer, 8}}};
  wire::Tensor tensor{.type = types.at(static_cast<size_t>(target_.number)),
                      .shape = {std::ssize(sources_), target_.height, target_.width}};
  tensor.shape.insert(target_.is_packed ? tensor.shape.end() : tensor.shape.begin() + 1, 3);
  return cudaipc_frame::of_tensor(Workshop::of(where).device, std::move(tensor));
}

void Batch::write(const AppDevice& where, void* out, GpuStream stream) const {
  vision::Target target = target_;
  target.data = out;
  Workshop::of(where).batcher().write(target, sources_, stream);
}

size_t Batch::bytes() const {
  return sources_.size() * vision::bytes_of_entry(target_);
}

void api::check_same_device(const cudaipc_frame& first, const cudaipc_frame& other) {
  if (other.info.device != first.info.device) {
    throw Error(Errc::invalid,
                "the frames of a batch must all be on one GPU, or all in host memory, but ",
                describe_place(first), ", and ", describe_place(other));
  }
}

std::unique_ptr<cudaipc_frame> api::drawn_copy_of(cudaipc_frame& frame,
                                                  std::span<const wire::Region> regions,
                                                  std::span<const std::string> hidden_labels,
                                                  GpuStream stream,
                                                  const vision::Overlay::Warn& warn) {
  const vision::Picture picture = picture_in(frame, "the overlay");
  const bool lacks_results =
      !hidden_labels.empty() &&
      any_is_missing(result_ages(wire::read_plain_metas(frame.description.metas)));
  std::vector<Copy> of_tensors;
  std::unique_ptr<cudaipc_frame> made =
      blank_copy_of(frame, CUDAIPC_BACKEND_AUTO, false, of_tensors);
  made->stands_for_received = frame.received || frame.stands_for_received;
  if (!of_tensors.empty())
    copy_from(frame, of_tensors);
  else if (frame.copies_made)
    ++*frame.copies_made;
  Workshop::of(frame.where)
      .overlay()
      .draw(picture, picture_in(*made, "the overlay").planes,
            {regions, hidden_labels, lacks_results}, stream, warn);
  return made;
}

cudaipc_result cudaipc_batch(const cudaipc_batch_entry* entries, size_t count,
                             const cudaipc_batch_options* options, void* out, size_t size,
                             cudaipc_stream stream, cudaipc_placement* placements) {
  return guarded([&] {
    Batch batch(read_struct(options, CUDAIPC_BATCH_OPTIONS_INIT, "options"));
    const std::span all = required_list(entries, count, "entries");
    for (const auto& [frame, crop] : all) {
      check_same_device(usable(all.front().frame, "an entry's frame"),
                        usable(frame, "an entry's frame"));
      batch.add(*frame,
                crop ? std::optional(vision::Box{crop->x, crop->y, crop->width, crop->height})
                     : std::nullopt);
    }
    if (all.empty())
      return CUDAIPC_OK;
    const AppDevice& where = all.front().frame->where;
    if (!out || size < batch.bytes() || reinterpret_cast<uintptr_t>(out) % sizeof(float) != 0)
      throw Error(Errc::invalid, "'out' has ", out ? size : 0, " bytes; give ", batch.bytes(),
                  ", aligned to 4");
    if (where.backend() == Backend::cuda && value_of(stream) < 0)
      throw Error(Errc::invalid, "a batch needs one stream to run on");
    for (const cudaipc_batch_entry& entry : all)
      entry.frame->add_work(stream);
    batch.write(where, out, stream);
    if (placements)
      std::ranges::copy(batch.placements(), placements);
    return CUDAIPC_OK;
  });
}

bool cudaipc_box_to_frame(const cudaipc_placement* placement, float box[4]) {
  if (!placement || !box)
    return false;
  std::array<double, 4> corners{box[0], box[1], box[2], box[3]};
  const bool is_inside = vision::move_box_to_frame(*placement, corners);
  std::ranges::copy(corners, box);
  return is_inside;
}

bool cudaipc_point_to_frame(const cudaipc_placement* placement, float point[2]) {
  if (!point)
    return false;
  std::array box{point[0], point[1], point[0], point[1]};
  const bool is_inside = cudaipc_box_to_frame(placement, box.data());
  std::copy_n(box.begin(), 2, point);
  return is_inside;
}
