// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/publisher.h"

#include <list>

#include "wire/meta_records.h"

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

void add_metas(const cudaipc_metadata& given, wire::Frame& frame) {
  frame.bare_regions += static_cast<uint32_t>(given.region_count);
  for (const cudaipc_region& r : required_list(given.regions, given.region_count, "regions")) {
    frame.regions.push_back(
        {r.x, r.y, r.width, r.height, r.confidence, r.track, r.label ? r.label : ""});
  }
  if (given.field_count == 0)
    return;
  std::vector<wire::Field> fields;
  for (const cudaipc_field& field : required_list(given.fields, given.field_count, "fields")) {
    fields.push_back({&required(field.name, "a field's name"),
                      &required(field.type, "a field's type"),
                      &required(field.value, "a field's value")});
    fields.back().check();
  }
  wire::add_app_meta(std::move(fields), frame.metas);
}

// The slots of a frame and of its tensors, and the work on those that are the producer's own.
class Gathering {
 public:
  Gathering(cudaipc_frame& frame, wire::Frame& description, cudaipc_stream stream, Producer& link)
      : description_(description), stream_(stream), link_(link) {
    if (frame.received) {
      pixels_ =
          received_part(frame, frame.data, description.size, description.layout.plane_count > 0);
      for (const cudaipc_tensor& t : std::span(frame.info.tensors, frame.info.tensor_count))
        tensors_.push_back(received_part(frame, static_cast<Pointer>(t.data), t.size, false));
      received_tensors_ = tensors_.size();
      origin_ = frame.received.as_origin(Frame::Stage::application);
    } else if (frame.loan) {
      pixels_ = frame.loan.get();
      add_work_of(frame);
    }
  }

  // In place of one of the same name that the frame has come with.
  void attach(const cudaipc_attachment& given) {
    cudaipc_frame& lent = required(given.tensor, "an attachment's tensor");
    lent.fork_guard.check();
    if (!lent.loan || !link_.has_lent(*lent.loan) || lent.info.tensor_count != 1)
      throw Error(Errc::invalid, "only a tensor borrowed from this producer can be attached");
    if (lent.is_published) {
      throw Error(Errc::invalid, "this tensor has been published, and consumers may be reading ",
                  "it; borrow a new one for each frame");
    }
    wire::Tensor tensor = lent.description.tensors.front();
    tensor.name = &required(given.name, "an attachment's name");
    std::vector<wire::Tensor>& all = description_.tensors;
    const auto same = std::ranges::find(all, tensor.name, &wire::Tensor::name) - all.begin();
    if (std::cmp_less(same, received_tensors_)) {
      --received_tensors_;
      all.erase(all.begin() + same);
      tensors_.erase(tensors_.begin() + same);
    }
    all.push_back(std::move(tensor));
    tensors_.push_back(lent.loan.get());
    add_work_of(lent);
  }

  Parts parts() const {
    const auto is_foreign = [](const SlotRef* part) { return part->view().foreign != nullptr; };
    const bool is_forwarded = is_foreign(pixels_) || std::ranges::any_of(tensors_, is_foreign);
    return {*pixels_, tensors_, is_forwarded ? &origin_ : nullptr};
  }

  bool has_copied() const { return !copies_.empty(); }
  const Work& work() const { return work_; }

 private:
  // What the consumer has copied to its own GPU is in no slot, and needs one.
  const SlotRef* received_part(const cudaipc_frame& frame, Pointer data, uint64_t size,
                               bool is_picture) {
    if (const ForeignRef part = frame.received.part_at(data, size); part || !data)
      return &foreign_.emplace_back(part);
    Device& gpu = *frame.worker().device;
    Arena& arena = link_.side_arena(gpu);
    const auto never_wait = [] { return true; };
    const Loan& loan = copies_.emplace_back(
        is_picture ? arena.acquire(slot_size_for(size), Arena::Spare::keep, never_wait)
                   : arena.acquire_bytes(size, Arena::Spare::keep, never_wait));
    if (!loan)
      throw Error(Errc::no_memory, "out of GPU memory for a copy of the forwarded frame");
    gpu.copy(std::array{Copy::bytes(loan.data(), Backend::cuda, data, Backend::cuda, size)});
    return &loan;
  }

  void add_work_of(cudaipc_frame& lent) {
    lent.add_work(stream_);
    const Work work = lent.work();
    work_.whole_context |= work.whole_context;
    work_.is_applications |= work.is_applications;
    for (GpuStream stream : work.streams) {
      if (std::ranges::count(work_.streams, stream) == 0)
        work_.streams.push_back(stream);
    }
  }

  wire::Frame& description_;
  cudaipc_stream stream_;
  Producer& link_;
  const ForeignRef nothing_{};
  const SlotRef* pixels_ = &nothing_;
  std::vector<const SlotRef*> tensors_;
  size_t received_tensors_ = 0;  // They come first.
  std::list<ForeignRef> foreign_;
  std::list<Loan> copies_;
  ForeignFrame origin_;
  Work work_;
};

}  // namespace

