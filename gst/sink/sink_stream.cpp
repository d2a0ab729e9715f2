// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/sink_stream.h"

#include "common/report.h"
#include "metas/metas.h"
#include "translate/bytes.h"
#include "translate/sources.h"

namespace cudaipc::gst {

SinkStream::SinkStream(GstBaseSink* base, const SinkSettings& settings, Contexts& contexts,
                       SinkReporter& reporter, Log log)
    : base_(base),
      reporter_(reporter),
      exporter_(pad(), contexts, reporter.omissions(), settings.backend, settings.device,
                {settings.fence, std::bind_front(&SinkReporter::warn, &reporter)}),
      producer_(
          settings.for_link(std::bind_front(&SinkReporter::observe, &reporter), std::move(log))),
      errors_(pad()),
      awaits_clients_(settings.min_clients != 0U) {
  if (!awaits_clients_)
    return;
  holding_probe_ = gst_pad_add_probe(
      pad(), GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST),
      [](GstPad*, GstPadProbeInfo* info, gpointer self) {
        return static_cast<SinkStream*>(self)->hold_first_buffer(info);
      },
      this, nullptr);
}

SinkStream::~SinkStream() {
  if (holding_probe_ != 0)
    gst_pad_remove_probe(pad(), holding_probe_);
  if (const auto cause = has_ended_ ? std::nullopt : errors_.cause_of_stop())
    producer_.suspend_stream(*cause);
}

void SinkStream::set_unlocked(bool unlocked) {
  is_unlocked_ = unlocked;
  producer_.set_interrupted(unlocked);
}

// A pause interrupts a wait as a flush does, but must lose nothing.
template <class Attempt>
GstFlowReturn SinkStream::persist(const Attempt& attempt) {
  while (attempt() == Producer::Outcome::interrupted) {
    if (const GstFlowReturn flow = gst_base_sink_wait_preroll(base_); flow != GST_FLOW_OK)
      return flow;
  }
  return GST_FLOW_OK;
}

void SinkStream::set_caps(const GstCaps* caps) {
  stream_ = exporter_.set_caps(producer_, caps);
  paths_.note_caps();
  announce_stream();
  headers_.set_caps(caps);
}

void SinkStream::announce_stream() {
  if (!stream_)
    return;
  using wire::Orientation;
  const Orientation tagged = orientations_[GST_TAG_SCOPE_STREAM].value_or(
      orientations_[GST_TAG_SCOPE_GLOBAL].value_or(Orientation::upright));
  stream_->orientation = tagged != Orientation::upright && !path_to(pad()).sets_upright
                             ? tagged
                             : Orientation::upright;
  producer_.set_stream(*stream_);
}

// A later list of other tags leaves the orientation as it is.
void SinkStream::note_tags(GstEvent* event) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  const std::optional<wire::Orientation> tagged = orientation_in(tags);
  if (tagged && std::exchange(orientations_.at(gst_tag_list_get_scope(tags)), tagged) != tagged)
    announce_stream();
}

// Ahead of the base class, and not in preroll(): a flush there would abort the state change, and
// leave the pad active in READY.
GstPadProbeReturn SinkStream::hold_first_buffer(GstPadProbeInfo* info) noexcept {
  GstFlowReturn flow = GST_FLOW_ERROR;
  GST_BASE_SINK_PREROLL_LOCK(base_);
  try {
    if (const LineageMeta* received =
            GST_IS_BUFFER(info->data) ? OwnMeta<LineageMeta>::of(GST_PAD_PROBE_INFO_BUFFER(info))
                                      : nullptr)
      publisher_.follow(received->lineage);
    flow = await_clients();
  } catch (const std::exception& error) {
    reporter_.report_failure(Error::from(error));
    fail(Error::from(error));
  }
  GST_BASE_SINK_PREROLL_UNLOCK(base_);
  if (flow != GST_FLOW_OK) {
    gst_mini_object_unref(GST_MINI_OBJECT_CAST(info->data));
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = flow;
    return GST_PAD_PROBE_HANDLED;
  }
  if (awaits_clients_)
    return GST_PAD_PROBE_OK;
  holding_probe_ = 0;
  return GST_PAD_PROBE_REMOVE;
}

// Sleeps on the base class's own condition, which frees the preroll lock and ends with a flush.
[[gnu::hot]] GstFlowReturn SinkStream::await_clients() {
  if (!awaits_clients_ && producer_.awaited_consumers() == 0)
    return GST_FLOW_OK;
  // Ahead of the base class, nobody has looked yet, and sending the latency may wait.
  if (base_->flushing)
    return GST_FLOW_FLUSHING;
  if (const GstFlowReturn flow = update_latency(); flow != GST_FLOW_OK)
    return flow;

  reporter_.set_awaiting_clients(true);
  // A live upstream would lose frames while a consumer loads CUDA to choose its route.
  const bool is_live = producer_.is_live();
  const bool can_wait = !is_live || !upstream_is_live_;
  size_t awaited = 0;
  while ((awaited = producer_.awaited_consumers(can_wait)) > 0 && can_wait && !base_->flushing) {
    if (!is_live && !std::exchange(has_told_of_wait_, true))
      reporter_.inform(Producer::describe_wait(awaited));
    GST_BASE_SINK_PREROLL_WAIT(base_);
  }
  reporter_.set_awaiting_clients(false);
  awaits_clients_ = awaited > 0;
  return base_->flushing ? GST_FLOW_FLUSHING : GST_FLOW_OK;
}

