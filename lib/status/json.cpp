// SPDX-License-Identifier: LGPL-2.1-or-later
#include "status/json.h"

#include <nlohmann/json.hpp>

#include "status/facts.h"

namespace cudaipc {
namespace {

// A number that is not finite comes out as null. Text must be valid UTF-8, as printable text is.
using Json = nlohmann::ordered_json;

Json when(bool is_known, std::string_view text) {
  return is_known ? Json(printable(text)) : Json();
}

Json seconds_json(uint64_t nanoseconds) {
  return nanoseconds == wire::none ? Json() : Json(static_cast<double>(nanoseconds) / 1e9);
}

Json json_of(const wire::Tally& tally) {
  return {{"count", tally.count}, {"seconds", seconds_json(tally.total_ns)}};
}

Json json_of(const wire::Upstream& upstream) {
  return {{"address", printable(upstream.address)}, {"id", upstream.consumer}};
}

Json json_of(const wire::ConsumerStatus& consumer) {
  return {{"id", consumer.id},
          {"version", printable(consumer.release)},
          {"name", printable(consumer.name)},
          {"uid", consumer.uid},
          {"lossless", consumer.lossless},
          {"stalled", consumer.stalled},
          {"window", consumer.window},
          {"held", consumer.held},
          {"passed_on", consumer.passed_on},
          {"frames", consumer.frames},
          {"skipped", consumer.skipped},
          {"route", name_of(consumer.route)},
          {"holds", json_of(consumer.holds)},
          {"fence_waits", json_of(consumer.fence_waits)},
          {"oldest_hold", seconds_json(consumer.oldest_hold_ns)}};
}

Json json_of(const Reading& reading);

Json list_of(const auto& items) {
  Json list = Json::array();
  for (const auto& item : items)
    list.push_back(json_of(item));
  return list;
}

Json json_of(const Reading& reading) {
  Json object{{"address", printable(reading.address)},
              {"ok", reading.problem.empty()},
              {"problem", when(!reading.problem.empty(), reading.problem)}};
  if (!reading.status)
    return object;

  const wire::Status& status = *reading.status;
  const Location& location = status.stream.location;
  const bool is_described = facts::is_described(status.stream);
  object.update({{"caps", when(is_described, facts::caps_of(status.stream))},
                 {"backend", when(is_described, name_of(location.backend))},
                 {"gpu", when(location.backend == Backend::cuda, name_of(location))},
                 {"frames", status.frames},
                 {"rate", status.frames_per_second},
                 {"age", seconds_json(status.last_frame_age_ns)},
                 {"skipped", status.skipped},
                 {"copied", status.copied},
                 {"pool_type", when(facts::has_pool_type(status), name_of(status.pool_type))},
                 {"pool_bytes", status.pool_bytes},
                 {"slots", status.slots},
                 {"held", status.held},
                 {"version", printable(status.release)},
                 {"fence_waits", json_of(status.fence_waits)},
                 {"downloads", json_of(status.downloads)},
                 {"upstreams", list_of(status.upstreams)},
                 {"consumers", list_of(status.consumers)}});
  return object;
}

}  // namespace

std::string as_json(std::span<const Reading> readings) {
  return list_of(readings).dump() + '\n';
}

}  // namespace cudaipc
