// SPDX-License-Identifier: LGPL-2.1-or-later
#include "overlay/canvas.h"

#include "buffers/received.h"
#include "common/report.h"
#include "memory/host/host.h"
#include "metas/analytics.h"
#include "metas/lineage.h"
#include "metas/regions.h"
#include "source/encoders.h"
#include "stream/results.h"
#include "translate/fields.h"

namespace cudaipc::gst {
namespace {

class MappedPicture {
 public:
  MappedPicture(GstBuffer* buffer, GstVideoInfo& info, int flags) {
    if (!gst_video_frame_map(&frame_, &info, buffer,
                             GstMapFlags(flags | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)))
      throw Error(Errc::format, "cannot map a buffer as ", GST_VIDEO_INFO_NAME(&info));
  }
  MappedPicture(const MappedPicture&) = delete;
  ~MappedPicture() { gst_video_frame_unmap(&frame_); }

  // From this pixel on.
  std::array<Rows, 4> planes(const wire::Format& format, int64_t x = 0, int64_t y = 0) const {
    std::array<Rows, 4> all{};
    for (guint i = 0; i < GST_VIDEO_FRAME_N_PLANES(&frame_); ++i) {
      const wire::PlaneFormat& shape = format.planes.at(i);
      const int64_t offset = y / shape.rows_shared * frame_.info.stride[i] +
                             x / shape.columns_shared * shape.channels * format.sample_bytes;
      all.at(i) = {static_cast<Pointer>(frame_.data[i]) + offset,
                   static_cast<uint64_t>(frame_.info.stride[i])};
    }
    return all;
  }
  vision::Box whole() const { return {0, 0, frame_.info.width, frame_.info.height}; }

 private:
  GstVideoFrame frame_{};
};

bool lacks_results(GstBuffer* buffer) {
  GstCustomMeta* meta = gst_meta_get_info(results_meta_name)
                            ? gst_buffer_get_custom_meta(buffer, results_meta_name)
                            : nullptr;
  const auto fields =
      meta ? encode_fields(gst_custom_meta_get_structure(meta), Names::as_they_are) : std::nullopt;
  return fields && any_is_missing(result_ages({.custom = {{results_meta_name, {}, *fields}}}));
}

// In GStreamer 1.28.1 a plain copy loses the detections of an analytics meta. Scaling keeps them.
void copy_metadata(GstBuffer* from, GstBuffer* to, GstVideoInfo& info) {
  gst_buffer_copy_into(
      to, from, GstBufferCopyFlags(GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS), 0, -1);
  GstMetaTransformCopy whole{FALSE, 0, gst_buffer_get_size(from)};
  GstVideoMetaTransform same_size{&info, &info};
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta(from, &state)) {
    const GstMetaTransformFunction transform = meta->info->transform_func;
    if (is_analytics(meta))
      transform(to, meta, from, gst_video_meta_transform_scale_get_quark(), &same_size);
    else if (transform && !gst_meta_api_type_has_tag(meta->info->api, _gst_meta_tag_memory))
      transform(to, meta, from, _gst_meta_transform_copy, &whole);
  }
}

GstObject* cuda_context_of(GstBuffer* buffer) {
  return gst_buffer_n_memory(buffer) == 1 ? gstcuda::context_of(gst_buffer_peek_memory(buffer, 0))
                                          : nullptr;
}

}  // namespace

Canvas::Canvas(GstPad* sink_pad, GstPad* source_pad)
    : source_pad_(source_pad), sink_pad_(sink_pad), paths_(sink_pad) {}

void Canvas::set_caps(GstCaps* caps) {
  if (!gst_video_info_from_caps(&info_, caps))
    throw Error(Errc::format, "the caps are not those of a picture");
  caps_.reset(gst_caps_ref(caps));
  paths_.note_caps();
  drop_pool();
  describe_picture();
}

void Canvas::note_tags(GstEvent* event) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  if (const std::optional<wire::Orientation> tagged = orientation_in(tags)) {
    orientation_ = tagged;
    describe_picture();
  }
}

void Canvas::forget_tags() {
  orientation_.reset();
  describe_picture();
}

void Canvas::describe_picture() {
  if (!caps_)
    return;
  char* colorimetry = gst_video_colorimetry_to_string(&info_.colorimetry);
  kind_.emplace(wire::Stream{.format = GST_VIDEO_INFO_NAME(&info_),
                             .width = static_cast<uint32_t>(info_.width),
                             .height = static_cast<uint32_t>(info_.height),
                             .colorimetry = colorimetry ? take_string(colorimetry) : "",
                             .scan = info_.interlace_mode == GST_VIDEO_INTERLACE_MODE_ALTERNATE
                                         ? wire::Stream::Scan::alternate
                                         : wire::Stream::Scan::progressive,
                             .orientation = orientation_ && !path_to(sink_pad_).sets_upright
                                                ? *orientation_
                                                : wire::Orientation::upright});
}

