// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/buffer_exporter.h"

#include "buffers/device_memory.h"
#include "common/report.h"
#include "memory/host/host.h"
#include "sink/slot_pool.h"
#include "translate/structures.h"
#include "wire/codec.h"

namespace cudaipc::gst {
namespace {

bool is_raw_video(const GstCaps* caps) {
  return caps && gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw");
}

void describe_video(const GstCaps* caps, wire::Stream& stream, Omissions& omissions) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const auto text = [fields](const char* name, const char* otherwise) {
    const char* value = gst_structure_get_string(fields, name);
    return value ? value : otherwise;
  };
  stream.format = text("format", "UNKNOWN");
  stream.colorimetry = text("colorimetry", "");
  stream.chroma_site = text("chroma-site", "");
  GstStructure* rest = gst_structure_copy(fields);
  gst_structure_remove_fields(rest, "format", "width", "height", "framerate", "colorimetry",
                              "chroma-site", nullptr);
  stream.other_caps = to_text(adopt(gst_caps_new_full(rest, nullptr)).get(), omissions)
                          .substr(strlen("video/x-raw"));
  int width = 0;
  int height = 0;
  int numerator = 0;
  int denominator = 1;
  gst_structure_get_int(fields, "width", &width);
  gst_structure_get_int(fields, "height", &height);
  gst_structure_get_fraction(fields, "framerate", &numerator, &denominator);
  stream.width = static_cast<uint32_t>(width);
  stream.height = static_cast<uint32_t>(height);
  stream.rate_numerator = static_cast<uint32_t>(numerator);
  stream.rate_denominator = static_cast<uint32_t>(denominator);
  if (gst_structure_get_fraction(fields, "pixel-aspect-ratio", &numerator, &denominator) &&
      numerator > 0)
    stream.pixel_aspect = {static_cast<uint32_t>(numerator), static_cast<uint32_t>(denominator)};
  constexpr std::array<std::string_view, 4> scans{"progressive", "interleaved", "mixed",
                                                  "alternate"};
  stream.scan = wire::Stream::Scan(
      (std::ranges::find(scans, text("interlace-mode", "")) - scans.begin()) % scans.size());
}

bool matches(const GstVideoMeta& meta, const wire::Layout& layout) {
  bool is_same = meta.width == layout.width && meta.height == layout.height;
  for (size_t i = 0; i < layout.plane_count; ++i)
    is_same &= meta.offset[i] == layout.plane[i].offset &&
               std::cmp_equal(meta.stride[i], layout.plane[i].stride);
  return is_same;
}

bool is_on_gpu(GstBuffer* data) {
  GstMemory* memory = gst_buffer_n_memory(data) > 0 ? gst_buffer_peek_memory(data, 0) : nullptr;
  return memory && (gstcuda::context_of(memory) || device_of(memory));
}

// No flag stops a writer that has mapped the memory already.
bool is_mapped_for_writing(GstMemory* memory) {
  return g_atomic_int_get(&memory->mini_object.lockstate) & GST_LOCK_FLAG_WRITE;
}

// The feature that names memory which the sink cannot read, or null.
const char* foreign_memory(const GstCapsFeatures* features) {
  for (guint i = 0; features && i < gst_caps_features_get_size(features); ++i) {
    const std::string_view feature = gst_caps_features_get_nth(features, i);
    if (feature.starts_with("memory:") && feature != GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY &&
        !(feature == gstcuda::caps_feature && gstcuda::is_built_in()))
      return feature.data();
  }
  return nullptr;
}

void check_readable(const GstCaps* caps) {
  const char* memory = caps ? foreign_memory(gst_caps_get_features(caps, 0)) : nullptr;
  if (!memory)
    return;
  static constexpr auto remedies = std::to_array<std::pair<std::string_view, const char*>>({
      {"memory:GLMemory", "gldownload, or cudaupload to stay on the GPU,"},
      {"memory:DMABuf", "vapostproc, or glupload ! gldownload,"},
      {"memory:NVMM", "nvvideoconvert (nvvidconv on Jetson)"},
      {"memory:VAMemory", "vapostproc"},
      {"memory:VulkanImage", "vulkandownload"},
      {gstcuda::caps_feature, "cudadownload"},
  });
  const auto* remedy = std::ranges::find(remedies, memory, [](const auto& r) { return r.first; });
  throw Error(Errc::format, "the sink cannot read ", quote(memory), "; add ",
              remedy != remedies.end() ? remedy->second : "an element that downloads it",
              " in front of it, and do not name that memory in the caps after it");
}

}  // namespace

bool takes_features(const GstCapsFeatures* features) {
  return !foreign_memory(features);
}

BufferExporter::BufferExporter(GstPad* pad, Contexts& contexts, Omissions& omissions,
                               BackendChoice backend, int device_id, Fencing fencing)
    : pad_(pad),
      contexts_(contexts),
      omissions_(omissions),
      backend_(backend),
      device_id_(device_id),
      fencing_(std::move(fencing)),
      host_{host_device()} {
  if (backend_ == BackendChoice::cuda) {
    try {
      cuda::choose_gpu({.ordinal = device_id_});
    } catch (const Error& error) {
      throw Error(error.code(), "backend=cuda needs a GPU: ", error.what(),
                  "; give this process one, or use backend=auto or host");
    }
  }
  // Upstream settles on a context as it starts, and should find the one on the named GPU.
  if (backend_ != BackendChoice::host && device_id_ >= 0)
    gpu_device();
}

