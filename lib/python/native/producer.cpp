// SPDX-License-Identifier: LGPL-2.1-or-later
// The part of Python's Producer that is on a frame's path.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <thread>

#include "frame.h"
#include "link.h"
#include "metadata.h"
#include "metas.h"

namespace cudaipc::python {
namespace {

// Takes the hold from a frame while it is being published, and puts it back unless it was.
class Handover {
 public:
  explicit Handover(FrameState& from) : from_(from), hold_(from.held()), frame_(hold_->frame) {
    from.hold.reset();
    // With the only reference, the library fences the frame once, and not again at its release.
    if (hold_.use_count() == 1)
      hold_->frame = nullptr;
    else
      cudaipc_frame_retain(frame_);
  }
  Handover(const Handover&) = delete;
  ~Handover() {
    if (!frame_)
      return;
    cudaipc_frame_release(std::exchange(hold_->frame, frame_), stream_from(no_stream));
    from_.hold = std::move(hold_);
  }

  cudaipc_frame** frame() { return &frame_; }

 private:
  FrameState& from_;
  SharedHold hold_;
  cudaipc_frame* frame_;
};

class Producer : public Link {
 public:
  Producer(const nb::dict& options, nb::handle rate) : Link("producer") {
    format_.rate_numerator = whole_number<uint32_t>(rate.attr("numerator"), "rate");
    format_.rate_denominator = whole_number<uint32_t>(rate.attr("denominator"), "rate");
    auto settings = settings_from<ProducerSettings>(options);
    settings.is_live = is_true(options["live"], "live");
    handle_ = without_gil([&] { return api::open_producer(settings); });
  }

  void log_warnings() {
    in_turn(0, [](int32_t) { return CUDAIPC_OK; });
  }

  bool wait_for_consumers(nb::handle count, nb::handle timeout) {
    const auto wanted = whole_number<uint32_t>(count, "count");
    // It sleeps outside its turn, so that other threads can publish.
    return CUDAIPC_OK == wait(duration_from(timeout), [&](int32_t milliseconds) {
             const cudaipc_result result = in_turn(milliseconds, [&](int32_t) {
               return cudaipc_producer_wait_for_consumers(handle_, wanted, 0);
             });
             return without_gil([&] {
               if (result == CUDAIPC_TIMEOUT)
                 std::this_thread::sleep_for(std::chrono::milliseconds(std::min(milliseconds, 5)));
               return result;
             });
           });
  }

  Frame borrow_picture(nb::handle name, nb::handle width, nb::handle height, nb::handle colorimetry,
                       nb::handle timeout) {
    const std::string colors = colorimetry.is_none() ? "" : c_text(colorimetry, "colorimetry");
    const std::string text = c_text(name, "format");
    cudaipc_format format = format_;
    format.name = text.c_str();
    format.colorimetry = colorimetry.is_none() ? nullptr : colors.c_str();
    format.width = whole_number<uint32_t>(width, "width");
    format.height = whole_number<uint32_t>(height, "height");
    return borrow(format, timeout);
  }

  Frame borrow_bytes(nb::handle caps, size_t size, bool in_host_memory, nb::handle timeout) {
    const std::string text = c_text(caps, "caps");
    cudaipc_format format = format_;
    format.caps = text.c_str();
    format.size = size;
    format.backend = in_host_memory ? CUDAIPC_BACKEND_HOST : CUDAIPC_BACKEND_AUTO;
    return borrow(format, timeout);
  }

  Tensor borrow_tensor(const std::vector<int64_t>& shape,
                       std::tuple<uint8_t, uint8_t, uint16_t> dtype, nb::handle memory,
                       nb::handle timeout) {
    const cudaipc_data_type type{std::get<0>(dtype), std::get<1>(dtype), std::get<2>(dtype)};
    const cudaipc_backend backend = backend_named(memory);
    return Tensor(borrow_by(timeout, [&](int32_t milliseconds, cudaipc_frame** frame) {
      return cudaipc_producer_borrow_tensor(handle_, type, static_cast<uint32_t>(shape.size()),
                                            shape.data(), backend, milliseconds, frame);
    }));
  }

  [[gnu::hot]] void publish(nb::handle object, const Metadata& metadata, nb::handle timeout) {
    // The GIL keeps the handle from being closed meanwhile.
    if (!is_closed())
      api::expect_frame(*handle_);
    if (!nb::isinstance<Frame>(object)) {
      fail(PyExc_TypeError, "{} is no borrowed frame; use publish_copy()",
           object.type().attr("__name__"));
    }
    FrameState& frame = *nb::cast<Frame&>(object).frame();
    if (frame.is_on_gpu())
      frame.held()->record_current_streams(frame.info.device);

    Handover handover(frame);
    send(timeout, [&](int32_t milliseconds) {
      return api::publish(handle_, handover.frame(), metadata, stream_from(no_stream),
                          milliseconds);
    });
  }

