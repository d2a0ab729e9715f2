// SPDX-License-Identifier: LGPL-2.1-or-later
// The host backend: a pool is a sealed memfd, and a slot is an offset into it.
#pragma once

#include "memory/device.h"

namespace cudaipc {

std::shared_ptr<Device> host_device();

}  // namespace cudaipc
