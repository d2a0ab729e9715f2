// SPDX-License-Identifier: LGPL-2.1-or-later
#pragma once

#include "status/survey.h"

namespace cudaipc {

// An array on one line. docs/command.md gives the fields.
std::string as_json(std::span<const Reading> readings);

}  // namespace cudaipc
