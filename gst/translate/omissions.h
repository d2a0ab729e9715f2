// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells the application what cannot cross the link, once for each name.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "os/origin.h"

namespace cudaipc::gst {

// Thread-safe.
class Omissions {
 public:
  using Warn = std::function<void(const std::string&, Origin)>;

  explicit Omissions(Warn warn) : warn_(std::move(warn)) {}

  // `kind` is such as "meta" or "tag", and `why` completes "since ...".
  void note(const char* kind, std::string_view name, const char* why,
            Origin origin = Origin::here());
  void forget();

 private:
  const Warn warn_;
  std::mutex mutex_;  // Guards noted_. No other lock is taken under it.
  std::set<std::string> noted_;
};

inline constexpr const char* is_local = "it has no meaning outside its process";
inline constexpr const char* is_too_large = "it exceeds the limit of 16 MiB";
inline constexpr const char* is_unknown_here = "this process cannot rebuild it";

}  // namespace cudaipc::gst
