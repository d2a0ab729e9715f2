// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/omissions.h"

#include "common/report.h"

namespace cudaipc::gst {

void Omissions::note(const char* kind, std::string_view name, const char* why, Origin origin) {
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

void Omissions::forget() {
  const std::lock_guard lock(mutex_);
  noted_.clear();
}

}  // namespace cudaipc::gst
