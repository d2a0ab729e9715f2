// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's streaming thread: buffers and events, into the link.

#include "common/report.h"
#include "metas/metas.h"
#include "sink/sink.h"
#include "stream/bytes.h"

namespace cudaipc::gst {

// A pause interrupts a wait as a flush does, but must lose nothing.
template <class Attempt>
GstFlowReturn Sink::persist(const Attempt& attempt) {
  while (attempt() == Producer::Outcome::interrupted) {
    if (const GstFlowReturn flow = gst_base_sink_wait_preroll(base_); flow != GST_FLOW_OK)
      return flow;
  }
  return GST_FLOW_OK;
}

void Sink::set_caps(const GstCaps* caps) {
  wire::Stream stream = run_->intake.set_caps(run_->producer, caps);
  run_->is_raw_video = stream.is_raw_video();
  run_->producer.set_stream(std::move(stream));
  if (run_->headers.set_caps(caps))
    run_->producer.send_event_now(to_wire(run_->headers.event()));
}

void Sink::propose_allocation(GstQuery* query) {
  if (run_)
    run_->intake.propose(run_->producer, query);
}

// Ahead of the base class, and not in preroll(): a flush there would abort the state change, and
// leave the pad active in READY.
GstPadProbeReturn Sink::hold_first_buffer(GstPadProbeInfo* info) {
  GST_BASE_SINK_PREROLL_LOCK(base_);
  const GstFlowReturn flow = streaming([](Sink& sink) { return sink.await_clients(); });
  GST_BASE_SINK_PREROLL_UNLOCK(base_);
  if (flow != GST_FLOW_OK) {
    gst_mini_object_unref(GST_MINI_OBJECT_CAST(info->data));
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = flow;
    return GST_PAD_PROBE_HANDLED;
  }
  if (run_->awaited_clients > 0)
    return GST_PAD_PROBE_OK;
  run_->holding_probe = 0;
  return GST_PAD_PROBE_REMOVE;
}

// Sleeps on the base class's own condition, which frees the preroll lock and ends with a flush.
GstFlowReturn Sink::await_clients() {
  if (run_->awaited_clients == 0)
    return GST_FLOW_OK;
  if (const GstFlowReturn flow = update_latency(); flow != GST_FLOW_OK)
    return flow;

  awaits_clients_ = true;
  const auto are_here = [this] {
    return run_->producer.ready_consumers() >= run_->awaited_clients;
  };
  while (!base_->flushing && !run_->upstream_is_live && !are_here())
    GST_BASE_SINK_PREROLL_WAIT(base_);
  awaits_clients_ = false;
  if (are_here())
    run_->awaited_clients = 0;
  return base_->flushing ? GST_FLOW_FLUSHING : GST_FLOW_OK;
}

GstFlowReturn Sink::render(GstBuffer* buffer) {
  if (!run_->intake.has_stream())
    set_caps(nullptr);
  run_->errors.note_buffer();
  // The base class renders a buffer outside the segment in any state, even with no clock yet.
  GstFlowReturn flow = gst_base_sink_do_preroll(base_, GST_MINI_OBJECT_CAST(buffer));
  if (flow == GST_FLOW_OK)
    flow = await_clients();
  if (flow == GST_FLOW_OK)
    flow = update_latency();
  if (flow == GST_FLOW_OK && run_->headers.before_publishing(buffer))
    flow = send(to_wire(run_->headers.event()));
  if (flow == GST_FLOW_OK)
    flow = publish(buffer);
  if (flow == GST_FLOW_OK && run_->headers.after_publishing(buffer))
    flow = send(to_wire(run_->headers.event()));
  return flow;
}

GstFlowReturn Sink::publish(GstBuffer* buffer) {
  Producer& producer = run_->producer;
  if (run_->awaited_clients > 0) {
    producer.skip(true);
    return GST_FLOW_OK;
  }

  wire::Frame& frame = run_->frame;
  run_->intake.describe(buffer, frame);
  frame.pts = GST_BUFFER_PTS(buffer);
  frame.dts = GST_BUFFER_DTS(buffer);
  frame.duration = GST_BUFFER_DURATION(buffer);
  frame.offset = GST_BUFFER_OFFSET(buffer);
  frame.offset_end = GST_BUFFER_OFFSET_END(buffer);
  frame.buffer_flags = GST_BUFFER_FLAGS(buffer) & portable_buffer_flags;
  if (std::exchange(run_->was_flushed, false))
    frame.buffer_flags |= GST_BUFFER_FLAG_DISCONT;
  frame.dependent = !run_->is_raw_video && !run_->headers.is_entry_point();

  Loan copy;
  const Loan* sealed = frame.size > 0 ? run_->intake.seal(producer, buffer) : nullptr;
  const Work work = sealed ? Work::in_context() : Work();
  if (!producer.has_takers()) {
    if (sealed)
      return persist([&] { return producer.pass_over(*sealed, work); });
    producer.skip(false);
    return GST_FLOW_OK;
  }

  encode_metas(buffer, frame, omissions_);
  return persist([&] {
    if (!sealed && !copy && frame.size > 0) {
      copy = run_->intake.copy(buffer, frame, [this] { return unlocked_.load(); });
      if (!copy && unlocked_)
        return Producer::Outcome::interrupted;
      if (!copy) {
        producer.skip(true);
        return Producer::Outcome::done;
      }
      producer.count_copy();
    }
    frame.clock_time = clock_time_of(frame.pts != wire::none ? frame.pts : frame.dts);
    return producer.publish(frame, sealed ? *sealed : copy, work);
  });
}

GstFlowReturn Sink::handle_event(GstEvent* event) {
  switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_STREAM_START:
      run_->producer.forget_events(stream_tags_key);
      run_->producer.forget_events(stream_toc_key);
      run_->producer.resume_stream();
      run_->has_ended = false;
      return send(to_wire(StreamStartEvent::from(event, ++run_->streams)));
    case GST_EVENT_FLUSH_STOP:
      run_->errors.forget();
      run_->has_ended = false;
      ++run_->flushes;
      run_->was_flushed = true;
      run_->producer.resume_stream();
      return GST_FLOW_OK;
    case GST_EVENT_SEGMENT: {
      SegmentEvent segment{.flushes = run_->flushes, .serial = ++run_->segments};
      gst_event_copy_segment(event, &segment.segment);
      run_->latency_seen.reset();
      return send(to_wire(segment));
    }
    case GST_EVENT_GAP:
      return await_clients();
    case GST_EVENT_EOS:
      // A stream that has failed has nothing to keep for them.
      return run_->errors.cause_of_eos() ? GST_FLOW_OK : await_clients();
    default:
      break;
  }

