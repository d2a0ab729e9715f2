// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/cameras.h"

#include <sys/resource.h>
#include <cmath>
#include <map>

#include "api/alignment.h"
#include "status/survey.h"

namespace cudaipc::api {
namespace {

// Between two looks for cameras that have come, gone or failed.
constexpr Duration look_around_interval = std::chrono::milliseconds(250);
// The frames of a whole wait are kept up to this rate.
constexpr double aligned_rate = 60;
constexpr size_t least_depth = 3;
constexpr size_t most_depth = 30;
constexpr size_t most_remembered = 65536;

// A link has four descriptors, and more while its pool changes. The program needs some too.
size_t links_that_fit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return (std::max<rlim_t>(limit.rlim_cur, 128) - 64) / 5;
}

}  // namespace

Cameras::Cameras(CamerasSettings settings) : settings_(std::move(settings)) {
  ConsumerSettings& consumer = settings_.consumer;
  if (settings_.align) {
    const auto frames = static_cast<size_t>(std::ceil(seconds(settings_.wait) * aligned_rate));
    depth_ = std::clamp(frames + 1, least_depth, most_depth);
    // For ours, as many that the consumer has for us, and the user's.
    consumer.window =
        consumer.window == 0 && depth_ > least_depth ? 2 * depth_ + 4 : consumer.window;
  }
  consumer.buffer_size = consumer.buffer_size.value_or(depth_);  // Which also keeps it lossy.
  consumer.busy_poll = consumer.wake_ahead = {};
  consumer.for_link(nullptr, {});
  for (const std::string& address : settings_.listed)
    std::ignore = Address(address);
  look_around();
}

[[gnu::hot]] const Camera* Cameras::receive(Time deadline, bool hurries,
                                            std::vector<OwnedFrame>& batch) {
  for (;;) {
    const Time now = Clock::now();
    if (const Camera* starved = now >= next_look_ ? look_around() : nullptr)
      return starved;
    Time wake = std::min(deadline, next_look_);
    for (const auto& camera : cameras_) {
      camera->fetch(now);
      wake = camera->frames().empty() ? std::min(wake, camera->next_look()) : wake;
    }
    const Choice choice = choose(now, hurries && now >= deadline);
    if (choice.anchor)
      take(*choice.anchor, now, batch);
    if (choice.anchor || now >= deadline)
      return nullptr;
    std::unique_lock lock(mutex_);
    bell_.wait_until(lock, std::min(wake, choice.due), [this] { return has_rung_; });
    has_rung_ = false;
  }
}

void Cameras::ring() {
  const std::lock_guard lock(mutex_);
  has_rung_ = true;
  bell_.notify_one();
}

// The batch is built around the camera that is furthest behind, since no frame that is still to
// come can fit that one's better. But one that fits with no other must get its turn too.
[[gnu::hot]] Cameras::Choice Cameras::choose(Time now, bool hurries) {
  const auto newest = [this](size_t i) { return cameras_[i]->frames().back().time; };
  std::optional<size_t> behind;
  size_t longest = 0;
  for (size_t i = 0; i < cameras_.size(); ++i) {
    if (!cameras_[i]->frames().empty() && (!behind || newest(i) < newest(*behind)))
      behind = i;
    longest = cameras_[i]->waiting_since() < cameras_[longest]->waiting_since() ? i : longest;
  }
  if (!behind || !settings_.align)
    return {behind, never};

  const Time due = cameras_[longest]->waiting_since() + settings_.wait;
  const auto is_missing = [&](const auto& camera) {
    return camera->frames().empty() && camera->is_expected_at(newest(*behind));
  };
  if (now < due)
    return {hurries || std::ranges::none_of(cameras_, is_missing) ? behind : std::nullopt, due};
  for (const auto& camera : cameras_) {
    if (is_missing(camera))
      camera->note_absence(now);
  }
  return {longest, due};
}

[[gnu::hot]] void Cameras::take(size_t anchor, Time now, std::vector<OwnedFrame>& batch) {
  int64_t first = INT64_MIN;
  int64_t last = INT64_MAX;
  if (settings_.align) {
    std::vector<Candidate> all;
    for (size_t i = 0; i < cameras_.size(); ++i) {
      for (const Camera::Waiting& waiting : cameras_[i]->frames())
        all.push_back({waiting.time, i});
    }
    const auto group = best_group(all, cameras_.size(), anchor, settings_.align->count());
    first = group.front().time;
    last = group.back().time;
  }
  batch.reserve(cameras_.size());
  for (const auto& camera : cameras_) {
    size_t count = camera->frames().size();
    while (count > 0 &&
           (camera->frames()[count - 1].time > last || camera->frames()[count - 1].time < first))
      --count;
    if (count > 0)
      batch.push_back(camera->take(count - 1, now));
  }
}

// A producer whose file is removed goes on, so being connected is enough to stay.
std::vector<std::string> Cameras::addresses() {
  if (settings_.directory.empty())
    return settings_.listed;
  std::vector<std::string> found;
  try {
    found = sockets_in(settings_.directory);
  } catch (const Error&) {
    // The directory may come back, as its cameras may.
  }
  for (const auto& camera : cameras_) {
    const bool is_connected = camera->is_connected();
    if (!is_connected)
      camera->fetch(Clock::now());
    if (is_connected || !camera->frames().empty())
      found.push_back(camera->address());
  }
  std::ranges::sort(found);
  return found;
}

const Camera* Cameras::look_around() {
  next_look_ = Clock::now() + look_around_interval;
  const std::vector<std::string> wanted = addresses();
  std::map<std::string, std::unique_ptr<Camera>> known;
  for (auto& camera : std::exchange(cameras_, {}))
    known.emplace(camera->address(), std::move(camera));
  size_t open = 0;
  for (const std::string& address : wanted) {
    const auto [place, is_new] = known.try_emplace(address);
    if (is_new) {
      ConsumerSettings its = settings_.consumer;
      its.address = address;
      place->second = std::make_unique<Camera>(
          std::move(its), depth_, [this] { ring(); }, warnings_);
      if (gone_.erase(address) > 0)
        place->second->note_outage();
    }
    if (place->second)
      open += cameras_.emplace_back(std::move(place->second))->is_open() ? 1 : 0;
  }

  for (const auto& [address, gone] : known) {
    if (gone)
      gone->pass_warnings_on();
    if (gone && gone->has_history() && gone_.size() < most_remembered)
      gone_.insert(address);
  }

  const size_t most = links_that_fit() / (1 + settings_.consumer.join.results.size());
  const Camera* starved = nullptr;
  for (const auto& camera : cameras_) {
    if (!camera->is_open() && open++ < most)
      camera->open();
    else if (!camera->is_open())
      camera->give_up(
          cat("this process has descriptors for ", most, " cameras; raise `ulimit -n`"));
    camera->pass_warnings_on();
    starved = camera->is_starved() ? camera.get() : starved;
  }
  next_look_ = starved ? Time() : next_look_;
  return starved;
}

}  // namespace cudaipc::api
