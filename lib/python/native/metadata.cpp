// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metadata.h"

#include "frame.h"

namespace cudaipc::python {
namespace {

int64_t given_time(nb::handle nanoseconds, const char* name) {
  return nanoseconds.is_none() ? CUDAIPC_NO_TIME : whole_number<int64_t>(nanoseconds, name);
}

}  // namespace

[[gnu::hot]] Metadata::Metadata(nb::handle pts, nb::handle duration, const nb::tuple& regions,
                                nb::handle extras) {
  metadata_.struct_size = sizeof metadata_;
  metadata_.pts = given_time(pts, "pts");
  metadata_.duration = given_time(duration, "duration");
  for (const nb::handle given : regions) {
    Region region = region_from(given);
    regions_.emplace_back(region.fields).label = keep_text(std::move(region.label));
  }
  metadata_.region_count = regions_.size();
  metadata_.regions = regions_.data();
  if (!extras.is_none())
    add_extras(nb::cast<nb::tuple>(extras));
}

void Metadata::add_extras(const nb::tuple& extras) {
  for (const nb::handle pair : extras[0]) {
    const nb::object held = pair[1];
    const Tensor& tensor = nb::cast<const Tensor&>(held);
    const SharedHold& hold = holds_.emplace_back(tensor.frame()->held());
    if (tensor.gpu() >= 0)
      hold->record_current_streams(tensor.gpu());
    tensors_.push_back({keep_text(c_text(pair[0], "a tensor's name")), hold->frame});
  }
  const auto fields = nb::cast<nb::bytes>(extras[1]);
  metadata_.typed_fields = wire::bytes_in({fields.c_str(), fields.size()});
  if (const nb::object like = extras[2]; !like.is_none()) {
    if (!nb::isinstance<Frame>(like))
      fail(PyExc_TypeError, "like is {!r}; give a received frame", like);
    metadata_.like = holds_.emplace_back(nb::cast<const Frame&>(like).frame()->held())->frame;
  }
  metadata_.dependent = !is_true(extras[3]);
  metadata_.tensor_count = tensors_.size();
  metadata_.tensors = tensors_.data();
  metadata_.clock_time = given_time(extras[4], "clock_time");
  metadata_.dts = given_time(extras[5], "dts");
}

}  // namespace cudaipc::python
