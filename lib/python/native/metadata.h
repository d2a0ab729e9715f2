// SPDX-License-Identifier: LGPL-2.1-or-later
// What a program publishes along with a frame.
#pragma once

#include "api/programs.h"
#include "frame.h"
#include "metas.h"

namespace cudaipc::python {

class Metadata : public api::Metadata {
 public:
  // `attached` has (name, borrowed Tensor) pairs.
  [[gnu::hot]] Metadata(nb::handle given_pts, nb::handle given_dts, nb::handle given_duration,
                        nb::handle given_clock_time, nb::handle model, nb::handle keyframe,
                        nb::handle replaces, const nb::tuple& boxes, nb::handle meta,
                        const nb::list& attached)
      : api::Metadata{time(given_pts, "pts"),
                      time(given_dts, "dts"),
                      time(given_duration, "duration"),
                      time(given_clock_time, "clock_time"),
                      nullptr,
                      !is_true(keyframe, "keyframe"),
                      is_true(replaces, "replace_regions")} {
    if (nb::isinstance<Frame>(model))
      like = holds_.emplace_back(nb::cast<const Frame&>(model).frame()->held())->frame;
    else if (!model.is_none())
      fail(PyExc_TypeError, "like is {!r}; give a received frame", model);
    regions.reserve(boxes.size());
    for (const nb::handle region : boxes)
      regions.push_back(region_from(region));
    if (!meta.is_none())
      fields = fields_for(meta);
    for (const nb::handle pair : attached) {
      const nb::object held = pair[1];
      const Tensor& tensor = nb::cast<const Tensor&>(held);
      const SharedHold& hold = holds_.emplace_back(tensor.frame()->held());
      if (tensor.gpu() >= 0)
        hold->record_current_streams(tensor.gpu());
      tensors.emplace_back(c_text(pair[0], "a tensor's name"), hold->frame);
    }
  }

 private:
  static int64_t time(nb::handle nanoseconds, const char* name) {
    return nanoseconds.is_none() ? CUDAIPC_NO_TIME : whole_number<int64_t>(nanoseconds, name);
  }

  std::vector<SharedHold> holds_;
};

}  // namespace cudaipc::python