const ElementDevice& BufferExporter::gpu_device() {
  if (gpu_)
    return *gpu_;
  try {
    cuda::gpus();
  } catch (const Error& error) {
    post_warning(GST_PAD_PARENT(pad_), cat("using host memory, not a GPU: ", error.what(),
                                           "; set backend=host if that is intended"));
    return gpu_.emplace(host_);
  }
  return gpu_.emplace(contexts_.choose({.ordinal = device_id_}, pad_));
}

ElementDevice BufferExporter::device_for(const GstCaps* caps) {
  const bool on_gpu =
      backend_ == BackendChoice::cuda ||
      (backend_ == BackendChoice::automatic && (is_raw_video(caps) || gstcuda::is_named_by(caps)));
  return on_gpu ? gpu_device() : host_;
}

std::shared_ptr<Arena> BufferExporter::arena_for(Producer& producer, const ElementDevice& where,
                                                 const std::optional<Picture>& picture) {
  const uint64_t slot_size = picture ? picture->slot_on(*where.device).size : 0;
  return arenas_.get(*where.device, slot_size, [&] {
    std::shared_ptr<Arena> arena = producer.make_arena(where.device);
    // A GPU that cannot export should fail now, and not when the first consumer comes.
    arena->acquire(picture ? slot_size : slot_size_for(1), Arena::Spare::none, [] { return true; });
    return arena;
  });
}

wire::Stream BufferExporter::set_caps(Producer& producer, const GstCaps* caps) {
  check_readable(caps);
  wire::Stream stream{.caps = caps ? to_text(caps, omissions_) : ""};
  if (is_raw_video(caps))
    describe_video(caps, stream, omissions_);
  stream.is_tensors =
      caps && gst_structure_has_name(gst_caps_get_structure(caps, 0), wire::tensors_caps);
  wire::check(stream);

  const std::optional<Picture> picture = Picture::from(caps);
  const ElementDevice where = device_for(caps);
  arena_ = arena_for(producer, where, picture);
  picture_ = picture;
  last_layout_ = {};
  where_ = where;
  stream.location = where_.device->location();
  return stream;
}

void BufferExporter::propose(Producer& producer, GstQuery* allocation) {
  GstCaps* caps = nullptr;
  gboolean needs_pool = FALSE;
  gst_query_parse_allocation(allocation, &caps, &needs_pool);
  const std::optional<Picture> picture =
      caps && gst_caps_is_fixed(caps) && takes_features(gst_caps_get_features(caps, 0))
          ? Picture::from(caps)
          : std::nullopt;
  if (!picture)
    return;
  gst_query_add_allocation_meta(allocation, GST_VIDEO_META_API_TYPE, nullptr);

  // Upstream can write only the kind of memory that its caps name.
  const ElementDevice where = device_for(caps);
  const bool on_gpu = where.device->location().backend == Backend::cuda;
  if (!needs_pool || on_gpu != gstcuda::is_named_by(caps))
    return;
  // nvh264dec would take a pool of another context, even on another GPU, without comparing them.
  const gstcuda::Context theirs = on_gpu ? context_of_peer(pad_) : nullptr;
  if (theirs && theirs.get() != where.context)
    return;
  const Ref<GstBufferPool> pool =
      make_slot_pool(GST_PAD_PARENT(pad_), arena_for(producer, where, picture), where);
  const auto size = static_cast<guint>(picture->slot_on(*where.device).size);
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  gst_buffer_pool_config_set_params(config, caps, size, 0, 0);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  if (where.context) {
    gstcuda::ensure_stream(pool_stream_, where.context);
    gstcuda::name_stream(config, pool_stream_.get());
  }
  if (gst_buffer_pool_set_config(pool.get(), config))
    gst_query_add_allocation_pool(allocation, pool.get(), size, 0, 0);
}

[[gnu::hot]] void BufferExporter::describe(GstBuffer* buffer, wire::Frame& frame) {
  arenas_.note_frame();
  fencing_.report_collisions();
  frame.size = gst_buffer_get_size(buffer);
  frame.layout = {};
  wire::check_frame_size(frame.size);
  if (!picture_ || frame.size == 0)
    return;

  const GstVideoInfo& info = picture_->info();
  if (const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer)) {
    if (meta->format != GST_VIDEO_INFO_FORMAT(&info) ||
        meta->width < static_cast<guint>(info.width) ||
        meta->height < static_cast<guint>(info.height))
      throw Error(Errc::format, "a buffer's GstVideoMeta does not match the caps");
    if (!matches(*meta, last_layout_))
      last_layout_ =
          picture_->resized(meta->width, meta->height).layout_with(meta->offset, meta->stride);
    frame.layout = last_layout_;
  } else {
    const GstVideoInfo* own = gstcuda::info_of(gst_buffer_peek_memory(buffer, 0));
    frame.layout =
        own ? picture_->layout_with(own->offset, own->stride) : picture_->default_layout();
  }
  if (!frame.layout.fits(frame.size)) {
    throw Error(Errc::format, "a buffer of ", frame.size, " bytes cannot hold a ",
                frame.layout.width, 'x', frame.layout.height, ' ', GST_VIDEO_INFO_NAME(&info),
                " picture with its strides; check the caps and the GstVideoMeta");
  }
}

