// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/output.h"

#include "slots/plane_copies.h"
#include "stream/app_meta.h"
#include "stream/regions.h"

namespace cudaipc::api {
namespace {

uint64_t time_or(int64_t given, uint64_t otherwise, const char* name) {
  if (given < 0 && given != CUDAIPC_NO_TIME)
    throw Error(Errc::invalid, "a negative ", name);
  return given < 0 ? otherwise : static_cast<uint64_t>(given);
}

uint64_t frame_period(const wire::Stream& stream) {
  if (stream.rate_numerator == 0)
    return wire::none;
  return uint64_t{1'000'000'000} * stream.rate_denominator / stream.rate_numerator;
}

void add_regions(const Metadata& given, const cudaipc_frame* model,
                 std::vector<wire::Region>& regions) {
  for (const wire::Region& region : given.regions) {
    if (region.width < 0 || region.height < 0)
      throw Error(Errc::invalid, "a region's size is ", region.width, 'x', region.height,
                  "; give its left, top, width and height");
    if (region.id < 0 || region.parent < 0)
      throw Error(Errc::invalid, "a region's id or parent is ", std::min(region.id, region.parent),
                  "; give a positive number");
  }
  if (given.replace_regions)
    regions.clear();
  const bool has_only_these = regions.empty();
  regions.insert(regions.end(), given.regions.begin(), given.regions.end());
  if (model && has_only_these)
    recognise(regions, model->description.regions);
  identify(regions);
}

// The slots of a frame and of its tensors, and the work on those that are the producer's own.
class Gathering {
 public:
  Gathering(cudaipc_frame& frame, wire::Frame& description, cudaipc_stream stream, Producer& link)
      : description_(description), stream_(stream), link_(link) {
    if (frame.received || frame.stands_for_received) {
      parts_.pixels = received_part(frame, frame.where.backend(), frame.data, description.size,
                                    description.layout.plane_count > 0);
      for (const cudaipc_tensor& t : std::span(frame.info.tensors, frame.info.tensor_count)) {
        parts_.tensors.push_back(received_part(frame, t.device >= 0 ? Backend::cuda : Backend::host,
                                               static_cast<Pointer>(t.data), t.size, false));
      }
      received_tensors_ = parts_.tensors.size();
    } else if (frame.loan) {
      parts_.pixels = frame.loan.get();
      add_work_of(frame);
    }
  }

  // In place of one of the same name that the frame has come with.
  void attach(const std::string& name, cudaipc_frame& lent) {
    if (!lent.loan || !link_.has_lent(*lent.loan) || lent.info.tensor_count != 1)
      throw Error(Errc::invalid, "only a tensor borrowed from this producer can be attached");
    if (lent.is_published) {
      throw Error(Errc::invalid, "this tensor has been published, and consumers may be reading ",
                  "it; borrow a new one for each frame");
    }
    wire::Tensor tensor = lent.description.tensors.front();
    tensor.name = name;
    // GStreamer's YOLO decoders take no tensor without this label.
    tensor.is_column_major = name.starts_with("yolo");
    std::vector<wire::Tensor>& all = description_.tensors;
    const auto same = std::ranges::find(all, tensor.name, &wire::Tensor::name) - all.begin();
    if (std::cmp_less(same, received_tensors_)) {
      --received_tensors_;
      tensor.is_column_major = all[same].is_column_major;
      all.erase(all.begin() + same);
      parts_.tensors.erase(parts_.tensors.begin() + same);
    }
    all.push_back(std::move(tensor));
    parts_.tensors.push_back(lent.loan.get());
    add_work_of(lent);
  }

  FrameParts& parts() { return parts_; }
  const Work& work() const { return work_; }

 private:
  // What the consumer has copied is in no slot, and needs one.
  const SlotRef* received_part(cudaipc_frame& frame, Backend memory, Pointer data, uint64_t size,
                               bool is_picture) {
    const ForeignRef part = frame.received ? frame.received.part_at(data, size) : ForeignRef();
    if (part || !data)
      return parts_.keep(part, frame.received);
    Device& device = *(memory == Backend::cuda ? frame.worker() : app_device_on_host()).device;
    Loan loan = link_.lend_for_copy(device, size, is_picture, [] { return true; });
    if (!loan)
      throw Error(Errc::no_memory, "out of memory for a copy of the forwarded frame");
    // The program may have written to a copy.
    if (!frame.received) {
      frame.add_work(stream_);
      device.finish(frame.work());
    }
    // The padding of a drawn picture has whatever was in that memory before.
    const wire::Layout& layout = description_.layout;
    device.copy(is_picture ? plane_copies(loan.data(), memory, layout, data, memory, layout)
                           : std::vector{Copy::bytes(loan.data(), memory, data, memory, size)});
    return parts_.keep(std::move(loan));
  }

  void add_work_of(cudaipc_frame& lent) {
    lent.add_work(stream_);
    const Work work = lent.work();
    work_.whole_context |= work.whole_context;
    for (GpuStream stream : work.streams) {
      if (std::ranges::count(work_.streams, stream) == 0)
        work_.streams.push_back(stream);
    }
  }

  wire::Frame& description_;
  cudaipc_stream stream_;
  Producer& link_;
  FrameParts parts_;
  size_t received_tensors_ = 0;  // They come first.
  Work work_;
};

}  // namespace

[[gnu::hot]] cudaipc_result Output::publish(cudaipc_frame& frame, const Metadata& given,
                                            cudaipc_stream stream, Time deadline) {
  link_.expect_frame();
  const bool is_forwarded = frame.received || frame.stands_for_received;
  const cudaipc_frame* model = is_forwarded ? &frame : given.like;
  if (given.like && (is_forwarded || given.like->info.connection == 0)) {
    throw Error(Errc::invalid, "'like' must be a received frame or its copy, ",
                "and a forwarded frame takes none");
  }
  const SharedKind& kind = frame.kind;
  wire::Frame description = frame.description;
  set_times(description, *kind, model, given);
  add_regions(given, model, description.regions);
  if (!given.fields.empty())
    add_app_meta(given.fields, description.metas);
  Gathering gathering(frame, description, stream, link_);
  for (const auto& [name, tensor] : given.tensors)
    gathering.attach(name, usable(tensor, "an attachment's tensor"));
  // Before the stream changes, so that a frame which is refused has no effect.
  wire::check_names(description.tensors);

  const Lineage& lineage = model ? model->lineage : frame.lineage;
  publisher_.follow(lineage);
  announce(kind, model && !is_forwarded ? model->kind : nullptr);
  if (const std::optional<cudaipc_result> result = await_consumers(deadline))
    return *result;
  using Outcome = Producer::Outcome;
  if ((model && relay_->before_frame(lineage, kind->has_media_type_of(*model->kind), deadline) !=
                    Outcome::done) ||
      publisher_.publish(description, gathering.parts(), gathering.work(), lineage,
                         {kind->stream.size()}, deadline) != Outcome::done)
    return CUDAIPC_TIMEOUT;

  if (!is_forwarded)
    frame.is_published = true;
  if (model)
    relay_->after_frame(lineage);
  else
    first_clock_time_ = first_clock_time_.value_or(description.clock_time);
  if (!model && description.duration != wire::none)
    next_pts_ = description.pts + description.duration;
  bool was_copied = frame.was_copied_in;
  for (const auto& [name, tensor] : given.tensors) {
    tensor->is_published = true;
    was_copied |= !is_forwarded && !frame.loan && tensor->was_copied_in;
  }
  if (was_copied)
    link_.count_copy("the program wrote it from memory of its own");
  else if (gathering.parts().has_loans())
    link_.count_copy("it was received as a copy");
  return CUDAIPC_OK;
}

[[gnu::hot]] std::optional<cudaipc_result> Output::await_consumers(Time deadline) {
  while (const size_t count = link_.awaited_consumers()) {
    if (link_.is_live()) {
      link_.drop("the stream is live, and min-clients is not reached yet");
      return CUDAIPC_OK;
    }
    if (!std::exchange(has_told_of_wait_, true))
      link_.warn(Producer::describe_wait(count));
    if (link_.wait_for_consumers(count, deadline) != Producer::Outcome::done)
      return CUDAIPC_TIMEOUT;
  }
  return std::nullopt;
}

[[gnu::hot]] void Output::set_times(wire::Frame& description, const FrameKind& kind,
                                    const cudaipc_frame* model, const Metadata& given) {
  using namespace wire::buffer_flag;
  const bool has_clock_time = given.clock_time != CUDAIPC_NO_TIME;
  if (has_clock_time && !wire::is_sane(given.clock_time))
    throw Error(Errc::invalid, "clock_time is ", given.clock_time,
                "; give nanoseconds of CLOCK_MONOTONIC");
  if (model) {
    const wire::Frame& theirs = model->description;
    description.pts = theirs.pts;
    description.dts = theirs.dts;
    description.duration = theirs.duration;
    description.clock_time = has_clock_time ? given.clock_time : theirs.clock_time;
    // The rest says how frames of one media type follow each other.
    const bool is_alike = kind.has_media_type_of(*model->kind);
    description.offset = is_alike ? theirs.offset : wire::none;
    description.offset_end = is_alike ? theirs.offset_end : wire::none;
    description.dependent = is_alike && theirs.dependent;
    description.buffer_flags = theirs.buffer_flags & (is_alike ? ~0U : discont);
  } else {
    description.clock_time = has_clock_time ? given.clock_time : monotonic_ns();
    description.pts = static_cast<uint64_t>(std::max<int64_t>(
        description.clock_time - first_clock_time_.value_or(description.clock_time), 0));
    description.duration = frame_period(kind.stream);
    // A file is published at any speed.
    if (description.duration != wire::none && !has_clock_time && !is_live_)
      description.pts = next_pts_;
  }
  description.pts = time_or(given.pts, description.pts, "pts");
  description.dts = time_or(given.dts, description.dts, "dts");
  description.duration = time_or(given.duration, description.duration, "duration");
  description.dependent |= given.dependent;
  description.buffer_flags |= given.dependent ? delta_unit : 0;
}

[[gnu::hot]] void Output::announce(const SharedKind& kind, const SharedKind& model) {
  if (kind == kind_ && model == model_)
    return;
  link_.set_stream(model ? kind->stream_like(*model) : kind->stream);
  kind_ = kind;
  model_ = model;
}

}  // namespace cudaipc::api
