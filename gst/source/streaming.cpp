// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's streaming thread: from the link, to buffers and events.

#include "common/report.h"
#include "memory/host.h"
#include "source/offer.h"
#include "source/source.h"
#include "stream/bytes.h"
#include "stream/headers.h"

namespace cudaipc::gst {

namespace {

Error explained(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours ? blamed_on("producer", *ours) : Error(Errc::system, error.what());
}

}  // namespace

GstFlowReturn Source::create(GstBuffer** buffer) {
  GstFlowReturn flow = run_->has_failed ? GST_FLOW_FLUSHING : GST_FLOW_OK;
  try {
    while (flow == GST_FLOW_OK && run_->ready.empty())
      flow = fill_ready();
  } catch (const std::exception& error) {
    run_->has_failed = true;
    const Error named = explained(error);
    run_->consumer.fail(named);
    courier_.deliver();
    post_error(element(), named);
    // For GST_FLOW_ERROR the base class would post a second, vaguer error, and send EOS.
    return GST_FLOW_FLUSHING;
  }
  if (flow != GST_FLOW_OK)
    return flow;

  *buffer = run_->ready.front().release();
  run_->ready.pop_front();
  workarounds_.keep_times_of(*buffer);
  return GST_FLOW_OK;
}

GstFlowReturn Source::fill_ready() {
  std::optional<Consumer::Delivery>& kept = run_->unhandled;
  Consumer::Delivery delivery = kept ? std::move(*kept) : run_->consumer.receive(never);
  kept.reset();
  if (delivery.kind == Consumer::Delivery::Kind::interrupted)
    return GST_FLOW_FLUSHING;
  const GstFlowReturn flow = handle(delivery);
  if (flow == GST_FLOW_FLUSHING)
    kept = std::move(delivery);
  return flow;
}

// If flushing, leaves the delivery whole.
GstFlowReturn Source::handle(Consumer::Delivery& delivery) {
  using Kind = Consumer::Delivery::Kind;
  if (std::exchange(run_->connection, delivery.connection) != delivery.connection) {
    run_->timeline->restart();
    run_->events.follow_new_producer();
    run_->headers.reset();
    run_->place = {};
  }
  // It comes before the caps, and so is handled before its stream is.
  if (delivery.kind == Kind::event && delivery.event.key == StreamStartEvent::key) {
    if (GST_PAD_IS_FLUSHING(pad()))
      return GST_FLOW_FLUSHING;
    run_->events.start_stream(wire::unpack<StreamStartEvent>(delivery.event.payload));
    return GST_FLOW_OK;
  }
  run_->events.ensure_started();
  if (!follow(delivery))
    return GST_FLOW_FLUSHING;
  if (delivery.kind == Kind::frame)
    return handle_frame(std::move(delivery.frame));
  if (delivery.kind == Kind::event)
    return handle_event(delivery);

  run_->events.catch_up();
  courier_.deliver();
  return GST_FLOW_EOS;
}

// Adjusts to the stream that a delivery comes from. False if flushing.
bool Source::follow(const Consumer::Delivery& delivery) {
  if (!delivery.stream)
    return true;
  if (delivery.stream == run_->stream && run_->place.device) {
    // The base class last looked before we began to wait, and downstream may have changed since.
    if (!gst_pad_needs_reconfigure(pad()))
      return true;
  } else {
    if (!run_->place.device || run_->place.device->location() != delivery.stream->location)
      run_->place = place_for(delivery.stream->location);
    Ref<GstCaps> offer = caps_offer(*delivery.stream);
    run_->stream = delivery.stream;
    const std::lock_guard lock(mutex_);
    offer_ = std::move(offer);
  }

  if (gst_base_src_negotiate(base_))
    return !GST_PAD_IS_FLUSHING(pad());
  gst_pad_mark_reconfigure(pad());
  if (GST_PAD_IS_FLUSHING(pad()))
    return false;
  throw Error(Errc::format, "downstream cannot take the producer's stream, ",
              quote(take_string(gst_caps_to_string(offer().get()))),
              "; add a converter such as videoconvert, cudaupload or cudaconvert");
}

Place Source::place_for(const Location& location) {
  if (location.backend == Backend::host)
    return {host_device()};
  const cuda::Gpu gpu = cuda::producers_gpu(location.gpu);
  const int named = run_->settings.device_id;
  if (named >= 0 && named != gpu.ordinal) {
    const auto visible = static_cast<int>(cuda::gpus().size());
    throw Error(Errc::no_gpu, "cuda-device-id=", named, " is ",
                named < visible ? name_of(cuda::gpu_at(named).uuid) : "no GPU",
                ", but the producer's frames are on ", name_of(gpu.uuid), ", which is GPU ",
                gpu.ordinal, " here; use that, or -1");
  }
  return contexts_.choose(gpu, pad());
}

bool Source::negotiate() {
  if (!run_->stream || !run_->place.device)
    return true;
  Ref<GstCaps> caps = offer_ ? choose_caps(offer_.get(), pad()) : nullptr;
  if (offer_ && (!caps || !gst_base_src_set_caps(base_, caps.get())))
    return false;
  run_->outlet.configure(run_->place, caps.get());
  run_->timeline->set_in_order(
      caps &&
      g_str_has_suffix(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)), "/x-raw"));
  run_->caps = std::move(caps);
  return true;
}

