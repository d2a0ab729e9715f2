// SPDX-License-Identifier: LGPL-2.1-or-later
// The part of cudaipc.vision that looks at each frame.

#include <nanobind/stl/array.h>

#include <map>

#include "api/frame.h"
#include "frame.h"
#include "vision/batcher.h"
#include "vision/source.h"

namespace cudaipc::python {
namespace {

using namespace vision;

// What all the batches of one model have in common. vision.py has checked it.
struct Recipe {
  Recipe(int height, int width, int number, bool stretches, float fill, std::array<float, 3> mean,
         std::array<float, 3> std)
      : target{nullptr,
               width,
               height,
               Number{number},
               fill,
               {mean[0], mean[1], mean[2]},
               {1 / std[0], 1 / std[1], 1 / std[2]}},
        fit(stretches ? Fit::stretch : Fit::letterbox) {}

  wire::Tensor tensor_for(size_t count) const {
    const uint8_t code =
        target.number == Number::bfloat16 ? wire::DataType::bfloat : wire::DataType::floating;
    return {.type = {code, static_cast<uint8_t>(target.number == Number::float32 ? 32 : 16)},
            .shape = {static_cast<int64_t>(count), 3, target.height, target.width}};
  }

  Target target;
  Fit fit;
};

// With the GIL. They are never destroyed, like the caches of the array libraries.
const GpuBatcher& batcher_for(const api::AppDevice& device) {
  static auto& batchers = *new std::map<const void*, GpuBatcher>;
  return batchers.try_emplace(cuda::context_handle_of(*device.device), device).first->second;
}

// The frames of one batch, and where each of its entries comes from.
class Plan {
 public:
  // `crops` is None, or has a (frame index, x, y, width, height) for each entry.
  Plan(const Recipe& recipe, const nb::tuple& frames, nb::handle crops) : recipe_(recipe) {
    std::vector<const FrameState*> states;
    for (const nb::handle frame : frames) {
      if (!nb::isinstance<Frame>(frame))
        fail(PyExc_TypeError, "a batch is made of cudaipc.Frame, not of {}",
             frame.type().attr("__name__"));
      const FrameState* state = states.emplace_back(nb::cast<const Frame&>(frame).frame().get());
      holds_.push_back(state->held());
      gpu_ = state->info.device;
      if (gpu_ != states.front()->info.device)
        throw nb::value_error(
            "the frames of a batch must all be on one GPU, or all in host memory");
    }
    for (size_t i = 0; crops.is_none() && i < states.size(); ++i)
      add(*states[i], i, {0, 0, states[i]->info.width, states[i]->info.height});
    for (const nb::handle crop : crops.is_none() ? nb::tuple() : nb::tuple(crops)) {
      const auto [index, x, y, width, height] = nb::cast<std::array<int64_t, 5>>(crop);
      add(*states.at(index), index, {x, y, width, height});
    }
  }

  nb::object gpu() const { return gpu_ < 0 ? nb::none() : nb::cast(gpu_); }
  size_t size() const { return entries_.size(); }

  nb::tuple entry(size_t index) const {
    const auto& [frame, placement] = entries_.at(index);
    const auto box = [](const Box& b) { return nb::make_tuple(b.x, b.y, b.width, b.height); };
    return nb::make_tuple(frame, box(placement.from), box(placement.to));
  }

  // Once. Returns a new Tensor, or None if it was given an `out` address. The plan then holds no
  // frame.
  nb::object write(nb::handle out, nb::handle stream) {
    const std::vector<SharedHold> holds = std::move(holds_);
    const GpuBatcher* batcher = gpu_ < 0 ? nullptr : &batcher_for(holds.front()->frame->where);
    auto made = std::make_shared<Hold>();
    Target target = recipe_.target;
    if (out.is_none()) {
      made->frame =
          cudaipc_frame::of_tensor(batcher ? batcher->device() : api::app_device_on_host(),
                                   recipe_.tensor_for(size()))
              .release();
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    target.data = made->frame ? made->frame->info.tensors->data
                              : reinterpret_cast<void*>(nb::cast<uintptr_t>(out));

    intptr_t handle = no_stream;
    for (size_t i = 0; batcher && i < holds.size(); ++i)
      handle = holds[i]->record(stream);
    if (batcher && made->frame)
      made->writer = made->record(stream);
    without_gil([&] {
      batcher ? batcher->write(target, sources_, stream_from(handle))
              : write_on_host(target, sources_);
    });
    return made->frame ? nb::cast(Tensor(std::make_shared<FrameState>(made, true))) : nb::none();
  }

 private:
  void add(const FrameState& frame, size_t index, const Box& box) {
    if (entries_.size() == max_sources)
      fail(PyExc_ValueError, "a batch exceeds the limit of {} frames or regions", max_sources);
    const Placement placement(box, frame.info, recipe_.target, recipe_.fit);
    sources_.push_back(source_for(*frame.kind, frame.info, placement));
    entries_.emplace_back(index, placement);
  }

  Recipe recipe_;
  int gpu_ = -1;
  std::vector<SharedHold> holds_;
  std::vector<Source> sources_;
  std::vector<std::pair<size_t, Placement>> entries_;
};

}  // namespace

void bind_vision(nb::module_& module) {
  using Triple = std::array<float, 3>;
  module.attr("MAX_BATCH_SIDE") = max_side;
  module.def("refuse_fractions", refuse_fractions);
  nb::class_<Recipe>(module, "BatchRecipe")
      .def(nb::init<int, int, int, bool, float, Triple, Triple>());
  nb::class_<Plan>(module, "BatchPlan")
      .def(nb::init<const Recipe&, const nb::tuple&, nb::handle>(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def_prop_ro("gpu", &Plan::gpu)
      .def("__len__", &Plan::size)
      .def("entry", &Plan::entry)
      .def("write", &Plan::write, nb::arg().none(), nb::arg().none());
}

}  // namespace cudaipc::python
