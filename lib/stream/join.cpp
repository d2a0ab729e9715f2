// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/join.h"
#include "consumer/signals.h"

namespace cudaipc {
namespace {

// How often a waiting frame looks whether those behind it are about to overflow the window.
constexpr Duration look_interval = std::chrono::milliseconds(20);
constexpr Duration remarkable_wait = std::chrono::seconds(10);
constexpr size_t most_warnings = 64;

}  // namespace

Join::Join(Consumer& camera, const ConsumerOptions& cameras_options, const JoinOptions& options)
    : camera_(camera),
      results_wait_ns_(cameras_options.results_wait_ns),
      max_age_(options.results_max_age),
      observer_(cameras_options.observer),
      log_(cameras_options.log) {
  for (const std::string& address : options.results)
    streams_.emplace_back(address, cameras_options, warn_);
}

[[gnu::hot]] Consumer::Delivery Join::receive(Time deadline) {
  using Kind = Consumer::Delivery::Kind;
  const bool is_new = !pending_;
  if (is_new)
    ready_.prepare(results_, warn_);
  // Every return names it, so that it is never moved.
  Consumer::Delivery delivery =
      is_new ? next_of_camera(deadline) : *std::exchange(pending_, std::nullopt);
  if (is_new) {
    next_look_ = never;
    const std::optional<Goal> goal = goal_of(delivery);
    if (!goal)
      return delivery;
    goal_ = *goal;
  }
  if (!await_results(delivery, deadline))
    return delivery;

  next_look_ = Time();  // The camera has told of the frames behind this one long ago.
  if (delivery.kind != Kind::frame)
    return delivery;
  results_.clear();
  for (ResultStream& stream : streams_)
    results_.push_back(stream.result_for(delivery.frame.description, max_age_));
  ready_.attach(results_, delivery.frame, warn_);
  return delivery;
}

[[gnu::hot]] bool Join::await_results(Consumer::Delivery& delivery, Time deadline) try {
  using Kind = Consumer::Delivery::Kind;
  for (Waiting waiting; (waiting = what_to_wait_for(delivery.frame)).stream;) {
    const bool is_late = Clock::now() >= deadline;
    if (is_late)
      watch(waiting);
    if (is_late || !waiting.stream->await_news(std::min(waiting.until, deadline))) {
      pending_ = std::exchange(delivery, {.kind = is_late ? Kind::timed_out : Kind::interrupted});
      return false;
    }
  }
  waiting_since_.reset();
  watch({});
  return true;
} catch (const std::exception&) {
  pending_ = std::move(delivery);
  throw;
}

// However the camera's stream ends, the models must not go on waiting for us.
[[gnu::hot]] Consumer::Delivery Join::next_of_camera(Time deadline) try {
  Consumer::Delivery next = camera_.receive(deadline);
  if (next.kind == Consumer::Delivery::Kind::end)
    std::ranges::for_each(streams_, &ResultStream::finish);
  return next;
} catch (const Error&) {
  std::ranges::for_each(streams_, &ResultStream::finish);
  throw;
}

// The results of a file's frames that we do not get must be read too, or they would fill their
// link.
[[gnu::hot]] std::optional<Goal> Join::goal_of(const Consumer::Delivery& delivery) {
  if (const Frame& frame = delivery.frame) {
    const bool is_live = frame.terms->is_live;
    return Goal{frame.description.origin, frame.arrived(), is_live,
                wire::results_wait(results_wait_ns_, is_live)};
  }
  if (delivery.event.key != PassedSignal::key || camera_.stats().terms->is_live)
    return std::nullopt;
  return Goal{wire::unpack<PassedSignal>(delivery.event.payload).origin, Clock::now(), false,
              wire::results_wait(results_wait_ns_, false)};
}

[[gnu::hot]] Join::Waiting Join::what_to_wait_for(const Frame& frame) {
  Waiting waiting;
  for (ResultStream& stream : streams_) {
    const Time until = stream.catch_up(goal_);
    if (!waiting.stream && until != Time() && Clock::now() < until &&
        is_worth_waiting(frame, stream))
      waiting = {&stream, until};
  }
  if (!waiting.stream)
    return {};

  const Time now = Clock::now();
  waiting_since_ = waiting_since_.value_or(now);
  if (now >= *waiting_since_ + remarkable_wait) {
    warn_once(
        cat("a frame has waited for ", seconds(remarkable_wait), " s for the result stream ",
            quote(waiting.stream->address()),
            "; have that stage publish or release each frame that it takes, or set results-wait"));
  }
  const Upstream* producer = frame ? frame.upstream().get() : nullptr;
  if (producer && producer->patience > Duration::zero() && now >= next_word_) {
    producer->reply(wire::Waiting{});
    next_word_ = now + producer->patience / 4;
  }
  waiting.until = std::min(waiting.until, now + look_interval);
  return waiting;
}

// With our window full a camera would drop frames, and a file would stand still, which a stage that
// has had no frame yet could not end.
bool Join::is_worth_waiting(const Frame& frame, const ResultStream& stream) {
  if (!goal_.is_live && !stream.seems_unfed())
    return true;
  if (frame && !camera_.stats().window_is_nearly_full)
    return true;
  if (!goal_.is_live) {
    warn_once(cat("going on without the result stream ", quote(stream.address()),
                  " until it publishes, which it has not done within connection-timeout; count it "
                  "in the file's min-clients, and have it publish its first frame"));
  }
  return false;
}

int Join::ready_fd() {
  if (!readiness_) {
    readiness_ = std::make_unique<Readiness>();
    readiness_->poller.watch(readiness_->alarm.fd());
    watch({.until = pending_ ? Clock::now() : never});
  }
  return readiness_->poller.fd();
}

// The frames behind a waiting one are no news.
[[gnu::hot]] void Join::watch(const Waiting& waiting) {
  next_look_ = waiting.until;
  if (!readiness_)
    return;
  readiness_->alarm.set(waiting.until);
  const int wanted = (waiting.stream ? waiting.stream->link() : camera_).ready_fd();
  if (wanted == readiness_->watched)
    return;
  readiness_->poller.watch(wanted);
  readiness_->poller.forget(std::exchange(readiness_->watched, wanted));
}

void Join::set_interrupted(bool interrupted) {
  for (ResultStream& stream : streams_)
    stream.link().set_interrupted(interrupted);
}

void Join::leave() {
  for (ResultStream& stream : streams_)
    stream.link().leave();
}

void Join::warn_once(std::string text) {
  if (warnings_.size() >= most_warnings || !warnings_.insert(text).second)
    return;
  CUDAIPC_LOG(log_, warning, text);
  if (observer_)
    observer_({ConsumerNotice::Kind::warning, std::move(text), Origin::here()});
}

}  // namespace cudaipc