void Source::decide_allocation(GstQuery* query) {
  run_->outlet.adapt_to(query);
  // A flush leaves the query unanswered, and the base class does not ask again.
  if (GST_PAD_IS_FLUSHING(pad()))
    gst_pad_mark_reconfigure(pad());
  // The base class would activate a pool that we never use.
  while (gst_query_get_n_allocation_pools(query) > 0)
    gst_query_remove_nth_allocation_pool(query, 0);
}

// A live source may have been paused while it waited, and then its base time is about to change.
GstFlowReturn Source::wait_playing() {
  const bool is_live = run_->settings.timestamp_mode == TimestampMode::live;
  return is_live ? gst_base_src_wait_playing(base_) : GST_FLOW_OK;
}

GstFlowReturn Source::handle_frame(Frame&& frame) {
  if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
    return flow;

  const wire::Frame& description = frame.description;
  const bool resumes = frame.follows_gap;
  const guint flags = (description.buffer_flags & portable_buffer_flags) |
                      (resumes || frame.is_first ? guint{GST_BUFFER_FLAG_DISCONT} : 0U);
  const auto offsets = std::pair(description.offset, description.offset_end);
  const Timeline::Arrival arrival{.times = {description.pts, description.dts, description.duration},
                                  .clock_time = description.clock_time,
                                  .arrived = Duration(frame.arrived.time_since_epoch()).count(),
                                  .follows_drop = resumes,
                                  .is_delta = (flags & GST_BUFFER_FLAG_DELTA_UNIT) != 0};
  Ref<GstBuffer> buffer = run_->outlet.buffer_for(std::move(frame), omissions_);

  const Timeline::Times times = place(arrival);
  GST_BUFFER_PTS(buffer.get()) = times.pts;
  GST_BUFFER_DTS(buffer.get()) = times.dts;
  GST_BUFFER_DURATION(buffer.get()) = times.duration;
  std::tie(buffer->offset, buffer->offset_end) = offsets;
  GST_BUFFER_FLAG_SET(buffer.get(), flags);
  run_->events.catch_up();

  if (!resumes) {
    run_->ready.push_back(std::move(buffer));
    return GST_FLOW_OK;
  }
  for (Ref<GstBuffer>& next : with_headers(std::move(buffer), run_->caps.get(), run_->headers))
    run_->ready.push_back(std::move(next));
  return GST_FLOW_OK;
}

Timeline::Times Source::place(const Timeline::Arrival& arrival) {
  const Timeline::Times times = run_->timeline->place(arrival);
  lead_.store(run_->timeline->lead(), std::memory_order_relaxed);
  announce_latency();
  return times;
}

void Source::announce_latency() {
  const GstClockTime latency = run_->timeline->latency();
  if (std::exchange(run_->announced_latency, latency) != latency)
    gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT_CAST(base_)));
}

GstFlowReturn Source::handle_event(const Consumer::Delivery& delivery) {
  const wire::Event& event = delivery.event;
  if (event.key == SegmentEvent::key) {
    const auto segment = wire::unpack<SegmentEvent>(event.payload);
    const bool has_flushed = run_->timeline->set_segment(segment);
    if (has_flushed && !run_->timeline->is_in_order())
      run_->events.finish_segment();
    // In a byte stream it is a seek, as when a muxer goes back to finish its header.
    if (segment.segment.format != GST_FORMAT_TIME)
      run_->events.repeat_segment(segment.serial);
  } else if (event.key == HeadersEvent::key) {
    run_->headers = wire::unpack<HeadersEvent>(event.payload);
  } else if (event.key == LatencyEvent::key) {
    if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
      return flow;
    run_->timeline->set_latency(wire::unpack<LatencyEvent>(event.payload));
    announce_latency();
  } else if (event.key == GapEvent::key) {
    if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
      return flow;
    const auto gap = wire::unpack<GapEvent>(event.payload);
    const bool has_time = gap.clock_time != wire::no_clock_time && wire::is_sane(gap.clock_time);
    const Timeline::Times times = place(
        {.times = {.pts = gap.timestamp, .duration = gap.duration},
         .clock_time = has_time ? gap.clock_time + delivery.clock_offset : wire::no_clock_time,
         .arrived = monotonic_ns(),
         .is_gap = true});
    if (GST_CLOCK_TIME_IS_VALID(times.pts)) {
      Ref<GstEvent> built(gst_event_new_gap(times.pts, times.duration));
      if (gap.flags & GST_GAP_FLAG_MISSING_DATA)
        gst_event_set_gap_flags(built.get(), GST_GAP_FLAG_MISSING_DATA);
      run_->events.push(std::move(built));
    }
  } else if (Ref<GstEvent> built = from_wire(event, GST_EVENT_TYPE_DOWNSTREAM, omissions_)) {
    run_->events.push(shift_key_unit_request(std::move(built), run_->timeline->lead()));
  }
  return GST_FLOW_OK;
}

}  // namespace cudaipc::gst
