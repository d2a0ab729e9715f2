// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/source_stream.h"

#include "common/report.h"
#include "memory/host/host.h"
#include "metas/lineage.h"
#include "source/encoders.h"
#include "source/offer.h"
#include "translate/bytes.h"
#include "translate/headers.h"

namespace cudaipc::gst {
namespace {

ConsumerOptions link_options(const SourceSettings& settings, SourceParts& parts, const Log& log) {
  ConsumerOptions options =
      settings.for_link([&parts](ConsumerNotice notice) { parts.report(std::move(notice)); }, log);
  options.taking = settings.timestamp_mode != TimestampMode::live;
  return options;
}

// Most programs do not answer the latency message, and their sinks would drop every late frame.
// This runs on a thread of GStreamer's, since it takes the locks that a state change holds.
void recalculate_latency(GstElement* source) {
  const auto recalculate = [](GstElement* element, gpointer) {
    const Ref<GstObject> top = top_level_of(element);
    if (GST_IS_PIPELINE(top.get()))
      gst_bin_recalculate_latency(GST_BIN_CAST(top.get()));
  };
  G_GNUC_BEGIN_IGNORE_DEPRECATIONS  // Its successor is only in 1.28.
      gst_element_call_async(source, recalculate, nullptr, nullptr);
  G_GNUC_END_IGNORE_DEPRECATIONS
}

}  // namespace

SourceStream::SourceStream(SourceParts& parts, const SourceSettings& settings, Omissions& omissions,
                           const Log& log)
    : parts_(parts),
      settings_(settings),
      omissions_(omissions),
      importer_(settings.io_mode,
                {settings.fence,
                 [&parts](const std::string& text, Origin origin) {
                   parts.report({ConsumerNotice::Kind::warning, text, origin});
                 }},
                std::bind_front(&SourceStream::device_for, this), parts.copies, log),
      timeline_(Timeline::make(element(), settings.timestamp_mode)),
      events_(pad(), parts.workarounds, *timeline_),
      receiver_(link_options(settings, parts, log), settings.join, Receiver::Events::not_kept) {}

GstClockTime SourceStream::latency() const {
  // A longer wait is as good as for ever, which no sink could allow for.
  constexpr Duration longest = std::chrono::minutes(1);
  const Duration wait = settings_.join.results.empty()
                            ? Duration()
                            : settings_.join.results_wait.value_or(Duration());
  return timeline_->latency() + (wait <= longest ? wait.count() : 0);
}

Ref<GstCaps> SourceStream::offer() {
  const std::lock_guard lock(offer_mutex_);
  return adopt(offer_ ? gst_caps_ref(offer_.get()) : nullptr);
}

void SourceStream::reconfigure() {
  importer_.doubt_downstream();
  // The event has marked the pad already, but only a negotiation after the doubt ends that.
  gst_pad_mark_reconfigure(pad());
}

[[gnu::hot]] GstFlowReturn SourceStream::create(GstBuffer** buffer) {
  GstFlowReturn flow = has_failed_ ? GST_FLOW_FLUSHING : GST_FLOW_OK;
  try {
    while (flow == GST_FLOW_OK && ready_.empty())
      flow = fill_ready();
  } catch (const std::exception& error) {
    has_failed_ = true;
    const Error named = blamed_on("producer", Error::from(error));
    receiver_.fail(named);
    parts_.messages.deliver();
    post_error(element(), named);
    // For GST_FLOW_ERROR the base class would post a second, vaguer error, and send EOS.
    return GST_FLOW_FLUSHING;
  }
  if (flow != GST_FLOW_OK)
    return flow;

  *buffer = ready_.front().release();
  ready_.pop_front();
  parts_.workarounds.keep_times_of(*buffer);
  return GST_FLOW_OK;
}

[[gnu::hot]] GstFlowReturn SourceStream::fill_ready() {
  std::optional<Consumer::Delivery>& kept = unhandled_;
  Consumer::Delivery delivery = kept ? std::move(*kept) : receiver_.receive(never);
  kept.reset();
  if (delivery.kind == Consumer::Delivery::Kind::interrupted)
    return GST_FLOW_FLUSHING;
  const GstFlowReturn flow = handle(delivery);
  if (flow == GST_FLOW_FLUSHING)
    kept = std::move(delivery);
  return flow;
}

// If flushing, leaves the delivery whole.
[[gnu::hot]] GstFlowReturn SourceStream::handle(Consumer::Delivery& delivery) {
  using Kind = Consumer::Delivery::Kind;
  if (std::exchange(connection_, delivery.connection) != delivery.connection) {
    timeline_->restart();
    events_.follow_new_producer();
    headers_.reset();
    where_ = {};
  }
  // A stream start must go out before the caps that follow() sets.
  if (delivery.kind == Kind::event && delivery.event.key == StreamStartEvent::key) {
    if (GST_PAD_IS_FLUSHING(pad()))
      return GST_FLOW_FLUSHING;
    events_.start_stream(wire::unpack<StreamStartEvent>(delivery.event.payload));
    return GST_FLOW_OK;
  }
  events_.ensure_started();
  if (!follow(delivery))
    return GST_FLOW_FLUSHING;
  if (delivery.kind == Kind::frame)
    return handle_frame(std::move(delivery.frame));
  if (delivery.kind == Kind::event)
    return handle_event(delivery);

  events_.catch_up();
  parts_.messages.deliver();
  return GST_FLOW_EOS;
}

// Adjusts to the stream that a delivery comes from. False if flushing.
[[gnu::hot]] bool SourceStream::follow(const Consumer::Delivery& delivery) {
  if (!delivery.stream)
    return true;
  if (delivery.stream == stream_ && where_.device) {
    // The base class last looked before we began to wait, and downstream may have changed since.
    if (!gst_pad_needs_reconfigure(pad()))
      return true;
  } else {
    const Location& location = delivery.stream->location;
    if (!where_.device || stream_->location != location)
      where_ = may_upload(location) ? ElementDevice{host_device()} : device_for(location);
    Ref<GstCaps> offer = caps_offer(*delivery.stream, consumer().gpu_for(location).has_value());
    stream_ = delivery.stream;
    const std::lock_guard lock(offer_mutex_);
    offer_ = std::move(offer);
  }

  if (gst_base_src_negotiate(parts_.base))
    return !GST_PAD_IS_FLUSHING(pad());
  gst_pad_mark_reconfigure(pad());
  if (GST_PAD_IS_FLUSHING(pad()))
    return false;
  throw Error(Errc::format, "downstream cannot take the producer's stream, ",
              quote(offer_ ? take_string(gst_caps_to_string(offer_.get())) : "ANY"),
              "; add a converter such as videoconvert, cudaupload or cudaconvert");
}

ElementDevice SourceStream::device_for(const Location& location) {
  const std::optional<cuda::GpuChoice> choice = consumer().gpu_for(location);
  return choice ? parts_.contexts.choose(*choice, pad()) : ElementDevice{host_device()};
}

// Then the caps decide, so that a downstream which reads system memory needs no CUDA context.
bool SourceStream::may_upload(const Location& location) {
  return location.backend == Backend::cuda && consumer().route_from(location) == Route::upload;
}

bool SourceStream::negotiate() {
  if (!stream_ || !where_.device)
    return true;
  const bool is_for_nvenc = feeds_nvenc(pad(), Overlays::end_the_search);
  Ref<GstCaps> caps = offer_ ? choose_caps(offer_.get(), pad(), works_on_the_gpu(pad())) : nullptr;
  if (may_upload(stream_->location)) {
    const bool is_for_cpu = stream_->is_raw_video() && !gstcuda::is_named_by(caps.get());
    where_ = is_for_cpu ? ElementDevice{host_device()} : device_for(stream_->location);
  }
  if (offer_ && (!caps || !gst_base_src_set_caps(parts_.base, caps.get())))
    return false;
  importer_.configure(where_, caps.get(), is_for_nvenc);
  timeline_->set_in_order(
      caps &&
      g_str_has_suffix(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)), "/x-raw"));
  caps_ = std::move(caps);
  return true;
}

