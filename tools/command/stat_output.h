// SPDX-License-Identifier: LGPL-2.1-or-later
// Producers' status for people, and for Prometheus. All that a peer wrote is escaped.
#pragma once

#include "status/survey.h"

namespace cudaipc::command {

std::string as_text(std::span<const Reading> readings);
std::string as_metrics(std::span<const Reading> readings);

}  // namespace cudaipc::command
