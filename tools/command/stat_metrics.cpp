// SPDX-License-Identifier: LGPL-2.1-or-later
// Prometheus's text format. docs/monitoring.md lists the metrics.

#include <map>

#include "stat_output.h"
#include "status/facts.h"

namespace cudaipc::command {
namespace {

using namespace facts;

// The format wants the samples of a metric together, and no series twice.
class Metrics {
 public:
  // The series that follow have these labels.
  void describe(std::string labels) { labels_ = std::move(labels); }

  template <class Value>
  void gauge(const char* name, const char* help, const Value& value) {
    add(name, "gauge", help, "", labels_, cat(value));
  }
  void counter(const char* name, const char* help, uint64_t value) {
    add(name, "counter", help, "", labels_, cat(value));
  }
  void summary(const char* name, const char* help, const wire::Tally& tally) {
    add(name, "summary", help, "_sum", labels_, in_seconds(tally.total_ns));
    add(name, "summary", help, "_count", labels_, cat(tally.count));
  }
  void info(const char* name, const char* help, const std::string& more_labels) {
    add(name, "gauge", help, "", labels_ + more_labels, "1");
  }

  std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += family.heading;
      for (const auto& [series, value] : family.samples)
        text += cat(series, ' ', value, '\n');
    }
    return text;
  }

 private:
  struct Family {
    std::string heading;
    std::map<std::string, std::string> samples;
  };

  void add(const char* short_name, const char* type, const char* help, const char* suffix,
           const std::string& labels, const std::string& value) {
    const std::string name = cat("cudaipc_", short_name);
    Family& family = families_[name];
    family.heading = cat("# HELP ", name, ' ', help, "\n# TYPE ", name, ' ', type, '\n');
    family.samples.emplace(cat(name, suffix, '{', labels, '}'), value);
  }

  std::string labels_;
  std::map<std::string, Family> families_;
};

std::string in_quotes(std::string_view text) {
  return cat(std::quoted(printable(text)));
}

std::string label(const char* name, std::string_view value) {
  return cat(',', name, '=', in_quotes(value));
}

// A backslash is spelt out too. Otherwise two addresses could look alike once they are printable.
std::string address_label(const std::string& address) {
  std::string distinct;
  for (const char c : address)
    distinct += c == '\\' ? "\\x5c" : std::string(1, c);
  return "address=" + in_quotes(distinct);
}

void add_producer(Metrics& out, const wire::Status& status) {
  const Location& location = status.stream.location;
  out.info("info", "The producer's version, and where its frames are.",
           label("version", status.release) +
               label("backend", is_described(status.stream) ? name_of(location.backend) : "") +
               label("gpu", location.backend == Backend::cuda ? name_of(location) : "") +
               label("pool_type", has_pool_type(status) ? name_of(status.pool_type) : ""));
  out.counter("frames_total", "Frames published.", status.frames);
  out.counter("skipped_frames_total", "Drops, summed over the consumers.", status.skipped);
  out.counter("copied_frames_total", "Frames that the producer copied.", status.copied);
  if (status.last_frame_age_ns != wire::none) {
    out.gauge("last_frame_age_seconds", "Time since the last frame.",
              in_seconds(status.last_frame_age_ns));
  }
  out.gauge("pool_bytes", "Memory in the producer's slots.", status.pool_bytes);
  out.gauge("pool_slots", "Slots in the producer's pools.", status.slots);
  out.gauge("held_slots", "Slots that consumers hold.", status.held);
  out.gauge("consumers", "Consumers connected.", status.consumers.size());
  out.summary("fence_wait_seconds", "Waits for the producer's GPU work on a frame.",
              status.fence_waits);
  out.summary("download_seconds", "Waits for a frame to reach host memory.", status.downloads);
  for (const wire::Upstream& upstream : status.upstreams) {
    out.info("upstream_info", "A producer whose frames this one passes on, and its id there.",
             label("upstream", upstream.address) + label("id", cat(upstream.consumer)));
  }
}

void add_consumer(Metrics& out, const wire::ConsumerStatus& consumer) {
  out.info("consumer_info", "The consumer's version, and how it is served.",
           label("version", consumer.release) + label("uid", cat(consumer.uid)) +
               label("lossless", cat(std::boolalpha, consumer.lossless)) +
               label("route", name_of(consumer.route)));
  out.counter("consumer_frames_total", "Frames sent to the consumer.", consumer.frames);
  out.counter("consumer_skipped_frames_total", "The consumer's drops.", consumer.skipped);
  out.gauge("consumer_held_frames", "Frames that the consumer holds.", consumer.held);
  out.gauge("consumer_passed_on_frames", "Frames that only a stage's consumers hold.",
            consumer.passed_on);
  out.gauge("consumer_window_frames", "Frames that the consumer may hold.", consumer.window);
  out.gauge("consumer_stalled", "1 while a lossless consumer is being skipped.", consumer.stalled);
  if (consumer.oldest_hold_ns != wire::none) {
    out.gauge("consumer_oldest_hold_seconds", "Age of the oldest frame that the consumer holds.",
              in_seconds(consumer.oldest_hold_ns));
  }
  out.summary("consumer_hold_seconds", "Time from a frame's arrival to its release.",
              consumer.holds);
  out.summary("consumer_fence_wait_seconds", "Waits for the consumer's GPU work on a frame.",
              consumer.fence_waits);
}

}  // namespace

std::string as_metrics(std::span<const Reading> readings) {
  Metrics out;
  for (const Reading& reading : readings) {
    const std::string address = address_label(reading.address);
    out.describe(address);
    out.gauge("up", "1 if the producer has answered.", reading.status.has_value());
    if (!reading.status)
      continue;
    add_producer(out, *reading.status);
    for (const wire::ConsumerStatus& consumer : reading.status->consumers) {
      out.describe(address + label("id", cat(consumer.id)) + label("name", consumer.name));
      add_consumer(out, consumer);
    }
  }
  return out.text();
}

}  // namespace cudaipc::command