void SourceStream::decide_allocation(GstQuery* query) {
  importer_.adapt_to(query, pad());
  // A flush leaves the query unanswered, and the base class does not ask again.
  if (GST_PAD_IS_FLUSHING(pad()))
    gst_pad_mark_reconfigure(pad());
  // The base class would activate a pool that we never use.
  while (gst_query_get_n_allocation_pools(query) > 0)
    gst_query_remove_nth_allocation_pool(query, 0);
}

// A live source may have been paused while it waited, and then its base time is about to change.
GstFlowReturn SourceStream::wait_playing() {
  return is_live() ? gst_base_src_wait_playing(parts_.base) : GST_FLOW_OK;
}

[[gnu::hot]] GstFlowReturn SourceStream::handle_frame(Frame&& frame) {
  if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
    return flow;

  const wire::Frame& description = frame.description;
  Lineage lineage = receiver_.take_lineage();
  const bool resumes = frame.follows_drop;
  const guint flags = (description.buffer_flags & portable_buffer_flags) |
                      (frame.follows_gap || frame.is_first ? guint{GST_BUFFER_FLAG_DISCONT} : 0U);
  const auto offsets = std::pair(description.offset, description.offset_end);
  const Timeline::Arrival arrival{.times = {description.pts, description.dts, description.duration},
                                  .clock_time = description.clock_time,
                                  .arrived = lineage.arrived,
                                  .is_live = frame.terms->is_live,
                                  .follows_drop = resumes,
                                  .is_delta = (flags & GST_BUFFER_FLAG_DELTA_UNIT) != 0};
  Ref<GstBuffer> buffer = importer_.buffer_for(std::move(frame), omissions_);

  const Timeline::Times times = place(arrival);
  GST_BUFFER_PTS(buffer.get()) = times.pts;
  GST_BUFFER_DTS(buffer.get()) = times.dts;
  GST_BUFFER_DURATION(buffer.get()) = times.duration;
  std::tie(buffer->offset, buffer->offset_end) = offsets;
  GST_BUFFER_FLAG_SET(buffer.get(), flags);
  *OwnMeta<LineageMeta>::add(buffer.get()) = {
      std::move(lineage), GST_CLOCK_TIME_IS_VALID(times.pts) ? times.pts : times.dts};
  events_.catch_up();

  if (!resumes) {
    ready_.push_back(std::move(buffer));
    return GST_FLOW_OK;
  }
  for (Ref<GstBuffer>& next : with_headers(std::move(buffer), caps_.get(), headers_))
    ready_.push_back(std::move(next));
  return GST_FLOW_OK;
}