void Canvas::adapt_to(GstQuery* allocation) {
  drop_pool();
  GstBufferPool* pool = nullptr;
  if (gst_query_get_n_allocation_pools(allocation) > 0)
    gst_query_parse_nth_allocation_pool(allocation, 0, &pool, nullptr, nullptr, nullptr);
  proposed_.reset(pool);
  takes_video_meta_ = gst_query_find_allocation_meta(allocation, GST_VIDEO_META_API_TYPE, nullptr);
  feeds_nvenc_ = feeds_nvenc(source_pad_);
}

[[gnu::hot]] Ref<GstBuffer> Canvas::draw(GstBuffer* buffer,
                                         std::span<const std::string> hidden_labels) {
  const LineageMeta* received = OwnMeta<LineageMeta>::of(buffer);
  const FoundRegions found = find_regions(
      buffer, paths_.path_for(received ? received->lineage.size : wire::Size()), omissions_);
  const vision::Drawing drawing{found.regions, hidden_labels,
                                !hidden_labels.empty() && lacks_results(buffer)};
  GstObject* context = gstcuda::is_named_by(caps_.get()) ? cuda_context_of(buffer) : nullptr;
  // A source leaves the copy that NVENC needs to us.
  const bool is_for_nvenc =
      feeds_nvenc_ && cuda_context_of(buffer) && received_part_of(buffer).frame;
  if (!kind_ || gst_buffer_get_size(buffer) == 0 || (drawing.is_empty() && !is_for_nvenc))
    return nullptr;

  work_in(context);
  Ref<GstBuffer> made = new_buffer();
  copy_metadata(buffer, made.get(), info_);
  GST_BUFFER_FLAG_UNSET(made.get(), GST_BUFFER_FLAG_GAP);
  const int memory = context ? map_cuda : 0;
  const MappedPicture from(buffer, info_, GST_MAP_READ | memory);
  const MappedPicture to(made.get(), info_, GST_MAP_WRITE | memory);
  // Upstream may still be writing the one, and downstream reading what the other held before.
  where_.device->finish(Work::in_context());
  // The copy has the size of the caps, and a buffer with a crop meta may be larger.
  const vision::Box layout = from.whole();
  vision::Box visible{0, 0, info_.width, info_.height};
  std::array<int64_t, 2> corner{};
  if (GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(made.get())) {
    corner = {std::clamp<int64_t>(layout.width - info_.width, 0, crop->x),
              std::clamp<int64_t>(layout.height - info_.height, 0, crop->y)};
    crop->x -= corner[0];
    crop->y -= corner[1];
    if (crop->width > 0 && crop->height > 0)
      visible = vision::Box{crop->x, crop->y, crop->width, crop->height}.within(info_.width,
                                                                                info_.height);
  }
  vision::Picture picture{*kind_,
                          from.planes(kind_->format, corner[0], corner[1]),
                          {},
                          {0, 0, info_.width, GST_VIDEO_INFO_FIELD_HEIGHT(&info_)}};
  picture.visible = picture.rows_of(visible);
  overlay_->draw(
      picture, to.planes(kind_->format), drawing, nullptr,
      [this](const std::string& text) { post_warning(GST_PAD_PARENT(sink_pad_), text); });
  where_.device->finish(Work::on(nullptr));
  return made;
}

void Canvas::work_in(GstObject* context) {
  if (overlay_ && where_.context == context)
    return;
  drop_pool();
  overlay_.reset();
  where_ = {context ? gstcuda::device_for(context) : host_device(), context};
  overlay_.emplace(where_.device);
}

// From downstream's pool if that has our kind of memory, so that a sink need not copy it again.
Ref<GstBuffer> Canvas::new_buffer() {
  if (!pool_ && !try_pool(std::move(proposed_))) {
    if (where_.context)
      pool_ = gstcuda::private_pool(where_.context, nullptr, info_);
    else if (!try_pool(Ref<GstBufferPool>(gst_video_buffer_pool_new())))
      throw Error(Errc::no_memory, "out of memory for a copy of the frame");
  }
  GstBuffer* buffer = nullptr;
  if (const GstFlowReturn flow = gst_buffer_pool_acquire_buffer(pool_.get(), &buffer, nullptr);
      flow != GST_FLOW_OK)
    throw NoBuffer{flow};
  return Ref<GstBuffer>(buffer);
}

bool Canvas::try_pool(Ref<GstBufferPool> pool) {
  if (!pool)
    return false;
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  guint size = 0;
  guint least = 0;
  guint most = 0;
  gst_buffer_pool_config_get_params(config, nullptr, &size, &least, &most);
  gst_buffer_pool_config_set_params(config, caps_.get(), std::max<guint>(size, info_.size), least,
                                    most);
  if (takes_video_meta_)
    gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  if (!gst_buffer_pool_set_config(pool.get(), config) ||
      !gst_buffer_pool_set_active(pool.get(), TRUE))
    return false;
  pool_ = std::move(pool);
  GstBuffer* trial = nullptr;
  gst_buffer_pool_acquire_buffer(pool_.get(), &trial, nullptr);
  if (const Ref<GstBuffer> buffer(trial); !buffer || cuda_context_of(trial) != where_.context)
    drop_pool();
  return pool_ != nullptr;
}

void Canvas::drop_pool() {
  if (pool_)
    gst_buffer_pool_set_active(pool_.get(), FALSE);
  pool_.reset();
}

}  // namespace cudaipc::gst
