// SPDX-License-Identifier: LGPL-2.1-or-later
// Working beside the interpreter: its lock, its objects on other threads, and our Python modules.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

#include "cudaipc.h"

namespace cudaipc::python {

namespace nb = nanobind;

// For a call that may take the GIL. As the interpreter shuts down, Python before 3.14 ends a daemon
// thread there with pthread_exit(), and unwinding through nanobind would abort the process.
template <class Call>
auto or_hang_at_exit(const Call& call) try {
  return call();
} catch (const abi::__forced_unwind&) {
  for (;;)
    pause();
}

template <class Call>
auto without_gil(const Call& call) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() noexcept(false) {
      or_hang_at_exit([this] { PyEval_RestoreThread(state); });
    }
  } const released;
  return call();
}

// The result of a function of Python's C API that may run Python code. Throws what that raises.
template <class Function, class... Arguments>
nb::object run(Function function, Arguments... arguments) {
  PyObject* result = or_hang_at_exit([&] { return function(arguments...); });
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

template <class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  return run(PyObject_CallObject, function.ptr(), nb::make_tuple(arguments...).ptr());
}

// What the package has in Python. Never destroyed, since frames can outlive their module.
struct Package {
  nb::object exception_for, end_of_stream, warn, region, origin;
  nb::object handle_of, current_streams, with_owner;
  nb::object dtype_name, read_only_dict, reference_timestamp, custom_meta;
  nb::object json_for, json_in, other_in;
};
const Package& package();

void set_error(cudaipc_result result, const char* advice = "");
// Throws the exception for a negative result. Call it on the thread that got the result.
cudaipc_result check(cudaipc_result result, const char* advice = "");
// Runs Python's signal handlers, and throws what they raise.
void check_signals();

// Keeps an object alive, and may be destroyed on any thread, without the GIL, even after the
// interpreter has gone. So it leaves the object to the next drop_kept_objects().
struct KeptObject;
struct LeaveKeptObject {
  void operator()(KeptObject* kept) const noexcept;
};
using Kept = std::unique_ptr<KeptObject, LeaveKeptObject>;

Kept keep(nb::handle object);
void drop_kept_objects();
// For a daemon thread.
[[noreturn]] void drop_kept_objects_for_ever();

}  // namespace cudaipc::python