Timeline::Times SourceStream::place(const Timeline::Arrival& arrival) {
  const Timeline::Times times = timeline_->place(arrival);
  lead_.store(timeline_->lead(), std::memory_order_relaxed);
  announce_latency();
  return times;
}

[[gnu::hot]] void SourceStream::announce_latency() {
  const GstClockTime latency = timeline_->latency();
  if (std::exchange(announced_latency_, latency) == latency)
    return;
  gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT_CAST(parts_.base)));
  recalculate_latency(element());
}

GstFlowReturn SourceStream::handle_event(const Consumer::Delivery& delivery) {
  const wire::Event& event = delivery.event;
  if (event.key == SegmentEvent::key) {
    const auto segment = wire::unpack<SegmentEvent>(event.payload);
    const bool has_flushed = timeline_->set_segment(segment);
    if (has_flushed && !timeline_->is_in_order())
      events_.finish_segment();
    // In a byte stream it is a seek, as when a muxer goes back to finish its header.
    if (segment.segment.format != GST_FORMAT_TIME)
      events_.repeat_segment(segment.serial);
  } else if (event.key == HeadersEvent::key) {
    headers_ = wire::unpack<HeadersEvent>(event.payload);
  } else if (event.key == LatencyEvent::key) {
    if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
      return flow;
    timeline_->set_latency(wire::unpack<LatencyEvent>(event.payload));
    announce_latency();
  } else if (event.key == GapEvent::key) {
    if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
      return flow;
    const auto gap = wire::unpack<GapEvent>(event.payload);
    const Timeline::Times times = place({.times = {.pts = gap.timestamp, .duration = gap.duration},
                                         .clock_time = gap.clock_time,
                                         .arrived = monotonic_ns(),
                                         .is_gap = true});
    if (GST_CLOCK_TIME_IS_VALID(times.pts)) {
      Ref<GstEvent> built(gst_event_new_gap(times.pts, times.duration));
      if (gap.flags & GST_GAP_FLAG_MISSING_DATA)
        gst_event_set_gap_flags(built.get(), GST_GAP_FLAG_MISSING_DATA);
      events_.push(std::move(built));
    }
  } else if (Ref<GstEvent> built = from_wire(event, GST_EVENT_TYPE_DOWNSTREAM, omissions_)) {
    events_.push(shift_key_unit_request(std::move(built), timeline_->lead()));
  }
  return GST_FLOW_OK;
}

}  // namespace cudaipc::gst
