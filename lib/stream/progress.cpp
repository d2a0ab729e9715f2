// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/progress.h"

namespace cudaipc {

void Progress::Published::add(uint64_t number, const wire::FrameOrigin& origin) {
  if (std::ranges::count(numbers, number) == 0)
    numbers.push_back(number);
  thread = std::this_thread::get_id();
  if (number > newest) {
    newest = number;
    newest_origin = origin;
  }
}

std::shared_ptr<void> Progress::open(uint64_t number, const wire::Frame& frame) {
  std::shared_ptr<void> ticket(this, [self = shared_from_this(), number](void*) {
    try {
      std::unique_lock lock(self->mutex_);
      self->open_.erase(number);
      for (auto& [follower, published] : self->followers_)
        std::erase(published.numbers, number);
      self->tell(std::move(lock));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      // The next frame says as much.
    }
  });
  const std::lock_guard lock(mutex_);
  open_.emplace(number, Open{frame.origin, passed_});
  passed_ = {frame.origin.stream, frame.passed};
  return ticket;
}

void Progress::note_passed(const wire::FrameOrigin& origin) {
  std::unique_lock lock(mutex_);
  passed_ = origin;
  // A loop keeps its last frame until the next one comes, which a join's window may not allow. A
  // thread that is here is not working on that frame.
  for (auto& [follower, published] : followers_) {
    for (const auto& [number, frame] : open_) {
      if (published.thread == std::this_thread::get_id() &&
          frame.origin.frame + furthest_reordering <= origin.frame)
        published.add(number, frame.origin);
    }
  }
  tell(std::move(lock));
}

void Progress::follow(const WeakFollower& follower) {
  const std::lock_guard lock(mutex_);
  std::erase_if(followers_, [](const auto& known) { return known.first.expired(); });
  followers_.try_emplace(follower);
}

wire::Sequence Progress::passed_with(const WeakFollower& follower, uint64_t number,
                                     const wire::FrameOrigin& origin) {
  const std::lock_guard lock(mutex_);
  Published published = followers_[follower];
  published.add(number, origin);
  const wire::FrameOrigin passed = passed_for(published);
  return passed.stream == origin.stream ? passed.frame : 0;
}

void Progress::note_published(const WeakFollower& follower, uint64_t number,
                              const wire::FrameOrigin& origin) {
  std::unique_lock lock(mutex_);
  followers_[follower].add(number, origin);
  tell(std::move(lock));
}

wire::FrameOrigin Progress::passed_for(const Published& published) const {
  for (const auto& [number, frame] : open_) {
    const bool is_overtaken =
        number < published.newest &&
        (frame.origin.stream != published.newest_origin.stream ||
         frame.origin.frame + furthest_reordering <= published.newest_origin.frame);
    if (!is_overtaken && std::ranges::count(published.numbers, number) == 0)
      return frame.passed_before;
  }
  return passed_;
}

void Progress::tell(std::unique_lock<std::mutex> lock) {
  std::vector<std::pair<WeakFollower, wire::FrameOrigin>> news;
  news.reserve(followers_.size());
  for (const auto& [follower, published] : followers_)
    news.emplace_back(follower, passed_for(published));
  lock.unlock();
  for (const auto& [follower, passed] : news) {
    if (const std::shared_ptr<Follower> alive = passed.stream != 0 ? follower.lock() : nullptr)
      alive->note_passed(passed);
  }
}

}  // namespace cudaipc
