// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's settings and its life cycle. element.cpp is the GObject around it.
#pragma once

#include <mutex>

#include "source/source_stream.h"

namespace cudaipc::gst {

class Source {
 public:
  Source(GstBaseSrc* base, GstDebugCategory* category);

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  SourceSettings settings();
  Ref<GstStructure> stats();
  Ref<GstCaps> offer();
  GstClockTime latency();
  Contexts& contexts() { return parts_.contexts; }
  BaseSrcWorkarounds& workarounds() { return parts_.workarounds; }
  void set_unlocked(bool unlocked);
  void set_playing(bool playing);
  void reconfigure();
  bool send_upstream(GstEvent* event);

  // While nothing streams.
  void start();
  void stop();

  // For the streaming thread.
  SourceStream& stream() { return *stream_; }

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(parts_.base); }
  void leave();
  void warn(const std::string& text, Origin origin);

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
