// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's life cycle, and what it tells the application.

#include "source/source.h"

#include "common/properties.h"
#include "common/report.h"

namespace cudaipc::gst {

Source::Run::Run(Source& source, const SourceSettings& chosen)
    : settings(chosen),
      outlet(chosen.io_mode, source.copies_),
      timeline(Timeline::make(source.element(), chosen.timestamp_mode)),
      events(source.pad(), source.workarounds_, *timeline),
      consumer({.address = chosen.address,
                .name = chosen.client_name,
                .lossless = chosen.lossless,
                .taking = chosen.timestamp_mode == TimestampMode::original,
                .forward_eos = chosen.forward_eos,
                .window = chosen.window,
                .buffer_size = chosen.buffer_size,
                .connection_timeout = std::chrono::seconds(chosen.connection_timeout),
                .busy_poll = Duration(std::min<guint64>(chosen.busy_poll, G_MAXINT64)),
                .observer = [&source](Consumer::Notice n) { source.observe(std::move(n)); }}) {}

Source::Source(GstBaseSrc* base)
    : base_(base),
      contexts_(element()),
      courier_(element()),
      workarounds_(base),
      omissions_([this](const std::string& text) { warn(text); }),
      settings_{.address = default_address},
      copies_(std::make_shared<CopyCounter::element_type>()) {
  // However the stream ends here, the producer must not go on waiting for us.
  gst_pad_add_probe(
      pad(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
      [](GstPad*, GstPadProbeInfo* info, gpointer self) {
        if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS)
          static_cast<Source*>(self)->leave();
        return GST_PAD_PROBE_OK;
      },
      this, nullptr);
}

void Source::leave() {
  const std::lock_guard lock(mutex_);
  if (run_)
    run_->consumer.leave();
}

void Source::warn(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (run_)
    observe({Consumer::Notice::Kind::warning, text});
}

SourceSettings Source::settings() {
  std::unique_lock lock(mutex_);
  SourceSettings settings = settings_;
  lock.unlock();
  if (settings.client_name.empty()) {
    const char* program = g_get_prgname();
    settings.client_name = cat(program ? program : program_invocation_short_name, '/',
                               take_string(gst_element_get_name(element())))
                               .substr(0, wire::max_name_size);
  }
  return settings;
}

void Source::start() {
  const SourceSettings chosen = settings();
  *copies_ = 0;
  workarounds_.restart();
  omissions_.forget();
  auto run = std::make_unique<Run>(*this, chosen);
  const std::lock_guard lock(mutex_);
  run_ = std::move(run);
}

void Source::stop() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Run> run = std::move(run_);
  offer_.reset();
  if (!run)
    return;
  last_stats_ = run->consumer.stats();
  lock.unlock();
  run.reset();
  courier_.deliver();
}

void Source::set_unlocked(bool unlocked) {
  const std::lock_guard lock(mutex_);
  if (run_)
    run_->consumer.set_interrupted(unlocked);
}

void Source::set_playing(bool playing) {
  const std::lock_guard lock(mutex_);
  if (run_ && run_->settings.timestamp_mode == TimestampMode::live)
    run_->consumer.set_taking(playing);
}

bool Source::send_upstream(GstEvent* event) {
  const Ref<GstEvent> shifted = shift_key_unit_request(adopt(gst_event_ref(event)), -lead_);
  const std::optional<wire::Event> message = to_wire(shifted.get(), omissions_);
  std::unique_lock lock(mutex_);
  if (!message || !run_)
    return false;
  const Consumer::Sent sent = run_->consumer.send_upstream(*message);
  lock.unlock();
  if (sent == Consumer::Sent::no_room)
    omissions_.note("event", message->key, "32 MiB of events are waiting for the producer to read");
  return sent == Consumer::Sent::yes;
}

Ref<GstCaps> Source::offer() {
  const std::lock_guard lock(mutex_);
  return adopt(offer_ ? gst_caps_ref(offer_.get()) : gst_caps_new_any());
}

GstClockTime Source::latency() {
  constexpr GstClockTime most = G_MAXINT64 / 2;
  const std::lock_guard lock(mutex_);
  return std::min(settings_.processing_deadline, most) + (run_ ? run_->timeline->latency() : 0);
}

Ref<GstStructure> Source::stats() {
  std::unique_lock lock(mutex_);
  const Consumer::Stats now = run_ ? run_->consumer.stats() : last_stats_;
  lock.unlock();
  Ref<GstStructure> stats(gst_structure_new("application/x-cudaipc-src-stats", "imports",
                                            G_TYPE_UINT64, guint64{now.imports}, nullptr));
  CommonStats{now.frames, now.skipped,    *copies_,
              now.held,   now.pool_bytes, now.backend ? name_of(*now.backend) : "none"}
      .add_to(stats.get());
  return stats;
}

// Runs under the consumer's lock.
void Source::observe(Consumer::Notice notice) {
  courier_.send([this, notice = std::move(notice)] {
    using Kind = Consumer::Notice::Kind;
    if (notice.kind == Kind::warning)
      return post_warning(element(), notice.text);
    GstStructure* fields = notice.kind == Kind::connected
                               ? gst_structure_new_empty("cudaipc-connected")
                               : gst_structure_new("cudaipc-disconnected", "reason", G_TYPE_STRING,
                                                   notice.text.c_str(), nullptr);
    gst_element_post_message(element(), gst_message_new_element(GST_OBJECT_CAST(base_), fields));
  });
}

}  // namespace cudaipc::gst