[[gnu::hot]] GstFlowReturn SinkStream::render(GstBuffer* buffer) {
  producer_.expect_frame();
  if (!exporter_.has_stream())
    set_caps(nullptr);
  errors_.note_buffer();
  const LineageMeta* received = OwnMeta<LineageMeta>::of(buffer);
  if (received)
    publisher_.follow(received->lineage);
  // The base class renders a buffer outside the segment in any state, even with no clock yet.
  GstFlowReturn flow = gst_base_sink_do_preroll(base_, GST_MINI_OBJECT_CAST(buffer));
  if (flow == GST_FLOW_OK)
    flow = await_clients();
  if (flow == GST_FLOW_OK)
    flow = update_latency();
  if (flow == GST_FLOW_OK)
    flow = send_headers_for(buffer);
  if (flow == GST_FLOW_OK)
    flow = publish(buffer, received);
  if (flow == GST_FLOW_OK)
    headers_.after_publishing(buffer);
  return flow;
}

[[gnu::hot]] GstFlowReturn SinkStream::send_headers_for(GstBuffer* buffer) {
  headers_.before_publishing(buffer);
  if (!headers_.has_news())
    return GST_FLOW_OK;
  const GstFlowReturn flow = send(event_of(headers_.event()));
  if (flow == GST_FLOW_OK)
    headers_.mark_sent();
  return flow;
}

[[gnu::hot]] GstFlowReturn SinkStream::publish(GstBuffer* buffer, const LineageMeta* received) {
  if (awaits_clients_) {
    producer_.drop("upstream is live, and min-clients is not reached yet");
    return GST_FLOW_OK;
  }

  wire::Frame& frame = frame_;
  exporter_.describe(buffer, frame);
  frame.pts = GST_BUFFER_PTS(buffer);
  frame.dts = GST_BUFFER_DTS(buffer);
  frame.duration = GST_BUFFER_DURATION(buffer);
  frame.offset = GST_BUFFER_OFFSET(buffer);
  frame.offset_end = GST_BUFFER_OFFSET_END(buffer);
  frame.buffer_flags = GST_BUFFER_FLAGS(buffer) & portable_buffer_flags;
  if (std::exchange(was_flushed_, false))
    frame.buffer_flags |= GST_BUFFER_FLAG_DISCONT;
  frame.dependent = !stream_->is_raw_video() && !headers_.is_entry_point();

  if (producer_.has_takers())
    return export_and_publish(buffer, frame, received);
  publisher_.pass_over(received ? received->lineage : Lineage());
  return GST_FLOW_OK;
}

[[gnu::hot]] GstFlowReturn SinkStream::export_and_publish(GstBuffer* buffer, wire::Frame& frame,
                                                          const LineageMeta* received) {
  FrameParts parts;
  Work work;
  const char* why_copy = frame.size > 0 ? exporter_.reason_to_copy(producer_, buffer) : nullptr;
  if (frame.size > 0 && !why_copy) {
    parts.pixels = &exporter_.seal(buffer);
    work = exporter_.work_on(buffer);
  } else if (const ReceivedPart part = exporter_.received_part(buffer); why_copy && part.frame) {
    parts.pixels = parts.keep(part.ref, *part.frame);
  }
  // The first producer's picture is the origin's, whatever it was made from.
  const Path unchanged{{stream_->size()}};
  const Path& path = received ? paths_.path_for(received->lineage.size) : unchanged;
  const BufferTensors tensors = encode_metas(buffer, frame, path, reporter_.omissions());
  frame.tensors.clear();
  for (const BufferTensor& tensor : tensors)
    frame.tensors.push_back(tensor.description);

  const Arena::GiveUp is_unlocked = [this] { return is_unlocked_.load(); };
  const Lineage none;
  return persist([&] {
    if (Loan copy =
            why_copy && !parts.pixels ? exporter_.copy(buffer, frame, is_unlocked) : Loan()) {
      parts.pixels = parts.keep(std::move(copy));
      producer_.count_copy(why_copy);
    }
    if ((why_copy && !parts.pixels) ||
        !exporter_.place_tensors(tensors, parts, producer_, is_unlocked)) {
      if (is_unlocked_)
        return Producer::Outcome::interrupted;
      producer_.drop("consumers hold every slot that there is memory for");
      return Producer::Outcome::done;
    }
    frame.clock_time = clock_time_of(frame.pts != wire::none ? frame.pts : frame.dts, received);
    const Producer::Outcome outcome =
        publisher_.publish(frame, parts, work, received ? received->lineage : none, path);
    if (outcome == Producer::Outcome::done && !parts.pixels && !parts.forwarded() &&
        parts.has_loans())
      producer_.count_copy("only pictures have a pool");
    return outcome;
  });
}

