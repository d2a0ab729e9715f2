// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stat_output.h"

#include <cmath>
#include <iomanip>

#include "os/text.h"

namespace cudaipc::command {
namespace {

bool is_described(const wire::Stream& stream) {
  return stream.is_raw_video() || !stream.caps.empty();
}

// A producer without GStreamer sends no caps for raw video.
std::string caps_of(const wire::Stream& stream) {
  if (!stream.caps.empty() || !stream.is_raw_video())
    return stream.caps;
  return cat("video/x-raw, format=", stream.format, ", width=", stream.width,
             ", height=", stream.height, ", framerate=", stream.rate_numerator, '/',
             stream.rate_denominator);
}

std::string fixed(double number, int digits) {
  return cat(std::fixed, std::setprecision(digits), number);
}

double age_of(const wire::Status& status) {
  return static_cast<double>(status.last_frame_age_ns) / 1e9;
}

const char* mode_of(const wire::ConsumerStatus& consumer) {
  if (consumer.stalled)
    return "lossless, stalled";
  return consumer.lossless ? "lossless" : "lossy";
}

const char* route_text(Route route) {
  switch (route) {
    case Route::in_place:
      return "in place";
    case Route::download:
      return "downloaded to host memory";
    case Route::upload:
      return "downloaded, and uploaded to its GPU";
    case Route::peer:
      return "copied to its GPU by peer access";
  }
  return "by an unknown route";
}

bool has_pool_type(const wire::Status& status) {
  return status.pool_type != PoolType::automatic;
}

std::string status_text(const wire::Status& status) {
  const Location& location = status.stream.location;
  std::string text = "  caps      none yet\n";
  if (is_described(status.stream)) {
    text = cat("  caps      ", printable(caps_of(status.stream)), "\n  memory    ",
               location.backend == Backend::cuda ? name_of(location) : "host", '\n');
  }
  text += cat("  frames    ", status.frames, " at ", fixed(status.frames_per_second, 1), "/s, ",
              status.skipped, " skipped, ", status.copied, " copied");
  if (status.last_frame_age_ns != wire::none)
    text += cat(", the last ", fixed(age_of(status), 3), " s ago");
  text += cat("\n  pool      ", fixed(static_cast<double>(status.pool_bytes) / wire::mebibyte, 1),
              " MiB in ", status.slots, " slots, ", status.held, " held",
              has_pool_type(status) ? cat(", ", name_of(status.pool_type)) : "", '\n');
  for (const wire::ConsumerStatus& c : status.consumers) {
    text += cat("  consumer  '", printable(c.name), "' (uid ", c.uid, ", ", mode_of(c), "): holds ",
                c.held, " of ", c.window, ", ", c.frames, " frames, ", c.skipped, " skipped, ",
                route_text(c.route), '\n');
  }
  return text;
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\')
      quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

class JsonObject {
 public:
  // `value` is a number, a bool, or already JSON.
  template <class T>
  JsonObject& add(const char* key, const T& value) {
    members_ += cat(members_.empty() ? "" : ",", '"', key, "\":", std::boolalpha, value);
    return *this;
  }
  std::string text() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

template <class Items, class Convert>
std::string json_array(const Items& items, Convert convert) {
  std::string text;
  for (const auto& item : items)
    text += (text.empty() ? "" : ",") + convert(item);
  return '[' + text + ']';
}

std::string consumer_json(const wire::ConsumerStatus& consumer) {
  return JsonObject()
      .add("name", json_string(consumer.name))
      .add("uid", consumer.uid)
      .add("lossless", consumer.lossless)
      .add("stalled", consumer.stalled)
      .add("window", consumer.window)
      .add("held", consumer.held)
      .add("frames", consumer.frames)
      .add("skipped", consumer.skipped)
      .add("route", json_string(name_of(consumer.route)))
      .text();
}

std::string reading_json(const Reading& reading) {
  const auto when = [](bool is_known, const std::string& json) { return is_known ? json : "null"; };
  JsonObject object;
  object.add("address", json_string(reading.address))
      .add("ok", reading.problem.empty())
      .add("problem", when(!reading.problem.empty(), json_string(reading.problem)));
  if (!reading.status)
    return object.text();

  const wire::Status& status = *reading.status;
  const Location& location = status.stream.location;
  return object.add("caps", when(is_described(status.stream), json_string(caps_of(status.stream))))
      .add("backend", when(is_described(status.stream), json_string(name_of(location.backend))))
      .add("gpu", when(location.backend == Backend::cuda, json_string(name_of(location))))
      .add("frames", status.frames)
      .add("rate",
           when(std::isfinite(status.frames_per_second), fixed(status.frames_per_second, 3)))
      .add("age", when(status.last_frame_age_ns != wire::none, fixed(age_of(status), 6)))
      .add("skipped", status.skipped)
      .add("copied", status.copied)
      .add("pool_type", when(has_pool_type(status), json_string(name_of(status.pool_type))))
      .add("pool_bytes", status.pool_bytes)
      .add("slots", status.slots)
      .add("held", status.held)
      .add("consumers", json_array(status.consumers, consumer_json))
      .text();
}

}  // namespace

std::string as_text(std::span<const Reading> readings) {
  std::string text;
  for (const Reading& reading : readings) {
    text += printable(reading.address) + '\n';
    if (!reading.problem.empty())
      text += cat("  PROBLEM   ", printable(reading.problem), '\n');
    if (reading.status)
      text += status_text(*reading.status);
  }
  return text;
}

std::string as_json(std::span<const Reading> readings) {
  return json_array(readings, reading_json) + '\n';
}

}  // namespace cudaipc::command
