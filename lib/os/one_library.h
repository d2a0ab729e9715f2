// SPDX-License-Identifier: LGPL-2.1-or-later
// A process must have one libcudaipc. Two would each keep their own table of imports, and the first
// to free a slot would unmap it for the other.
#pragma once
#include <link.h>
#include "os/error.h"

namespace cudaipc {

// The dynamic linker loads one library of a soname. This throws if it has loaded another soname's.
inline void check_for_another_library() {
  struct Found {
    const char* first = nullptr;
    const char* second = nullptr;
  } found;
  const auto note = [](dl_phdr_info* object, size_t /*size*/, void* data) {
    auto& paths = *static_cast<Found*>(data);
    const std::string_view path = object->dlpi_name;
    if (path.substr(path.rfind('/') + 1).starts_with("libcudaipc.so"))
      (paths.first ? paths.second : paths.first) = object->dlpi_name;
    return 0;
  };
  dl_iterate_phdr(note, &found);
  if (found.second) {
    throw Error(Errc::system, "this process has loaded two releases of cudaipc, ",
                quote(found.first), " and ", quote(found.second),
                "; install the plugin and the Python package from one release");
  }
}

}  // namespace cudaipc
