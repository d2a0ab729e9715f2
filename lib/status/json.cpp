// SPDX-License-Identifier: LGPL-2.1-or-later
#include "status/json.h"

#include <cmath>

#include "status/facts.h"

namespace cudaipc {
namespace {

using namespace facts;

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

std::string when(bool is_known, const std::string& json) {
  return is_known ? json : "null";
}

std::string tally_json(const wire::Tally& tally) {
  return JsonObject().add("count", tally.count).add("seconds", in_seconds(tally.total_ns)).text();
}

std::string upstream_json(const wire::Upstream& upstream) {
  return JsonObject()
      .add("address", in_quotes(upstream.address))
      .add("id", when(upstream.consumer != 0, cat(upstream.consumer)))
      .text();
}

std::string consumer_json(const wire::ConsumerStatus& consumer) {
  return JsonObject()
      .add("id", consumer.id)
      .add("version", when(!consumer.release.empty(), in_quotes(consumer.release)))
      .add("name", in_quotes(consumer.name))
      .add("uid", consumer.uid)
      .add("lossless", consumer.lossless)
      .add("stalled", consumer.stalled)
      .add("window", consumer.window)
      .add("held", consumer.held)
      .add("frames", consumer.frames)
      .add("skipped", consumer.skipped)
      .add("route", in_quotes(name_of(consumer.route)))
      .add("holds", when(has_times(consumer), tally_json(consumer.holds)))
      .add("fence_waits", when(has_times(consumer), tally_json(consumer.fence_waits)))
      .add("oldest_hold",
           when(consumer.oldest_hold_ns != wire::none, in_seconds(consumer.oldest_hold_ns, 6)))
      .text();
}

std::string reading_json(const Reading& reading) {
  JsonObject object;
  object.add("address", in_quotes(reading.address))
      .add("ok", reading.problem.empty())
      .add("problem", when(!reading.problem.empty(), in_quotes(reading.problem)));
  if (!reading.status)
    return object.text();

  const wire::Status& status = *reading.status;
  const Location& location = status.stream.location;
  return object.add("caps", when(is_described(status.stream), in_quotes(caps_of(status.stream))))
      .add("backend", when(is_described(status.stream), in_quotes(name_of(location.backend))))
      .add("gpu", when(location.backend == Backend::cuda, in_quotes(name_of(location))))
      .add("frames", status.frames)
      .add("rate",
           when(std::isfinite(status.frames_per_second), fixed(status.frames_per_second, 3)))
      .add("age",
           when(status.last_frame_age_ns != wire::none, in_seconds(status.last_frame_age_ns, 6)))
      .add("skipped", status.skipped)
      .add("copied", status.copied)
      .add("pool_type", when(has_pool_type(status), in_quotes(name_of(status.pool_type))))
      .add("pool_bytes", status.pool_bytes)
      .add("slots", status.slots)
      .add("held", status.held)
      .add("version", when(!status.release.empty(), in_quotes(status.release)))
      .add("fence_waits", when(has_times(status), tally_json(status.fence_waits)))
      .add("downloads", when(has_times(status), tally_json(status.downloads)))
      .add("upstreams", json_array(status.upstreams, upstream_json))
      .add("consumers", json_array(status.consumers, consumer_json))
      .text();
}

}  // namespace

std::string as_json(std::span<const Reading> readings) {
  return json_array(readings, reading_json) + '\n';
}

}  // namespace cudaipc
