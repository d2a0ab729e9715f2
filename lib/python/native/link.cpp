// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link.h"

namespace cudaipc::python {

Duration duration_from(nb::handle timeout, const char* name) {
  if (timeout.is_none())
    return Duration::max();
  const double given = real_number(timeout, name);
  if (!(given >= 0))
    fail(PyExc_ValueError, "{} is {}; give seconds, and no fewer than 0", name, timeout);
  return from_seconds(given);
}

cudaipc_result Link::refuse_as_closed() const {
  fail(PyExc_ValueError, "the {} is closed", kind_);
}

std::timed_mutex& Link::turn() {
  // A forked child may have inherited it locked, from a thread that it does not have.
  if (!turns_process_.is_this_process()) {
    std::ignore = std::exchange(turn_, std::make_unique<std::timed_mutex>()).release();
    turns_process_ = {};
  }
  return *turn_;
}

void Link::log(const Warnings& warnings) {
  for (const std::string& text : warnings)
    call(package().warn, text_from(text));
}

void Link::bind(nb::module_& module) {
  nb::class_<Link>(module, "Link").def_prop_ro("closed", [](const Link& self) {
    return self.is_closed();
  });
}

}  // namespace cudaipc::python
