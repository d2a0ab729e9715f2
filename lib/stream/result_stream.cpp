// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/result_stream.h"

#include "consumer/signals.h"
#include "stream/progress.h"

namespace cudaipc {
namespace {

// These leave room in the link's window for the results that the user's frames still hold.
constexpr size_t most_results = 48;
constexpr size_t most_strangers = 8;
// A stage that serves many cameras has sent a result for each by then.
constexpr Duration patience_with_strangers = std::chrono::milliseconds(500);

ConsumerOptions options_for_results(const std::string& address, ConsumerOptions options) {
  // The results of a file must all come, unless its frames need not.
  const bool takes_all =
      options.lossless.value_or(!options.buffer_size) && options.results_wait_ns > 0;
  options.address = address;
  options.lossless = takes_all ? std::nullopt : std::optional(false);
  options.buffer_size.reset();
  options.taking = options.wants_results_only = true;
  options.forward_eos = false;
  options.window = wire::max_window;
  options.connection_timeout = options.busy_poll = options.wake_ahead = {};
  options.max_rate = 0;
  options.observer = [observer = std::move(options.observer), address](ConsumerNotice notice) {
    notice.text = cat("the result stream ", quote(address), ": ", notice.text);
    if (observer && notice.kind == ConsumerNotice::Kind::warning)
      observer(std::move(notice));
  };
  return options;
}

}  // namespace

ResultStream::ResultStream(std::string address, const ConsumerOptions& camera, Warn warn)
    : address_(std::move(address)),
      warn_(std::move(warn)),
      connection_timeout_(camera.connection_timeout),
      link_(options_for_results(address_, camera)) {}

[[gnu::hot]] Time ResultStream::catch_up(const Goal& goal) {
  const auto& [origin, since, is_live, wait] = goal;
  follow(origin.stream);
  using Kind = Consumer::Delivery::Kind;
  while (link_.has_news() && !has_passed(origin)) {
    if (const Kind kind = read(Consumer::at_once); kind != Kind::frame && kind != Kind::event)
      break;
  }
  const bool never_waits = is_live && wait == Duration::zero() && !stranger_since_;
  if (never_waits || has_failed_ || has_passed(origin))
    return {};

  // A file's frames all arrive early, so they wait for as long as the stream keeps coming on.
  const Time start = is_live ? since : std::max(since, last_progress_);
  const Time limit = wait > Duration::zero() ? deadline_after(wait, start) : Time();
  if (stranger_since_ && Clock::now() >= *stranger_since_ + patience_with_strangers) {
    warn_of_stranger();
    return {};
  }
  if (is_there_)
    return stranger_since_ ? std::min(limit, *stranger_since_ + patience_with_strangers) : limit;
  // A model begins to read a file before we have found its own address.
  if (!is_live && *expected_until_ != Time() && Clock::now() >= *expected_until_) {
    expected_until_ = Time();
    warn_(cat("going on without the result stream ", quote(address_),
              ", which has not come within ", seconds(connection_timeout_),
              " s; start it first, or raise connection-timeout"));
  }
  return is_live ? Time() : std::min(limit, *expected_until_);
}

[[gnu::hot]] void ResultStream::follow(uint64_t stream) {
  if (!expected_until_)
    expected_until_ = deadline_after(connection_timeout_);
  if (stream == stream_)
    return;
  former_stream_ = std::exchange(stream_, stream);
  is_fed_ = passed_.contains(stream);
  stranger_since_.reset();
}

[[gnu::hot]] bool ResultStream::has_passed(const wire::FrameOrigin& origin) const {
  const auto passed = passed_.find(origin.stream);
  return (passed != passed_.end() && passed->second >= origin.frame) ||
         std::ranges::any_of(
             results_, [&](const Frame& result) { return result.description.origin == origin; });
}

bool ResultStream::seems_unfed() const {
  const Duration patience = connection_timeout_ > Duration::zero()
                                ? connection_timeout_
                                : ConsumerOptions().connection_timeout;
  return is_there_ && !is_fed_ && Clock::now() >= deadline_after(patience, last_progress_);
}

bool ResultStream::await_news(Time deadline) {
  return read(deadline) != Consumer::Delivery::Kind::interrupted;
}

// What is wrong with a model must not end the video.
[[gnu::hot]] Consumer::Delivery::Kind ResultStream::read(Time deadline) try {
  using Kind = Consumer::Delivery::Kind;
  if (has_failed_)
    return Kind::end;
  Consumer::Delivery delivery = link_.receive(deadline);
  if (delivery.kind == Kind::frame) {
    take(std::move(delivery.frame));
  } else if (delivery.kind == Kind::end) {
    has_failed_ = true;
  } else if (delivery.event.key == PassedSignal::key) {
    note_passed(wire::unpack<PassedSignal>(delivery.event.payload).origin);
  } else if (delivery.event.key == PresenceSignal::key) {
    is_there_ = wire::unpack<PresenceSignal>(delivery.event.payload).is_there;
    expected_until_ = Time();
    is_fed_ = false;
    last_progress_ = Clock::now();
  }
  return delivery.kind;
} catch (const Error& error) {
  has_failed_ = true;
  link_.leave();
  warn_(cat("going on without the result stream ", quote(address_), ": ", error.what()));
  return Consumer::Delivery::Kind::end;
}

[[gnu::hot]] void ResultStream::take(Frame&& result) {
  check_result(result.description);
  const wire::FrameOrigin origin = result.description.origin;
  is_there_ = true;
  if (origin.stream != stream_ && origin.stream != former_stream_ && !passed_.contains(stream_) &&
      !stranger_since_)
    stranger_since_ = Clock::now();
  note_passed({origin.stream, result.description.passed});
  if (result.description.tensors.empty())
    results_.emplace_back().description = std::move(result.description);
  else
    results_.push_back(std::move(result));

  // Those of another origin may be for the camera's next stream, whose frames are still to come.
  const auto is_stranger = [this](const Frame& kept) {
    return kept.description.origin.stream != stream_;
  };
  if (std::cmp_greater(std::ranges::count_if(results_, is_stranger), most_strangers))
    results_.erase(std::ranges::find_if(results_, is_stranger));
  if (results_.size() > most_results)
    results_.pop_front();
}

[[gnu::hot]] void ResultStream::note_passed(const wire::FrameOrigin& origin) {
  if (passed_.size() >= wire::max_pools)
    std::erase_if(passed_, [this](const auto& known) { return known.first != stream_; });
  wire::Sequence& passed = passed_[origin.stream];
  passed = std::max(passed, origin.frame);
  if (origin.stream == stream_) {
    stranger_since_.reset();
    is_fed_ = true;
    last_progress_ = Clock::now();
  }
}

[[gnu::hot]] Result ResultStream::result_for(const wire::Frame& frame, Duration max_age) {
  // Behind a decoder the numbers are in another order than the pictures.
  const auto place_of = [](const wire::Frame& of) {
    return std::pair(of.origin_time, of.origin.frame);
  };
  const auto newest = [&] {
    const Frame* best = nullptr;
    for (const Frame& result : results_) {
      const wire::Frame& its = result.description;
      if (its.origin.stream == stream_ && place_of(its) <= place_of(frame) &&
          its.origin.frame < frame.origin.frame + furthest_reordering &&
          (its.origin == frame.origin ||
           (max_age > Duration::zero() &&
            frame.origin_time - its.origin_time <= max_age.count())) &&
          (!best || place_of(its) > place_of(best->description)))
        best = &result;
    }
    return best;
  };
  const Frame* best = newest();
  const wire::FrameOrigin kept = best ? best->description.origin : wire::FrameOrigin();
  const auto spent = std::erase_if(results_, [&](const Frame& result) {
    const wire::Frame& its = result.description;
    if (its.origin.stream != stream_)
      return its.origin.stream == former_stream_;
    return its.origin != kept && its.origin.frame < frame.origin.frame &&
           (its.origin_time <= frame.origin_time ||
            its.origin.frame + furthest_reordering < frame.origin.frame);
  });
  best = spent > 0 ? newest() : best;
  if (!best)
    return {{address_}};
  const int64_t least = best->description.origin == frame.origin ? 0 : 1;
  return {{address_, std::max(frame.origin_time - best->description.origin_time, least)}, best};
}

void ResultStream::finish() {
  if (stranger_since_)
    warn_of_stranger();
  results_.clear();
  link_.leave();
}

void ResultStream::warn_of_stranger() {
  warn_(cat("the result stream ", quote(address_),
            " comes from another origin than these frames, so none of its results is used; feed it "
            "from the same camera, and have it forward each frame or give it as `like`"));
}

}  // namespace cudaipc
