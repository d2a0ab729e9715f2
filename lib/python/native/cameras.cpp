// SPDX-License-Identifier: LGPL-2.1-or-later
// The part of Python's Cameras that is on a frame's path.

#include "api/cameras.h"
#include "frame.h"
#include "link.h"

namespace cudaipc::python {
namespace {

class Cameras : public Link {
 public:
  Cameras(nb::handle directory, const nb::list& listed, nb::handle align, nb::handle wait,
          const nb::dict& options)
      : Link("Cameras object") {
    api::CamerasSettings settings{.directory = c_text(directory, "where"),
                                  .wait = duration_from(wait, "wait"),
                                  .consumer = settings_from<ConsumerSettings>(options)};
    for (const nb::handle address : listed)
      settings.listed.push_back(c_text(address, "where"));
    if (!align.is_none())
      settings.align = duration_from(align, "align");
    cameras_ = without_gil([&] { return std::make_unique<api::Cameras>(std::move(settings)); });
  }
  ~Cameras() override { destroy(); }

  [[gnu::hot]] nb::dict receive(nb::handle timeout) {
    const Duration limit = duration_from(timeout);
    require_open();
    std::vector<api::OwnedFrame> batch = std::move(unclaimed_);
    try {
      if (batch.empty())
        wait_for(batch, limit);
      check_signals();
    } catch (const std::exception&) {
      // Python raises Ctrl-C only once the library has returned, and that may be with frames.
      if (!is_closed())
        unclaimed_ = std::move(batch);
      throw;
    }

    nb::dict frames;
    for (api::OwnedFrame& frame : batch) {
      auto hold = std::make_shared<Hold>();
      hold->frame = frame.release();
      const bool is_copy = hold->frame->stands_for_received;
      const std::string& address = hold->frame->kind->address;
      frames[run(PyUnicode_DecodeFSDefault, address.c_str())] =
          Frame(std::make_shared<FrameState>(std::move(hold), is_copy));
    }
    return frames;
  }

  nb::dict stats_by_address() {
    std::vector<std::pair<std::string, cudaipc_stats>> all;
    wait(Duration::max(), [&](int32_t milliseconds) {
      return in_turn(milliseconds, [&](int32_t) {
        process_.check();
        for (const auto& camera : cameras_->all())
          all.emplace_back(camera->address(), camera->stats());
        return CUDAIPC_OK;
      });
    });
    nb::dict stats;
    for (const auto& [address, its] : all)
      stats[run(PyUnicode_DecodeFSDefault, address.c_str())] = tuple_of(its);
    return stats;
  }

  void close() {
    close_with([this] { return destroy(), CUDAIPC_OK; });
    unclaimed_.clear();
  }

 private:
  [[gnu::hot]] void wait_for(std::vector<api::OwnedFrame>& batch, Duration timeout) {
    const Time deadline = timeout > Duration::zero() ? deadline_after(timeout) : Time();
    const auto attempt = [&](int32_t left) {
      process_.check();
      const Time until = std::min(api::deadline_in(left), deadline);
      if (const api::Camera* starved = cameras_->receive(until, until == deadline, batch))
        return api::report(CUDAIPC_ERROR_WINDOW_FULL,
                           cat(quote(starved->address()), ": ", api::window_advice).c_str());
      return batch.empty() ? CUDAIPC_TIMEOUT : CUDAIPC_OK;
    };
    wait(timeout, [&](int32_t milliseconds) {
      const cudaipc_result result = in_turn(milliseconds, attempt);
      if (result != CUDAIPC_ERROR_WINDOW_FULL)
        return result;
      // Frames may be held by nothing but a reference cycle.
      call(nb::module_::import_("gc").attr("collect"));
      return in_turn(0, attempt);
    });
  }

  // A forked child has none of its threads.
  void destroy() {
    if (process_.is_this_process())
      cameras_.reset();
    std::ignore = cameras_.release();
  }

  const char* take_warning() override {
    return process_.is_this_process() ? cameras_->warnings().take() : nullptr;
  }

  const api::ForkGuard process_;
  std::unique_ptr<api::Cameras> cameras_;
  std::vector<api::OwnedFrame> unclaimed_;  // Received by a call that an exception then ended.
};

}  // namespace

void bind_cameras(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Cameras, Link>(module, "Cameras")
      .def(nb::init<nb::handle, const nb::list&, nb::handle, nb::handle, const nb::dict&>(), any,
           any, any, any, any)
      .def("receive", &Cameras::receive, any)
      .def("stats", &Cameras::stats_by_address)
      .def("close", &Cameras::close);
}

}  // namespace cudaipc::python
