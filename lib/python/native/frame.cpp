// SPDX-License-Identifier: LGPL-2.1-or-later
#include "frame.h"

#include <cstring>
#include <span>

#include "metas.h"

namespace cudaipc::python {
namespace {

using namespace nb::literals;

constexpr const char* frame_doc = R"(A received frame, a borrowed one, or a copy.

Its memory is held for as long as it, or any array made from it, lives. A received frame's
pixels are shared with the other consumers, and read-only: write to a `copy()`. Times are in nanoseconds.)";

template <auto member>
nb::object plain(const FrameState& frame) {
  return nb::cast(frame.info.*member);
}

template <auto member>
nb::object time(const FrameState& frame) {
  return frame.info.*member == CUDAIPC_NO_TIME ? nb::none() : plain<member>(frame);
}

template <auto member>
nb::object text(const FrameState& frame) {
  return text_from(frame.kind->stream.*member);
}

nb::object regions(const FrameState& frame) {
  nb::list list;
  for (const wire::Region& region : frame.facts->description.regions)
    list.append(to_python(region));
  return nb::tuple(list);
}

nb::object colorimetry(const FrameState& frame) {
  return frame.kind->colorimetry.empty() ? nb::none()
                                         : nb::object(text_from(frame.kind->colorimetry));
}

nb::object pixel_aspect(const FrameState& frame) {
  return call(nb::module_::import_("fractions").attr("Fraction"), frame.info.pixel_aspect_numerator,
              frame.info.pixel_aspect_denominator);
}

nb::object origin(const FrameState& frame) {
  const cudaipc_origin& its = frame.info.origin;
  return its.stream == 0 ? nb::none() : call(package().origin, its.stream, its.frame);
}

struct Field {
  const char* name;
  nb::object (*make)(const FrameState&);
};

using Info = cudaipc_frame_info;
constexpr auto fields = std::to_array<Field>({
    {"format", text<&wire::Stream::format>},
    {"caps", text<&wire::Stream::caps>},
    {"width", plain<&Info::width>},
    {"height", plain<&Info::height>},
    {"connection", plain<&Info::connection>},
    {"sequence", plain<&Info::sequence>},
    {"origin", origin},
    {"follows_gap", plain<&Info::follows_gap>},
    {"pts", time<&Info::pts>},
    {"dts", time<&Info::dts>},
    {"duration", time<&Info::duration>},
    {"clock_time", time<&Info::clock_time>},
    {"regions", regions},
    {"keyframe", plain<&Info::keyframe>},
    {"colorimetry", colorimetry},
    {"orientation", plain<&Info::orientation>},
    {"pixel_aspect", pixel_aspect},
    {"meta", meta_of},
    {"results", results_of},
    {"custom_metas", custom_metas_of},
    {"reference_timestamps", reference_timestamps_of},
});

// Each is made when it is first read, and is then an attribute like any other.
void bind_fields(nb::handle type) {
  const nb::object cached_property = nb::module_::import_("functools").attr("cached_property");
  for (const Field& field : fields) {
    const nb::object property = cached_property(
        nb::cpp_function([make = field.make](const Frame& self) { return make(*self.frame()); }));
    property.attr("__set_name__")(type, field.name);
    nb::setattr(type, field.name, property);
  }
}

nb::object rate_of(const Frame& self) {
  const Info& info = self.frame()->info;
  if (info.rate_numerator == 0)
    return nb::none();
  return call(nb::module_::import_("fractions").attr("Fraction"), info.rate_numerator,
              info.rate_denominator);
}

nb::tuple planes_of(const Frame& self) {
  nb::list planes;
  for (size_t i = 0; i < self.frame()->info.plane_count; ++i)
    planes.append(Plane(self.frame(), i));
  return nb::tuple(planes);
}

// Made anew each time: a tensor that the frame kept would hold it past its release.
nb::object tensors_of(const Frame& self) {
  const FrameState& frame = *self.frame();
  nb::dict tensors;
  for (size_t i = 0; i < frame.info.tensor_count; ++i) {
    // Each has its own share of the hold, as an array does.
    tensors[text_from(frame.info.tensors[i].name)] =
        Tensor(std::make_shared<FrameState>(frame.held(), frame.is_writable), i);
  }
  return call(package().read_only_dict, tensors);
}

nb::bytes to_bytes(const Frame& self) {
  const auto frame =
      self.frame()->is_on_gpu() ? self.frame()->copy(CUDAIPC_BACKEND_HOST, false) : self.frame();
  const SharedHold hold = frame->held();
  const std::span planes(frame->info.planes, frame->info.plane_count);
  size_t size = 0;
  for (const cudaipc_plane& plane : planes)
    size += api::row_bytes_of(plane) * plane.height;

  nb::bytes bytes(nullptr, size);
  char* next = PyBytes_AsString(bytes.ptr());
  for (const cudaipc_plane& plane : planes) {
    for (size_t y = 0; plane.data && y < plane.height; ++y, next += api::row_bytes_of(plane))
      std::memcpy(next, static_cast<const char*>(plane.data) + y * plane.stride,
                  api::row_bytes_of(plane));
  }
  return bytes;
}

nb::str describe(const Pixels& pixels) {
  const FrameState& frame = *pixels.frame();
  const wire::Stream& stream = frame.kind->stream;
  const nb::str what =
      stream.format.empty()
          ? nb::repr(text_from(stream.caps))
          : "{!r} {}x{}"_s.format(text_from(stream.format), frame.info.width, frame.info.height);
  return "<cudaipc.Frame {}: {} in {} memory>"_s.format(frame.info.sequence, what,
                                                        pixels.backend());
}

void release(const Frame& self) {
  self.frame()->hold.reset();
  drop_kept_objects();
}

}  // namespace

void bind_frames(nb::module_& module) {
  Pixels::bind(module);

  nb::class_<Plane, Pixels>(
      module, "Plane", "One plane of a frame: height by width, and by channels if it has several.")
      .def(
          "__init__",
          [](Plane* self, const Frame& frame, size_t index) {
            if (index >= frame.frame()->info.plane_count)
              throw nb::index_error("the frame has no such plane");
            new (self) Plane(frame.frame(), index);
          },
          "frame"_a, "index"_a)
      .def("__copy__", [](const Plane& self) { return self; })
      .def("__repr__", [](const Plane& self) {
        return "<cudaipc.Plane {} of {}>"_s.format(self.index(), describe(self));
      });

  nb::class_<Frame, Pixels> type(module, "Frame", frame_doc);
  bind_fields(type);
  type.def_prop_rw(
          "writable", [](const Frame& self) { return self.frame()->is_writable; },
          [](const Frame& self, nb::handle value) {
            self.frame()->is_writable = is_true(value, "writable");
          })
      .def_prop_ro("rate", rate_of)
      .def_prop_ro("planes", planes_of)
      .def_prop_ro("tensors", tensors_of, "By name. Each holds the frame, as an array does.")
      .def(
          "copy",
          [](const Frame& self, nb::handle backend, nb::handle dense) {
            return Frame(self.frame()->copy(backend_named(backend), is_true(dense, "dense")));
          },
          "backend"_a.none() = "auto", nb::kw_only(), "dense"_a = false,
          "A writable copy that takes up no window, by default in the same kind of memory. A dense "
          "one has no padding after its rows.")
      .def("tobytes", to_bytes, "The planes' rows, one after another, without padding.")
      .def("release", release,
           "Lets go now, rather than when this object is dropped. Arrays keep their own hold.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", [](const Frame& self, const nb::args&) { release(self); })
      .def("__repr__", describe);
}

}  // namespace cudaipc::python
