// SPDX-License-Identifier: LGPL-2.1-or-later
// The subcommands. Each returns the exit status, and throws Errc::invalid for bad usage.
#pragma once

#include <span>
#include <string_view>

namespace cudaipc::command {

using Arguments = std::span<const std::string_view>;

int doctor(Arguments arguments);
int snapshot(Arguments arguments);
int stat(Arguments arguments);

}  // namespace cudaipc::command