[[gnu::hot]] ReceivedPart BufferExporter::received_part(GstBuffer* buffer) const {
  const ReceivedPart part = received_part_of(buffer);
  const bool fits = part.frame && part.ref.view().device->location() == where_.device->location() &&
                    (!picture_ || part.ref.view().start == 0);
  return fits ? part : ReceivedPart();
}

[[gnu::hot]] const char* BufferExporter::reason_to_copy(const Producer& producer,
                                                        GstBuffer* buffer) const {
  if (gst_buffer_n_memory(buffer) != 1)
    return "the buffer has several memories";
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  const Loan* loan = loan_of(memory);
  if (!loan && received_part_of(buffer).frame)
    return "it was received in other memory than the sink's backend";
  if (!loan)
    return picture_ ? "upstream did not write it into the sink's pool"
                    : "only pictures have a pool";
  if (!producer.has_lent(*loan))
    return "it is in the pool of another sink";
  if (&loan->device() != where_.device.get())
    return "it is in the pool of another context or backend";
  if (memory->offset != 0)
    return "it does not start where its slot does";
  return is_mapped_for_writing(memory) ? "upstream still has it mapped for writing" : nullptr;
}

[[gnu::hot]] const Loan& BufferExporter::seal(GstBuffer* buffer) const {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  // Whoever writes to the buffer in place now gets a copy of the memory instead.
  if (!GST_MEMORY_IS_READONLY(memory))
    GST_MINI_OBJECT_FLAG_SET(memory, GST_MEMORY_FLAG_READONLY);
  // What the CPU wrote to CUDA memory reaches the GPU only when it is mapped for CUDA.
  if (where_.context && gstcuda::awaits_upload(memory)) {
    GstMapInfo info;
    if (!gst_memory_map(memory, &info, GstMapFlags(GST_MAP_READ | map_cuda)))
      throw Error(Errc::gpu, "cannot upload a frame that the CPU has written");
    gst_memory_unmap(memory, &info);
  }
  return *loan_of(memory);
}

[[gnu::hot]] Work BufferExporter::work_on(GstBuffer* buffer) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  return where_.context && was_mapped_for_cuda(memory)
             ? fencing_.work_on(gstcuda::stream_of(memory))
             : Work();
}

Loan BufferExporter::copy(GstBuffer* buffer, wire::Frame& frame,
                          const std::function<bool()>& give_up) {
  SizedLayout slot{{}, frame.size};
  if (picture_)
    slot = picture_->resized(frame.layout.width, frame.layout.height).slot_on(*where_.device);
  // With the layout unchanged, the padding and any bytes after the picture come along.
  const bool is_verbatim = slot.layout == frame.layout;
  const uint64_t size = is_verbatim ? frame.size : slot.size;
  const bool is_usual = picture_ && size <= slot.size;
  Loan loan = picture_ ? arena_->acquire(is_usual ? slot.size : slot_size_for(size),
                                         Arena::Spare::none, give_up)
                       : arena_->acquire_bytes(size, Arena::Spare::none, give_up);
  if (!loan)
    return loan;

  Input input(buffer, where_, foreign_devices_, fencing_);
  where_.device->copy(is_verbatim ? input.copies(loan.data(), size)
                                  : input.copies(loan.data(), slot.layout, frame.layout));
  frame.layout = slot.layout;
  frame.size = size;
  return loan;
}

[[gnu::hot]] bool BufferExporter::place_tensors(const BufferTensors& tensors, FrameParts& parts,
                                                Producer& producer, const Arena::GiveUp& give_up) {
  for (const BufferTensor& tensor : std::span(tensors).subspan(parts.tensors.size())) {
    GstBuffer* data = tensor.data.get();
    const ElementDevice& where =
        is_on_gpu(data) && backend_ != BackendChoice::host ? gpu_device() : host_;
    const ReceivedPart part = received_part_of(data);
    // With new pixels, passing the hold on would keep a whole old picture for a tensor's sake.
    if (part.frame && part.ref.view().device->location() == where.device->location() &&
        (!parts.pixels || parts.forwarded()) && parts.may_forward(*part.frame)) {
      parts.tensors.push_back(parts.keep(part.ref, *part.frame));
      continue;
    }
    const uint64_t size = tensor.description.size();
    Loan loan = producer.side_arena(*where.device).acquire_bytes(size, Arena::Spare::none, give_up);
    if (!loan)
      return false;
    Input input(data, where, foreign_devices_, fencing_);
    where.device->copy(input.copies(loan.data(), size));
    parts.tensors.push_back(parts.keep(std::move(loan)));
  }
  return true;
}

}  // namespace cudaipc::gst
