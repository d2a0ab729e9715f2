// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps a link's warnings until the application asks for them.
#pragma once

#include <deque>
#include <mutex>
#include <string>

namespace cudaipc::api {

class Warnings {
 public:
  // For a producer's or a consumer's options. The link must not outlive us.
  auto observer() {
    return [this](auto notice) {
      if (notice.kind == decltype(notice.kind)::warning)
        this->add(std::move(notice.text));
    };
  }

  void add(std::string text) {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == most)
      waiting_.pop_front();
    waiting_.push_back(std::move(text));
  }

  // Null if there is none. Valid until the next call.
  const char* take() noexcept {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty())
      return nullptr;
    taken_ = std::move(waiting_.front());
    waiting_.pop_front();
    return taken_.c_str();
  }

 private:
  static constexpr size_t most = 64;  // The application may never ask.

  std::mutex mutex_;  // Guards all that follows. It is taken after the link's mutex, and last.
  std::deque<std::string> waiting_;
  std::string taken_;
};

}  // namespace cudaipc::api
