// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/source.h"

#include "common/descriptors.h"
#include "common/properties.h"
#include "common/report.h"

namespace cudaipc::gst {

Source::Source(GstBaseSrc* base, GstDebugCategory* category)
    : category_(category),
      parts_(base),
      omissions_([this](const std::string& text, Origin origin) { warn(text, origin); }) {
  // However the stream ends here, the producer must not go on waiting for us.
  gst_pad_add_probe(
      GST_BASE_SRC_PAD(base), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
      [](GstPad*, GstPadProbeInfo* info, gpointer self) {
        if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS)
          static_cast<Source*>(self)->leave();
        return GST_PAD_PROBE_OK;
      },
      this, nullptr);
}

void Source::leave() {
  const std::lock_guard lock(mutex_);
  if (stream_)
    stream_->consumer().leave();
}

void Source::warn(const std::string& text, Origin origin) {
  const std::lock_guard lock(mutex_);
  if (stream_)
    parts_.report({ConsumerNotice::Kind::warning, text, origin});
}

SourceSettings Source::settings() {
  std::unique_lock lock(mutex_);
  SourceSettings settings = settings_;
  lock.unlock();
  if (settings.name.empty()) {
    const char* program = g_get_prgname();
    settings.name = cat(program ? program : program_invocation_short_name, '/',
                        take_string(gst_element_get_name(element())))
                        .substr(0, wire::max_name_size);
  }
  return settings;
}

void Source::start() {
  require_descriptors_to_start();
  const SourceSettings chosen = settings();
  *parts_.copies = 0;
  parts_.workarounds.restart();
  omissions_.forget();
  auto stream =
      std::make_unique<SourceStream>(parts_, chosen, omissions_, log_for(element(), category_));
  const std::lock_guard lock(mutex_);
  stream_ = std::move(stream);
}

void Source::stop() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<SourceStream> stream = std::move(stream_);
  if (!stream)
    return;
  last_stats_ = stream->consumer().stats();
  lock.unlock();
  stream.reset();
  parts_.messages.deliver();
}

void Source::set_unlocked(bool unlocked) {
  const std::lock_guard lock(mutex_);
  if (stream_)
    stream_->consumer().set_interrupted(unlocked);
}

void Source::set_playing(bool playing) {
  const std::lock_guard lock(mutex_);
  if (stream_ && stream_->is_live())
    stream_->consumer().set_taking(playing);
}

void Source::reconfigure() {
  const std::lock_guard lock(mutex_);
  if (stream_)
    stream_->reconfigure();
}

bool Source::send_upstream(GstEvent* event) {
  std::unique_lock lock(mutex_);
  const GstClockTimeDiff lead = stream_ ? stream_->lead() : 0;
  lock.unlock();
  const Ref<GstEvent> shifted = shift_key_unit_request(adopt(gst_event_ref(event)), -lead);
  const std::optional<wire::Event> message = to_wire(shifted.get(), omissions_);
  lock.lock();
  if (!message || !stream_)
    return false;
  const Consumer::Sent sent = stream_->consumer().send_upstream(*message);
  lock.unlock();
  if (sent == Consumer::Sent::no_room)
    omissions_.note("event", message->key, "32 MiB of events are waiting for the producer to read");
  return sent == Consumer::Sent::yes;
}

Ref<GstCaps> Source::offer() {
  const std::lock_guard lock(mutex_);
  Ref<GstCaps> caps = stream_ ? stream_->offer() : nullptr;
  return caps ? std::move(caps) : adopt(gst_caps_new_any());
}

GstClockTime Source::latency() {
  constexpr GstClockTime most = G_MAXINT64 / 2;
  const std::lock_guard lock(mutex_);
  return std::min(settings_.processing_deadline, most) + (stream_ ? stream_->latency() : 0);
}

Ref<GstStructure> Source::stats() {
  std::unique_lock lock(mutex_);
  const Consumer::Stats now = stream_ ? stream_->consumer().stats() : last_stats_;
  lock.unlock();
  Ref<GstStructure> stats(gst_structure_new("application/x-cudaipc-src-stats", "imports",
                                            G_TYPE_UINT64, guint64{now.imports}, nullptr));
  CommonStats{now.frames, now.skipped,    *parts_.copies + now.rerouted,
              now.held,   now.pool_bytes, now.backend ? name_of(*now.backend) : "none"}
      .add_to(stats.get());
  return stats;
}

}  // namespace cudaipc::gst
