// SPDX-License-Identifier: LGPL-2.1-or-later
// The log of the links that a program opens through the C API.
#pragma once

#include "os/log.h"

namespace cudaipc::api {

// Its lines start with the end's role and its address.
Log log_for(const char* role, const char* address);

}  // namespace cudaipc::api
