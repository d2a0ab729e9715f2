// SPDX-License-Identifier: LGPL-2.1-or-later
// The part of cudaipc.vision that looks at each frame.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include "api/batch.h"
#include "frame.h"

namespace cudaipc::python {
namespace {

using Triple = std::array<float, 3>;

// What all the batches of one model have in common.
struct Recipe : cudaipc_batch_options {
  Recipe(int its_height, int its_width, int number, int its_fit, std::array<bool, 3> flags,
         float brightness, Triple means, Triple deviations)
      : cudaipc_batch_options{sizeof(cudaipc_batch_options),
                              its_width,
                              its_height,
                              cudaipc_number(number),
                              cudaipc_fit(its_fit),
                              flags[0],
                              flags[1],
                              flags[2],
                              brightness,
                              {means[0], means[1], means[2]},
                              {deviations[0], deviations[1], deviations[2]}} {}
};

SharedHold hold_of(nb::handle frame, const char* use) {
  if (!nb::isinstance<Frame>(frame))
    fail(PyExc_TypeError, "{} is made of cudaipc.Frame, not of {}", use,
         frame.type().attr("__name__"));
  return nb::cast<const Frame&>(frame).frame()->held();
}

// The frames of one batch, and where each of its entries comes from.
class Plan {
 public:
  // `crops` is None, or has a (frame index, x, y, width, height) for each entry.
  Plan(const Recipe& recipe, const nb::tuple& frames, nb::handle crops) : batch_(recipe) {
    holds_.reserve(frames.size());
    for (const nb::handle frame : frames) {
      const cudaipc_frame& held = *holds_.emplace_back(hold_of(frame, "a batch"))->frame;
      api::check_same_device(*holds_.front()->frame, held);
      gpu_ = held.info.device;
      if (crops.is_none())
        batch_.add(held, std::nullopt);
    }
    for (const nb::handle crop : crops.is_none() ? nb::tuple() : nb::tuple(crops)) {
      const auto [index, x, y, width, height] = nb::cast<std::array<int64_t, 5>>(crop);
      batch_.add(*holds_.at(index)->frame, vision::Box{x, y, width, height});
      frames_of_crops_.push_back(index);
    }
  }

  nb::object gpu() const { return gpu_ < 0 ? nb::none() : nb::cast(gpu_); }
  size_t size() const { return batch_.placements().size(); }
  size_t frame_index(size_t entry) const {
    return frames_of_crops_.empty() ? entry : frames_of_crops_.at(entry);
  }
  std::array<double, 2> point(size_t entry, std::array<double, 2> at) const {
    return point_in_frame(batch_.placements().at(entry), at[0], at[1]);
  }
  std::pair<std::array<double, 4>, bool> box(size_t entry, std::array<double, 4> corners) const {
    const bool is_inside = move_box_to_frame(batch_.placements().at(entry), corners);
    return {corners, is_inside};
  }

  // Once. Returns a new Tensor, or None if it was given an `out` address. The plan then holds no
  // frame.
  nb::object write(nb::handle out, nb::handle stream) {
    const std::vector<SharedHold> holds = std::move(holds_);
    const api::AppDevice& where =
        holds.empty() ? api::app_device_on_host() : holds.front()->frame->where;
    auto made = std::make_shared<Hold>();
    if (out.is_none())
      made->frame = batch_.make_output(where).release();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* data = made->frame ? made->frame->info.tensors->data
                             : reinterpret_cast<void*>(nb::cast<uintptr_t>(out));

    intptr_t handle = no_stream;
    for (size_t i = 0; gpu_ >= 0 && i < holds.size(); ++i)
      handle = holds[i]->record(stream);
    if (gpu_ >= 0 && made->frame)
      made->writer = made->record(stream);
    without_gil([&] { batch_.write(where, data, stream_from(handle)); });
    return made->frame ? nb::cast(Tensor(std::make_shared<FrameState>(made, true))) : nb::none();
  }

 private:
  api::Batch batch_;
  int gpu_ = -1;
  std::vector<SharedHold> holds_;
  std::vector<size_t> frames_of_crops_;
};

Frame draw(nb::handle frame, nb::handle given, const nb::list& blur, nb::handle stream) {
  const SharedHold hold = hold_of(frame, "a drawing");
  std::vector<wire::Region> regions;
  for (const nb::handle region : given.is_none() ? nb::tuple() : nb::tuple(given))
    regions.push_back(region_from(region));
  std::vector<std::string> labels;
  for (const nb::handle label : blur)
    labels.push_back(c_text(label, "a label in blur"));
  const bool is_on_gpu = hold->frame->info.device >= 0;
  const intptr_t handle = is_on_gpu ? hold->record(stream) : no_stream;

  auto made = std::make_shared<Hold>();
  std::string warning;
  without_gil([&] {
    made->frame = api::drawn_copy_of(
                      *hold->frame, given.is_none() ? hold->frame->description.regions : regions,
                      labels, stream_from(handle), [&](const std::string& text) { warning = text; })
                      .release();
  });
  if (is_on_gpu)
    made->writer = made->record(stream);
  if (!warning.empty())
    call(package().warn, text_from(warning));
  return Frame(std::make_shared<FrameState>(std::move(made), true));
}

}  // namespace

void bind_vision(nb::module_& module) {
  const auto any = nb::arg().none();
  module.attr("MAX_BATCH_SIDE") = api::max_batch_side;
  module.def("refuse_fractions", refuse_fractions);
  module.def("draw", draw, any, any, any, any);
  nb::class_<Recipe>(module, "BatchRecipe")
      .def(nb::init<int, int, int, int, std::array<bool, 3>, float, Triple, Triple>());
  nb::class_<Plan>(module, "BatchPlan")
      .def(nb::init<const Recipe&, const nb::tuple&, nb::handle>(), nb::arg(), nb::arg(), any)
      .def_prop_ro("gpu", &Plan::gpu)
      .def("__len__", &Plan::size)
      .def("frame_index", &Plan::frame_index)
      .def("point", &Plan::point)
      .def("box", &Plan::box)
      .def("write", &Plan::write, any, any);
}

}  // namespace cudaipc::python
