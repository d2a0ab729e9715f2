// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stat_output.h"
#include "status/facts.h"

namespace cudaipc::command {
namespace {

using namespace facts;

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

// Nothing, until it has happened.
std::string mean_of(const char* what, const wire::Tally& tally) {
  if (tally.count == 0)
    return {};
  const double mean_ns = static_cast<double>(tally.total_ns) / static_cast<double>(tally.count);
  return cat(", ", what, ' ', fixed(mean_ns / 1e6, 3), " ms");
}

std::string consumer_text(const wire::ConsumerStatus& c) {
  return cat(
      "  consumer  '", printable(c.name), "' (uid ", c.uid, ", ", mode_of(c), "): holds ", c.held,
      " of ", c.window, c.passed_on > 0 ? cat(" and has passed on ", c.passed_on) : "", ", ",
      c.frames, " frames, ", c.skipped, " skipped, ", route_text(c.route), "\n            id ",
      c.id, ", version ", printable(c.release), mean_of("mean hold", c.holds),
      mean_of("mean fence wait", c.fence_waits),
      c.oldest_hold_ns == wire::none ? ""
                                     : cat(", oldest hold ", in_seconds(c.oldest_hold_ns, 3), " s"),
      '\n');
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
    text += cat(", the last ", in_seconds(status.last_frame_age_ns, 3), " s ago");
  text += cat("\n  pool      ", fixed(static_cast<double>(status.pool_bytes) / wire::mebibyte, 1),
              " MiB in ", status.slots, " slots, ", status.held, " held",
              has_pool_type(status) ? cat(", ", name_of(status.pool_type)) : "", '\n');
  text += cat("  producer  version ", printable(status.release),
              mean_of("mean fence wait", status.fence_waits),
              mean_of("mean download", status.downloads), '\n');
  for (const wire::Upstream& upstream : status.upstreams) {
    text += cat("  upstream  ", printable(upstream.address), ", as its consumer with id ",
                upstream.consumer, '\n');
  }
  for (const wire::ConsumerStatus& consumer : status.consumers)
    text += consumer_text(consumer);
  return text;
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

}  // namespace cudaipc::command
