// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's settings and its life cycle. element.cpp is the GObject around it.
#pragma once

#include <mutex>

#include "common/properties.h"
#include "common/report.h"
#include "source/source_stream.h"

namespace cudaipc::gst {

class Source {
 public:
  Source(GstBaseSrc* base, GstDebugCategory* category)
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

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  void set_property(guint id, const GValue* value) {
    std::unique_lock lock(mutex_);
    const std::function<void(const SourceSettings&)> apply =
        [this](const SourceSettings& settings) { stream_->apply(settings); };
    const std::string refusal =
        set_option<SourceSettings>(settings_, id, value, stream_ ? apply : nullptr);
    const bool is_live = settings_.timestamp_mode == TimestampMode::live;
    lock.unlock();
    gst_base_src_set_live(parts_.base, is_live);
    if (!refusal.empty())
      post_warning(element(), refusal);
  }

  std::shared_ptr<const wire::Terms> terms() {
    const std::lock_guard lock(mutex_);
    return stream_ ? stream_->consumer().stats().terms : nullptr;
  }

  SourceSettings settings() {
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

  Ref<GstStructure> stats() {
    std::unique_lock lock(mutex_);
    const Consumer::Stats now = stream_ ? stream_->consumer().stats() : last_stats_;
    lock.unlock();
    Ref<GstStructure> stats(gst_structure_new(
        "application/x-cudaipc-src-stats", "imports", G_TYPE_UINT64, guint64{now.imports},
        "catching-up", G_TYPE_BOOLEAN, gboolean{now.is_catching_up}, nullptr));
    CommonStats{now.frames, now.skipped,    *parts_.copies + now.rerouted,
                now.held,   now.pool_bytes, now.backend ? name_of(*now.backend) : "none"}
        .add_to(stats.get());
    return stats;
  }

  Ref<GstCaps> offer() {
    const std::lock_guard lock(mutex_);
    Ref<GstCaps> caps = stream_ ? stream_->offer() : nullptr;
    return caps ? std::move(caps) : adopt(gst_caps_new_any());
  }

  GstClockTime latency() {
    constexpr GstClockTime most = G_MAXINT64 / 2;
    const std::lock_guard lock(mutex_);
    return std::min(settings_.processing_deadline, most) + (stream_ ? stream_->latency() : 0);
  }

  Contexts& contexts() { return parts_.contexts; }
  BaseSrcWorkarounds& workarounds() { return parts_.workarounds; }
  void set_unlocked(bool unlocked) {
    const std::lock_guard lock(mutex_);
    if (stream_)
      stream_->receiver().set_interrupted(unlocked);
  }

  void set_playing(bool playing) {
    const std::lock_guard lock(mutex_);
    if (stream_ && stream_->is_live())
      stream_->consumer().set_taking(playing);
  }

  void reconfigure() {
    const std::lock_guard lock(mutex_);
    if (stream_)
      stream_->reconfigure();
  }

  bool send_upstream(GstEvent* event) {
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
      omissions_.note("event", message->key,
                      "32 MiB of events are waiting for the producer to read");
    return sent == Consumer::Sent::yes;
  }

  // While nothing streams.
  void start() {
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

  void stop() {
    std::unique_lock lock(mutex_);
    std::unique_ptr<SourceStream> stream = std::move(stream_);
    if (!stream)
      return;
    last_stats_ = stream->consumer().stats();
    lock.unlock();
    stream.reset();
    parts_.messages.deliver();
  }

  // For the streaming thread.
  SourceStream& stream() { return *stream_; }

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(parts_.base); }
  void leave() {
    const std::lock_guard lock(mutex_);
    if (stream_)
      stream_->receiver().leave();
  }

  void warn(const std::string& text, Origin origin) {
    const std::lock_guard lock(mutex_);
    if (stream_)
      parts_.report({ConsumerNotice::Kind::warning, text, origin});
  }

  GstDebugCategory* category_;
  SourceParts parts_;
  Omissions omissions_;

  // Guards what follows. The lock order is: the pad's stream lock, this one, and the consumer's.
  // `stream_` changes only while nothing streams, so the streaming thread uses it without this.
  std::mutex mutex_;
  SourceSettings settings_;
  Consumer::Stats last_stats_;
  std::unique_ptr<SourceStream> stream_;
};

}  // namespace cudaipc::gst