[[gnu::hot]] cudaipc_result Publisher::publish(cudaipc_frame& frame,
                                               const cudaipc_metadata* metadata,
                                               cudaipc_stream stream, Time deadline) {
  const auto given = read_struct(metadata, CUDAIPC_METADATA_INIT, "metadata");
  const bool is_forwarded = static_cast<bool>(frame.received);
  const cudaipc_frame* model = is_forwarded ? &frame : given.like;
  if (given.like && (is_forwarded || given.like->info.connection == 0)) {
    throw Error(Errc::invalid, "'like' must be a received frame or its copy, ",
                "and a forwarded frame takes none");
  }
  const SharedKind& kind = frame.kind;
  wire::Frame description = frame.description;
  set_times(description, *kind, model, given);
  add_metas(given, description);
  Gathering gathering(frame, description, stream, link_);
  const auto attachments = required_list(given.tensors, given.tensor_count, "tensors");
  for (const cudaipc_attachment& attachment : attachments)
    gathering.attach(attachment);
  // Before the stream changes, so that a frame which is refused has no effect.
  wire::check_names(description.tensors);

  if (model && model->received)
    link_.note_upstream(model->received.upstream());
  announce(kind, model && !is_forwarded ? model->kind : nullptr);
  if ((model && !pass_on(model->events, kind->has_media_type_of(*model->kind), deadline)) ||
      link_.publish_parts(description, gathering.parts(), gathering.work(), deadline) !=
          Producer::Outcome::done)
    return CUDAIPC_TIMEOUT;

  if (!model)
    first_clock_time_ = first_clock_time_.value_or(description.clock_time);
  bool was_copied = frame.was_copied_in;
  for (const cudaipc_attachment& attachment : attachments) {
    attachment.tensor->is_published = true;
    was_copied |= !is_forwarded && !frame.loan && attachment.tensor->was_copied_in;
  }
  if (was_copied)
    link_.count_copy("the program wrote it from memory of its own");
  else if (gathering.has_copied())
    link_.count_copy("it was received from another GPU");
  return CUDAIPC_OK;
}

[[gnu::hot]] void Publisher::set_times(wire::Frame& description, const FrameKind& kind,
                                       const cudaipc_frame* model, const cudaipc_metadata& given) {
  using namespace wire::buffer_flag;
  if (model) {
    const wire::Frame& theirs = model->description;
    description.pts = theirs.pts;
    description.dts = theirs.dts;
    description.duration = theirs.duration;
    description.clock_time = theirs.clock_time;
    // The rest says how frames of one media type follow each other.
    const bool is_alike = kind.has_media_type_of(*model->kind);
    description.offset = is_alike ? theirs.offset : wire::none;
    description.offset_end = is_alike ? theirs.offset_end : wire::none;
    description.dependent = is_alike && theirs.dependent;
    description.buffer_flags = (theirs.buffer_flags & (is_alike ? ~0U : discont)) |
                               (model->info.follows_gap ? discont : 0);
  } else {
    description.clock_time = monotonic_ns();
    description.pts = static_cast<uint64_t>(description.clock_time -
                                            first_clock_time_.value_or(description.clock_time));
    description.duration = frame_period(kind.stream);
  }
  description.pts = time_or(given.pts, description.pts, "pts");
  description.duration = time_or(given.duration, description.duration, "duration");
  description.dependent |= given.dependent;
  description.buffer_flags |= given.dependent ? delta_unit : 0;
}

[[gnu::hot]] void Publisher::announce(const SharedKind& kind, const SharedKind& model) {
  if (kind == kind_ && model == model_)
    return;
  link_.set_stream(model ? kind->stream_like(*model) : kind->stream);
  kind_ = kind;
  model_ = model;
}

// Sends those that the consumers do not have yet. False if it timed out.
bool Publisher::pass_on(const SharedEvents& events, bool with_headers, Time deadline) {
  const StickyEvents none;
  const StickyEvents& wanted = events ? *events : none;
  const auto is_wanted = [&](const auto& event) {
    return with_headers || event->key != headers_key;
  };
  std::erase_if(events_sent_, [&](const auto& sent) {
    if (is_wanted(sent) && std::ranges::count(wanted, sent) > 0)
      return false;
    if (!is_wanted(sent) || std::ranges::count(wanted, sent->key, &wire::Event::key) == 0)
      link_.forget_events(sent->key);
    return true;
  });
  for (const auto& event : wanted) {
    if (!is_wanted(event) || std::ranges::count(events_sent_, event) > 0)
      continue;
    if (link_.send_event(*event, deadline) != Producer::Outcome::done)
      return false;
    events_sent_.push_back(event);
  }
  return true;
}

}  // namespace cudaipc::api
