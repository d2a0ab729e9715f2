// SPDX-License-Identifier: LGPL-2.1-or-later
// Makes it safe to throw when the process has run out of descriptors.
//
// Where GStreamer links libunwind, as Debian's does, that library carries every exception of the
// process. It opens a pipe the first time, to probe addresses with, and aborts if it cannot. So we
// throw once as the library loads.

namespace {

[[gnu::constructor]] void warm_up() {
  struct Trial {};
  try {
    throw Trial();
  } catch (const Trial&) {
    return;
  }
}

}  // namespace
