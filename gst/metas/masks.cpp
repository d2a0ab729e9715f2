// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/masks.h"

#include <gst/video/video.h>

#include <algorithm>
#include <numeric>

#include "translate/bytes.h"

namespace cudaipc::gst {
namespace {

// Half of a frame's tensors are left for the stages that follow.
constexpr size_t most_tensors_with_masks = wire::max_tensors / 2;

// On a mask's buffer: the tensor that it came as, so that it is passed on as that.
GQuark description_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaipc-mask-tensor");
  return quark;
}

unsigned sample_bytes_of(GstVideoFormat format) {
  const bool is_wide = format == GST_VIDEO_FORMAT_GRAY16_LE || format == GST_VIDEO_FORMAT_GRAY16_BE;
  return is_wide ? 2 : format == GST_VIDEO_FORMAT_GRAY8 ? 1 : 0;
}

auto find_named(BufferTensors& tensors, const std::string& name) {
  return std::ranges::find_if(tensors, [&](const BufferTensor& tensor) {
    return tensor.data && tensor.description.name == name;
  });
}

// The rows with no padding. Null if the buffer is too small for them.
Ref<GstBuffer> dense_samples(GstBuffer* buffer, const GstVideoMeta& layout) {
  const size_t row = size_t{layout.width} * sample_bytes_of(layout.format);
  const auto stride = static_cast<size_t>(layout.stride[0]);
  const gsize size = gst_buffer_get_size(buffer);
  if (row == 0 || layout.height == 0 || layout.stride[0] < 0 || stride < row ||
      layout.offset[0] + stride * (layout.height - 1) + row > size)
    return nullptr;
  if (layout.offset[0] == 0 && stride == row)
    return adopt(gst_buffer_ref(buffer));
  wire::Bytes rows(row * layout.height);
  for (size_t y = 0; y < layout.height; ++y)
    gst_buffer_extract(buffer, layout.offset[0] + y * stride, &rows[y * row], row);
  return buffer_of(rows);
}

}  // namespace

std::optional<Mask> mask_of(const GstAnalyticsMtd& mtd, BufferTensors& tensors) {
  Mask mask;
  const Ref<GstBuffer> buffer(gst_analytics_segmentation_mtd_get_mask(
      &mtd, &mask.x, &mask.y, &mask.covered_width, &mask.covered_height));
  const GstVideoMeta* layout = buffer ? gst_buffer_get_video_meta(buffer.get()) : nullptr;
  Ref<GstBuffer> samples = layout ? dense_samples(buffer.get(), *layout) : nullptr;
  if (!layout || !samples)
    return std::nullopt;
  for (gsize i = 0; i < gst_analytics_segmentation_mtd_get_region_count(&mtd); ++i)
    mask.region_ids.push_back(gst_analytics_segmentation_mtd_get_region_id(&mtd, i));
  mask.format = gst_video_format_to_string(layout->format);
  mask.width = layout->width;
  mask.height = layout->height;

  const auto* known = static_cast<const wire::Tensor*>(
      gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(buffer.get()), description_quark()));
  const auto bits = static_cast<uint8_t>(8 * sample_bytes_of(layout->format));
  wire::Tensor tensor = known ? *known
                              : wire::Tensor{.name = "mask.0",
                                             .type = {wire::DataType::unsigned_integer, bits},
                                             .shape = {mask.height, mask.width}};
  if (tensors.size() >= (known ? wire::max_tensors : most_tensors_with_masks) ||
      layout->format == GST_VIDEO_FORMAT_GRAY16_BE) {
    mask.samples = bytes_of(samples.get(), tensor.size());
    return mask;
  }
  for (size_t number = 1; find_named(tensors, tensor.name) != tensors.end(); ++number)
    tensor.name = cat("mask.", number);
  mask.tensor = tensor.name;
  tensors.push_back({std::move(tensor), std::move(samples)});
  return mask;
}

bool add_mask(const Mask& mask, GstBuffer* buffer, GstAnalyticsRelationMeta* meta,
              GstAnalyticsMtd& mtd) {
  const GstVideoFormat format = gst_video_format_from_string(mask.format.c_str());
  const uint64_t row = uint64_t{mask.width} * sample_bytes_of(format);
  BufferTensors none;
  BufferTensors& tensors = carried_tensors(buffer) ? *carried_tensors(buffer) : none;
  const auto tensor = find_named(tensors, mask.tensor);
  const bool has_tensor = tensor != tensors.end();
  if (row == 0 || row > G_MAXINT || mask.height == 0 ||
      row * mask.height != (has_tensor ? tensor->description.size() : mask.samples.size()))
    return false;

  Ref<GstBuffer> samples = has_tensor ? std::move(tensor->data) : buffer_of(mask.samples);
  if (has_tensor) {
    gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(samples.get()), description_quark(),
                              new wire::Tensor(tensor->description),
                              [](gpointer owned) { delete static_cast<wire::Tensor*>(owned); });
  }
  std::array<gsize, GST_VIDEO_MAX_PLANES> offsets{};
  std::array<gint, GST_VIDEO_MAX_PLANES> strides{static_cast<gint>(row)};
  gst_buffer_add_video_meta_full(samples.get(), GST_VIDEO_FRAME_FLAG_NONE, format, mask.width,
                                 mask.height, 1, offsets.data(), strides.data());
  // GStreamer wants a list even for no regions. It has no getter for the kind of segmentation.
  std::vector<guint> ids = mask.region_ids;
  ids.push_back(0);
  return gst_analytics_relation_meta_add_segmentation_mtd(
      meta, samples.release(), GST_SEGMENTATION_TYPE_SEMANTIC, mask.region_ids.size(), ids.data(),
      mask.x, mask.y, mask.covered_width, mask.covered_height, &mtd);
}

std::vector<Mask> masks_among_tensors(GstBuffer* buffer) {
  std::vector<Mask> masks;
  const GstVideoMeta* picture = gst_buffer_get_video_meta(buffer);
  const BufferTensors* tensors = carried_tensors(buffer);
  for (const auto& [tensor, data] :
       tensors ? std::span(*tensors) : std::span<const BufferTensor>()) {
    const bool is_bytes = tensor.type == wire::DataType{wire::DataType::unsigned_integer, 8} ||
                          tensor.type == wire::DataType{wire::DataType::boolean, 8};
    if (!data || !(tensor.name == "mask" || tensor.name.starts_with("mask.")) || !is_bytes ||
        tensor.shape.size() != 2 || tensor.is_column_major || tensor.size() == 0)
      continue;
    Mask& mask = masks.emplace_back(Mask{.format = "GRAY8", .tensor = tensor.name});
    mask.height = static_cast<uint32_t>(tensor.shape[0]);
    mask.width = static_cast<uint32_t>(tensor.shape[1]);
    mask.covered_width = picture ? picture->width : mask.width;
    mask.covered_height = picture ? picture->height : mask.height;
    // Finding out which values it has would mean reading it, maybe from the GPU.
    mask.region_ids.resize(tensor.type.code == wire::DataType::boolean ? 2 : 256);
    std::iota(mask.region_ids.begin(), mask.region_ids.end(), 0);
  }
  return masks;
}

}  // namespace cudaipc::gst
