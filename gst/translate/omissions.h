// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells the application what cannot cross the link, once for each name.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "common/report.h"
#include "os/origin.h"

namespace cudaipc::gst {

// Thread-safe.
class Omissions {
 public:
  using Warn = std::function<void(const std::string&, Origin)>;

  explicit Omissions(Warn warn) : warn_(std::move(warn)) {}

  // `kind` is such as "meta" or "tag", and `why` completes "since ...".
  void note(const char* kind, std::string_view name, const char* why,
            Origin origin = Origin::here()) {
    constexpr size_t most_names = 256;
    const std::string subject = std::string(kind) + ' ' + std::string(name.substr(0, most_names));
    std::unique_lock lock(mutex_);
    if (noted_.size() >= most_names || !noted_.insert(subject).second)
      return;
    const bool is_last = noted_.size() == most_names;
    lock.unlock();
    const std::string text = cat("the ", kind, ' ', quote(name), " cannot cross the link, since ",
                                 why, is_last ? "; that makes 256, and no more will be named" : "");
    GST_WARNING("%s", text.c_str());
    warn_(text, origin);
  }

  void forget() {
    const std::lock_guard lock(mutex_);
    noted_.clear();
  }

 private:
  const Warn warn_;
  std::mutex mutex_;  // Guards noted_. No other lock is taken under it.
  std::set<std::string> noted_;
};

inline constexpr const char* is_local = "it has no meaning outside its process";
inline constexpr const char* is_too_large = "it exceeds the limit of 16 MiB";
inline constexpr const char* is_unknown_here = "this process cannot rebuild it";

}  // namespace cudaipc::gst
