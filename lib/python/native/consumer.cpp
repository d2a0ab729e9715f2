// SPDX-License-Identifier: LGPL-2.1-or-later
// The part of Python's Consumer that is on a frame's path.

#include <fcntl.h>

#include "frame.h"
#include "link.h"
#include "memory/cuda/cuda.h"

namespace cudaipc::python {
namespace {

using api::window_patience;

class Consumer : public Link {
 public:
  explicit Consumer(const nb::dict& options) : Link("consumer") {
    const auto settings = settings_from<ConsumerSettings>(options);
    address_ = settings.address;
    handle_ = without_gil([&] { return api::open_consumer(settings); });
  }

  [[gnu::hot]] nb::object receive(nb::handle timeout) {
    const Duration limit = duration_from(timeout);
    require_open();
    SharedHold hold = take_unclaimed();
    try {
      const cudaipc_result result = hold->frame ? CUDAIPC_OK : wait_for_frame(*hold, limit);
      check_signals();
      if (result == CUDAIPC_END)
        fail(package().end_of_stream, "the stream at {!r} has ended", text_from(address_));
    } catch (const std::exception&) {
      // Python raises Ctrl-C only once the library has returned, and that may be with a frame.
      if (hold->frame && !is_closed())
        unclaimed_.push_back(std::move(hold));
      throw;
    }
    if (!hold->frame)
      return nb::none();
    const bool is_copy = hold->frame->stands_for_received;
    return nb::cast(Frame(std::make_shared<FrameState>(std::move(hold), is_copy)));
  }

  int fileno() const {
    require_open();
    const int fd = cudaipc_consumer_fd(handle_);
    if (fd < 0)
      check(static_cast<cudaipc_result>(fd));
    return fd;
  }

  // Unlike os.dup(fileno()), it leaves another thread no moment to close the consumer in.
  int duplicate_fileno() const {
    const int fd = fcntl(fileno(), F_DUPFD_CLOEXEC, 0);
    if (fd >= 0)
      return fd;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }

  void close() {
    close_with([this] {
      cudaipc_consumer_close(handle_);
      return CUDAIPC_OK;
    });
    unclaimed_.clear();
  }

  nb::tuple stats() const { return stats_of(handle_, cudaipc_consumer_get_stats); }

 private:
  SharedHold take_unclaimed() {
    if (unclaimed_.empty())
      return std::make_shared<Hold>();
    SharedHold hold = std::move(unclaimed_.front());
    unclaimed_.erase(unclaimed_.begin());
    return hold;
  }

  cudaipc_result wait_for_frame(Hold& hold, Duration timeout) {
    const Time patient_until = Clock::now() + std::min(timeout, window_patience);
    bool has_collected = false;
    const auto attempt = [&](int32_t milliseconds) {
      return in_turn(milliseconds, [&](int32_t left) {
        return cudaipc_consumer_receive(handle_, left, &hold.frame);
      });
    };
    return wait(timeout, [&](int32_t milliseconds) {
      cudaipc_result result = attempt(milliseconds);
      if (result == CUDAIPC_ERROR_WINDOW_FULL && !std::exchange(has_collected, true)) {
        // Frames may be held by nothing but a reference cycle.
        call(nb::module_::import_("gc").attr("collect"));
        result = attempt(0);
      }
      const bool is_patient = result == CUDAIPC_ERROR_WINDOW_FULL && Clock::now() < patient_until;
      return is_patient ? CUDAIPC_TIMEOUT : result;
    });
  }

  const char* take_warning() override { return cudaipc_consumer_take_warning(handle_); }

  cudaipc_consumer* handle_ = nullptr;
  std::string address_;
  std::vector<SharedHold> unclaimed_;  // Received by a call that an exception then ended.
};

}  // namespace

void bind_consumer(nb::module_& module) {
  module.attr("WINDOW_PATIENCE") = seconds(window_patience);
  module.def("check_for_stray_write", cuda::check_for_stray_write);
  module.def("items_in", [](nb::handle list) {
    nb::list addresses;
    for (const std::string& address : items_in(c_text(list, "results")))
      addresses.append(run(PyUnicode_DecodeFSDefault, address.c_str()));
    return addresses;
  });
  nb::class_<Consumer, Link>(module, "Consumer")
      .def(nb::init<const nb::dict&>())
      .def("receive", &Consumer::receive, nb::arg().none())
      .def("fileno", &Consumer::fileno)
      .def("duplicate_fileno", &Consumer::duplicate_fileno)
      .def("stats", &Consumer::stats)
      .def("close", &Consumer::close);
}

}  // namespace cudaipc::python
