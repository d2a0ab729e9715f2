// SPDX-License-Identifier: LGPL-2.1-or-later
#include "interpreter.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "values.h"

namespace cudaipc::python {

struct KeptObject {
  PyObject* object = nullptr;
  KeptObject* next = nullptr;
};

namespace {

// With no mutex, which a fork could leave locked.
std::atomic<KeptObject*> left_objects{nullptr};

nb::object import_from(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

}  // namespace

const Package& package() {
  static const auto* const parts = new Package{
      .exception_for = import_from("cudaipc._errors", "exception_for"),
      .end_of_stream = import_from("cudaipc._errors", "EndOfStream"),
      .warn = import_from("cudaipc._errors", "warn"),
      .region = import_from("cudaipc._frame", "Region"),
      .origin = import_from("cudaipc._frame", "Origin"),
      .handle_of = import_from("cudaipc._streams", "handle_of"),
      .current_streams = import_from("cudaipc._streams", "current_streams"),
      .with_owner = import_from("cudaipc._streams", "with_owner"),
      .dtype_name = import_from("cudaipc._dtypes", "name_of"),
      .read_only_dict = import_from("cudaipc._frame", "ReadOnlyDict"),
      .reference_timestamp = import_from("cudaipc._frame", "ReferenceTimestamp"),
      .custom_meta = import_from("cudaipc._frame", "CustomMeta"),
      .json_for = import_from("cudaipc._metas", "json_for"),
      .json_in = import_from("cudaipc._metas", "json_in"),
      .other_in = import_from("cudaipc._metas", "other_in"),
  };
  return *parts;
}

void set_error(cudaipc_result result, const char* advice) {
  const nb::object error = call(package().exception_for, static_cast<int>(result),
                                text_from(cudaipc_last_error() + std::string(advice)));
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

cudaipc_result check(cudaipc_result result, const char* advice) {
  if (result >= 0)
    return result;
  set_error(result, advice);
  throw nb::python_error();
}

void check_signals() {
  if (PyErr_CheckSignals() < 0)
    throw nb::python_error();
}

Kept keep(nb::handle object) {
  Kept kept(new KeptObject{object.ptr()});
  object.inc_ref();
  return kept;
}

void LeaveKeptObject::operator()(KeptObject* kept) const noexcept {
  kept->next = left_objects.load();
  while (!left_objects.compare_exchange_weak(kept->next, kept)) {
  }
  left_objects.notify_one();
}

[[gnu::hot]] void drop_kept_objects() {
  KeptObject* next = left_objects.load() ? left_objects.exchange(nullptr) : nullptr;
  while (next) {
    const std::unique_ptr<KeptObject> kept(next);
    next = kept->next;
    or_hang_at_exit([&] { Py_DecRef(kept->object); });
  }
}

void drop_kept_objects_for_ever() {
  for (;;) {
    without_gil([] {
      // A busy program drops them first, and then we need not take the GIL from it.
      do {
        left_objects.wait(nullptr);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      } while (!left_objects.load());
    });
    drop_kept_objects();
  }
}

}  // namespace cudaipc::python
