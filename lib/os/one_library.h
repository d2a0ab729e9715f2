// SPDX-License-Identifier: LGPL-2.1-or-later
// A process must have one libcudaipc. Two would each keep their own table of imports, and the first
// to free a slot would unmap it for the other.
#pragma once

namespace cudaipc {

// The dynamic linker loads one library of a soname. This throws if it has loaded another soname's.
void check_for_another_library();

}  // namespace cudaipc
