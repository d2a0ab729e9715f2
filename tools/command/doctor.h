// SPDX-License-Identifier: LGPL-2.1-or-later
// The checks of cudaipc doctor.
#pragma once

#include <string>
#include <vector>

namespace cudaipc::command {

struct Finding {
  enum class Verdict { ok, skipped, limited, failed };
  Verdict verdict;
  std::string check;
  std::string text;
  std::string fix;
};

std::vector<Finding> check_sharing();
std::vector<Finding> check_elements();

}  // namespace cudaipc::command