GstFlowReturn SinkStream::handle_event(GstEvent* event) {
  switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_STREAM_START:
      if (std::exchange(orientations_[GST_TAG_SCOPE_STREAM], std::nullopt))
        announce_stream();
      producer_.forget_events(stream_tags_key);
      producer_.forget_events(stream_toc_key);
      producer_.resume_stream();
      has_ended_ = false;
      return send(event_of(StreamStartEvent::from(event, ++streams_)));
    case GST_EVENT_FLUSH_STOP:
      errors_.forget();
      has_ended_ = false;
      ++flushes_;
      was_flushed_ = true;
      producer_.resume_stream();
      return GST_FLOW_OK;
    case GST_EVENT_SEGMENT: {
      SegmentEvent segment{.flushes = flushes_, .serial = ++segments_};
      gst_event_copy_segment(event, &segment.segment);
      latency_seen_.reset();
      return send(event_of(segment));
    }
    case GST_EVENT_TAG:
      note_tags(event);
      break;
    case GST_EVENT_GAP:
      return await_clients();
    case GST_EVENT_EOS:
      // A stream that has failed has nothing to keep for them.
      return errors_.cause_of_eos() ? GST_FLOW_OK : await_clients();
    default:
      break;
  }

  const std::optional<wire::Event> message = to_wire(event, reporter_.omissions());
  if (!message)
    return GST_FLOW_OK;
  // Only sticky events are kept for the consumers that are still to come.
  const GstFlowReturn flow = message->sticky ? GST_FLOW_OK : await_clients();
  return flow == GST_FLOW_OK ? send(*message) : flow;
}

GstFlowReturn SinkStream::handle_synced_event(GstEvent* event) {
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
  return flow == GST_FLOW_OK ? send(event_of(gap)) : flow;
}

GstFlowReturn SinkStream::end_stream() {
  GstFlowReturn flow = GST_FLOW_OK;
  if (const std::optional<std::string> cause = errors_.cause_of_eos()) {
    producer_.suspend_stream(*cause);
    flow = persist([this] { return producer_.flush(); });
  } else {
    flow = persist([this] { return producer_.end_stream(); });
  }
  has_ended_ = true;
  reporter_.await_messages();
  return flow;
}

// Upstream is asked again whenever the pipeline has worked out a new latency.
[[gnu::hot]] GstFlowReturn SinkStream::update_latency() {
  const GstClockTime configured = gst_base_sink_get_latency(base_);
  if (std::exchange(latency_seen_, configured) == configured)
    return GST_FLOW_OK;

  gboolean is_live = FALSE;
  GstClockTime least = 0;
  const Ref<GstQuery> query(gst_query_new_latency());
  const bool is_answered = gst_pad_peer_query(pad(), query.get());
  if (is_answered)
    gst_query_parse_latency(query.get(), &is_live, &least, nullptr);
  upstream_is_live_ = is_live;
  publisher_.follow(
      sources_of(pad(), is_answered ? std::optional(is_live != FALSE) : std::nullopt));

  const bool syncs = gst_base_sink_get_sync(base_);
  is_paced_ = syncs || is_live;
  publisher_.set_pipeline_latency(
      {std::max(syncs ? configured : 0, is_live ? least : 0), is_paced_});
  return send_by([this](Time deadline) { return publisher_.send_latency(deadline); });
}

GstFlowReturn SinkStream::send(const wire::Event& event) {
  return send_by([&](Time deadline) { return producer_.send_event(event, deadline); });
}

template <class Send>
GstFlowReturn SinkStream::send_by(const Send& send) {
  // A wait for room would keep the preroll from completing. So an event that finds none completes
  // it, and waits as a buffer does.
  if (base_->need_preroll) {
    if (send(Time()) == Producer::Outcome::done)
      return GST_FLOW_OK;
    const Ref<GstEvent> stand_in(gst_event_new_gap(0, 0));
    const GstFlowReturn flow =
        gst_base_sink_do_preroll(base_, GST_MINI_OBJECT_CAST(stand_in.get()));
    if (flow != GST_FLOW_OK)
      return flow;
  }
  return persist([&] { return send(never); });
}

[[gnu::hot]] int64_t SinkStream::clock_time_of(GstClockTime timestamp,
                                               const LineageMeta* received) {
  const std::optional<int64_t> running = running_time_of(base_->segment, timestamp);
  if (!running)
    return wire::no_clock_time;
  const int64_t ours = clock_.origin(GST_ELEMENT_CAST(base_)) + *running;
  // A stage that neither is live nor waits for its clock is paced by the producer before it.
  if (is_paced_ || (received && !received->lineage.context->latency.paced))
    clock_shift_ = 0;
  else if (received && received->timestamp == timestamp &&
           wire::is_sane(received->lineage.clock_time))
    clock_shift_ = received->lineage.clock_time - ours;
  return ours + clock_shift_ + gst_base_sink_get_ts_offset(base_);
}

}  // namespace cudaipc::gst