  const std::optional<wire::Event> message = to_wire(event, omissions_);
  if (!message)
    return GST_FLOW_OK;
  // Only sticky events are kept for the consumers that are still to come.
  const GstFlowReturn flow = message->sticky ? GST_FLOW_OK : await_clients();
  return flow == GST_FLOW_OK ? send(*message) : flow;
}

GstFlowReturn Sink::handle_synced_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS)
    return end_stream();
  if (GST_EVENT_TYPE(event) != GST_EVENT_GAP)
    return GST_FLOW_OK;

  GapEvent gap;
  GstGapFlags flags{};
  gst_event_parse_gap(event, &gap.timestamp, &gap.duration);
  gst_event_parse_gap_flags(event, &flags);
  gap.flags = flags;
  gap.clock_time = clock_time_of(gap.timestamp);
  const GstFlowReturn flow = update_latency();
  return flow == GST_FLOW_OK ? send(to_wire(gap)) : flow;
}

GstFlowReturn Sink::end_stream() {
  GstFlowReturn flow = GST_FLOW_OK;
  if (const std::optional<std::string> cause = run_->errors.cause_of_eos()) {
    run_->producer.suspend_stream(*cause);
    flow = persist([this] { return run_->producer.flush(); });
  } else {
    flow = persist([this] { return run_->producer.end_stream(); });
  }
  run_->has_ended = true;
  // An application stops reading its bus at the end. The wait has a limit, because a synchronous
  // bus handler may want the locks that this thread holds.
  poster_.wait_until_idle(std::chrono::seconds(1));
  return flow;
}

void Sink::send_out_of_band(GstEvent* event) {
  const std::optional<wire::Event> message = to_wire(event, omissions_);
  const std::lock_guard lock(mutex_);
  if (message && run_)
    run_->producer.send_event_now(*message);
}

// Upstream is asked again whenever the pipeline has worked out a new latency.
GstFlowReturn Sink::update_latency() {
  const GstClockTime configured = gst_base_sink_get_latency(base_);
  if (std::exchange(run_->latency_seen, configured) == configured)
    return GST_FLOW_OK;

  gboolean is_live = FALSE;
  GstClockTime least = 0;
  const Ref<GstQuery> query(gst_query_new_latency());
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(base_), query.get()))
    gst_query_parse_latency(query.get(), &is_live, &least, nullptr);
  run_->upstream_is_live = is_live;

  const bool syncs = gst_base_sink_get_sync(base_);
  const LatencyEvent latency{std::max(syncs ? configured : 0, is_live ? least : 0),
                             syncs || is_live};
  return std::exchange(run_->latency_sent, latency) == latency ? GST_FLOW_OK
                                                               : send(to_wire(latency));
}

GstFlowReturn Sink::send(const wire::Event& event) {
  // Nothing interrupts a wait in PAUSED, and it would hold the lock that the way to PLAYING needs.
  // So an event that finds no room completes the preroll, and waits as a buffer does.
  if (base_->need_preroll) {
    if (run_->producer.send_event(event, Time()) == Producer::Outcome::done)
      return GST_FLOW_OK;
    const Ref<GstEvent> stand_in(gst_event_new_gap(0, 0));
    const GstFlowReturn flow =
        gst_base_sink_do_preroll(base_, GST_MINI_OBJECT_CAST(stand_in.get()));
    if (flow != GST_FLOW_OK)
      return flow;
  }
  return persist([&] { return run_->producer.send_event(event); });
}

int64_t Sink::clock_time_of(GstClockTime timestamp) {
  const std::optional<int64_t> running = running_time_of(base_->segment, timestamp);
  if (!running)
    return wire::no_clock_time;
  return run_->clock.origin(element()) + *running + gst_base_sink_get_ts_offset(base_);
}

}  // namespace cudaipc::gst