  [[gnu::hot]] void forward(nb::handle object, const Metadata& metadata, nb::handle timeout) {
    if (!nb::isinstance<Frame>(object))
      fail(PyExc_TypeError, "{} is no received frame", object.type().attr("__name__"));
    const SharedHold hold = nb::cast<Frame&>(object).frame()->held();
    if (const int gpu = hold->frame->info.device; hold->frame->stands_for_received && gpu >= 0)
      hold->record_current_streams(gpu);
    send(timeout, [&](int32_t milliseconds) {
      return api::forward(handle_, hold->frame, metadata, stream_from(no_stream), milliseconds);
    });
  }

  void publish_tensors(const Metadata& metadata, nb::handle timeout) {
    send(timeout, [&](int32_t milliseconds) {
      return api::publish_tensors(handle_, format_, metadata, stream_from(no_stream), milliseconds);
    });
  }

  void close(const std::optional<nb::bytes>& failure) {
    const char* reason = failure ? failure->c_str() : nullptr;
    const cudaipc_result result =
        close_with([&] { return cudaipc_producer_close(handle_, reason); });
    drop_kept_objects();
    // A frozen consumer is no failure of this program's.
    if (result == CUDAIPC_ERROR_STALLED)
      call(package().warn, text_from(cudaipc_last_error()));
    else
      check(result);
  }

  nb::tuple stats() const { return stats_of(handle_, cudaipc_producer_get_stats); }

 private:
  template <class Call>
  void send(nb::handle timeout, const Call& call) {
    const cudaipc_result result = wait(
        duration_from(timeout), [&](int32_t milliseconds) { return in_turn(milliseconds, call); });
    if (result == CUDAIPC_TIMEOUT)
      fail(PyExc_TimeoutError, "no room for the frame within {} s", timeout);
  }

  Frame borrow(const cudaipc_format& format, nb::handle timeout) {
    return Frame(borrow_by(timeout, [&](int32_t milliseconds, cudaipc_frame** frame) {
      return cudaipc_producer_borrow(handle_, &format, milliseconds, frame);
    }));
  }

  template <class Call>
  std::shared_ptr<FrameState> borrow_by(nb::handle timeout, const Call& call) {
    auto hold = std::make_shared<Hold>();
    wait(duration_from(timeout), [&](int32_t milliseconds) {
      const cudaipc_result result =
          in_turn(milliseconds, [&](int32_t left) { return call(left, &hold->frame); });
      if (result == CUDAIPC_ERROR_NO_MEMORY)
        check(result, "; the arrays of frames that you have published keep their slots too");
      return result;
    });
    if (!hold->frame)
      fail(PyExc_TimeoutError, "no room for the frame within {} s", timeout);
    return std::make_shared<FrameState>(std::move(hold), true);
  }

  const char* take_warning() override { return cudaipc_producer_take_warning(handle_); }

  cudaipc_producer* handle_ = nullptr;
  cudaipc_format format_ = CUDAIPC_FORMAT_INIT;  // What every format starts from.
};

// `stream` is None for host memory. A copy from the GPU may still be queued on return, and the
// owner's library would give the memory to its next array: so any `owner` is kept until it is
// complete.
void write_plane(const Pixels& plane, uintptr_t address, size_t stride, nb::handle stream,
                 nb::handle owner) {
  const SharedHold hold = plane.frame()->held();
  const bool from_gpu = !stream.is_none();
  const intptr_t handle = from_gpu ? hold->record(stream) : no_stream;
  Kept kept = owner.is_none() ? nullptr : keep(owner);
  check(without_gil([&] {
    const cudaipc_result result = cudaipc_frame_write(
        hold->frame, static_cast<uint32_t>(plane.index()),
        reinterpret_cast<const void*>(address),  // NOLINT(performance-no-int-to-ptr)
        stride, from_gpu ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST, stream_from(handle));
    if (result != CUDAIPC_OK || !kept)
      return result;
    const auto let_go = [](void* source) { LeaveKeptObject()(static_cast<KeptObject*>(source)); };
    return cudaipc_frame_call_when_done(hold->frame, let_go, kept.release());
  }));
}

}  // namespace

void bind_producer(nb::module_& module) {
  using Any = nb::handle;
  const auto any = nb::arg().none();
  nb::class_<Producer, Link>(module, "Producer")
      .def(nb::init<const nb::dict&, Any>())
      .def("log_warnings", &Producer::log_warnings)
      .def("wait_for_consumers", &Producer::wait_for_consumers, any, any)
      .def("borrow_picture", &Producer::borrow_picture, any, any, any, any, any)
      .def("borrow_tensor", &Producer::borrow_tensor, any, any, any, any)
      .def("borrow_bytes", &Producer::borrow_bytes, any, any, any, any)
      .def("publish", &Producer::publish, any, any, any)
      .def("forward", &Producer::forward, any, any, any)
      .def("publish_tensors", &Producer::publish_tensors, any, any)
      .def("stats", &Producer::stats)
      .def("close", &Producer::close, any);
  nb::class_<Metadata>(module, "Metadata")
      .def(nb::init<Any, Any, Any, Any, Any, Any, Any, const nb::tuple&, Any, const nb::list&>(),
           any, any, any, any, any, any, any, any, any, any);
  module.def("write_plane", write_plane, any, any, any, any, any);
}

}  // namespace cudaipc::python
