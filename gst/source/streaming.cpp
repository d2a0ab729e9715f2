// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's streaming thread: from the link, to buffers and events.

#include "common/report.h"
#include "memory/host.h"
#include "source/offer.h"
#include "source/source.h"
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
  run_->last_times = {GST_BUFFER_PTS(*buffer), GST_BUFFER_DTS(*buffer)};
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
  if (!follow(delivery))
    return GST_FLOW_FLUSHING;
  if (delivery.kind == Kind::frame)
    return handle_frame(std::move(delivery.frame));
  if (delivery.kind == Kind::event)
    return handle_event(delivery);

  push_segment();
  courier_.deliver();
  return GST_FLOW_EOS;
}

// Adjusts to the producer and the stream that a delivery comes from. False if flushing.
bool Source::follow(const Consumer::Delivery& delivery) {
  if (std::exchange(run_->connection, delivery.connection) != delivery.connection) {
    run_->timeline.restart();
    run_->headers.reset();
    run_->place = {};
  }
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
  run_->timeline.set_in_order(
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

  const std::vector<wire::Region> regions = std::move(frame.description.regions);
  const wire::Bytes metas = std::move(frame.description.metas);
  const wire::Frame description = frame.description;
  const bool resumes = frame.follows_gap;
  const bool is_discont = frame.follows_gap || frame.is_first;
  Ref<GstBuffer> buffer = run_->outlet.buffer_for(std::move(frame), metas, run_->metas);
  if (metas.empty())  // Otherwise they say the same.
    add_regions(regions, buffer.get());

  const Timeline::Times times = run_->timeline.place(
      {description.pts, description.dts, description.duration}, description.clock_time);
  lead_.store(run_->timeline.lead(), std::memory_order_relaxed);
  GST_BUFFER_PTS(buffer.get()) = times.pts;
  GST_BUFFER_DTS(buffer.get()) = times.dts;
  GST_BUFFER_DURATION(buffer.get()) = times.duration;
  GST_BUFFER_OFFSET(buffer.get()) = description.offset;
  GST_BUFFER_OFFSET_END(buffer.get()) = description.offset_end;
  GST_BUFFER_FLAG_SET(buffer.get(), (description.buffer_flags & portable_buffer_flags) |
                                        (is_discont ? guint{GST_BUFFER_FLAG_DISCONT} : 0U));
  push_segment();

  if (!resumes) {
    run_->ready.push_back(std::move(buffer));
    return GST_FLOW_OK;
  }
  for (Ref<GstBuffer>& next : with_headers(std::move(buffer), run_->caps.get(), run_->headers))
    run_->ready.push_back(std::move(next));
  return GST_FLOW_OK;
}

GstFlowReturn Source::handle_event(const Consumer::Delivery& delivery) {
  const wire::Event& event = delivery.event;
  if (event.key == SegmentEvent::key) {
    run_->timeline.set_segment(wire::unpack<SegmentEvent>(event.payload));
  } else if (event.key == HeadersEvent::key) {
    run_->headers = wire::unpack<HeadersEvent>(event.payload);
  } else if (event.key == LatencyEvent::key) {
    const auto theirs = wire::unpack<LatencyEvent>(event.payload);
    run_->timeline.set_paced(theirs.paced);
    if (producer_latency_.exchange(theirs.latency) != theirs.latency && gst_base_src_is_live(base_))
      gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT_CAST(base_)));
  } else if (event.key == GapEvent::key) {
    if (const GstFlowReturn flow = wait_playing(); flow != GST_FLOW_OK)
      return flow;
    const auto gap = wire::unpack<GapEvent>(event.payload);
    const bool has_time = gap.clock_time != wire::no_clock_time && wire::is_sane(gap.clock_time);
    const Timeline::Times times = run_->timeline.place(
        {.pts = gap.timestamp, .duration = gap.duration},
        has_time ? gap.clock_time + delivery.clock_offset : wire::no_clock_time);
    if (GST_CLOCK_TIME_IS_VALID(times.pts)) {
      Ref<GstEvent> built(gst_event_new_gap(times.pts, times.duration));
      if (gap.flags & GST_GAP_FLAG_MISSING_DATA)
        gst_event_set_gap_flags(built.get(), GST_GAP_FLAG_MISSING_DATA);
      push(std::move(built));
    }
  } else if (Ref<GstEvent> built = from_wire(event, GST_EVENT_TYPE_DOWNSTREAM)) {
    push(shift_key_unit_request(std::move(built), run_->timeline.lead()));
  }
  return GST_FLOW_OK;
}

void Source::push(Ref<GstEvent> event) {
  push_segment();
  gst_pad_push_event(pad(), event.release());
}

// The base class sends a segment only just before a buffer, which is too late for the events that
// come first. So we send them, and keep its own segment the same.
void Source::push_segment() {
  const GstSegment& segment = run_->timeline.segment();
  if (lost_segment_ && lost_segment_.exchange(false))
    run_->pushed_segment.reset();
  if (run_->pushed_segment && gst_segment_is_equal(&*run_->pushed_segment, &segment))
    return;
  run_->pushed_segment = segment;
  GST_OBJECT_LOCK(base_);
  base_->segment = segment;
  // It would send EOS once its own count of bytes had passed the stop.
  if (segment.format == GST_FORMAT_BYTES)
    base_->segment.stop = wire::none;
  GST_OBJECT_UNLOCK(base_);
  gst_pad_push_event(pad(), gst_event_new_segment(&segment));
}

// Undoes what the base class does to a stream that is not its own.
GstPadProbeReturn Source::on_push(GstPadProbeInfo* info) {
  if (GST_PAD_PROBE_INFO_TYPE(info) & GST_PAD_PROBE_TYPE_BUFFER) {
    // It fills in a missing PTS or DTS, asked or not.
    GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    if (!GST_CLOCK_TIME_IS_VALID(run_->last_times.pts) && !gst_base_src_get_do_timestamp(base_)) {
      GST_BUFFER_PTS(buffer) = run_->last_times.pts;
      GST_BUFFER_DTS(buffer) = run_->last_times.dts;
    }
    return GST_PAD_PROBE_OK;
  }

  const GstEventType type = GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info));
  if (type == GST_EVENT_FLUSH_STOP)
    lost_segment_ = true;
  if (type == GST_EVENT_SEGMENT && run_->pushed_segment &&
      run_->pushed_segment->format == GST_FORMAT_BYTES) {
    gst_event_unref(GST_PAD_PROBE_INFO_EVENT(info));
    GST_PAD_PROBE_INFO_DATA(info) = gst_event_new_segment(&*run_->pushed_segment);
  }
  // However the stream ends here, the producer must not go on waiting for us.
  if (type == GST_EVENT_EOS) {
    const std::lock_guard lock(mutex_);
    if (run_)
      run_->consumer.leave();
  }
  return GST_PAD_PROBE_OK;
}

}  // namespace cudaipc::gst
