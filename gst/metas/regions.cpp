// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/regions.h"

#include <gst/video/video.h>

#include "metas/labels.h"
#include "metas/own_meta.h"
#include "stream/regions.h"
#include "translate/fields.h"
#include "wire/meta_records.h"

namespace cudaipc::gst {
namespace {

using Roi = GstVideoRegionOfInterestMeta;
using Box = std::array<uint32_t, 4>;

// How a source has shown a region.
struct Shown {
  int id = 0;  // Of its region of interest.
  GQuark label = 0;
  std::optional<guint> detection;
};

struct CarriedRegions {
  static constexpr const char* name = "GstCUDAIpcRegionsMeta";

  struct Content {
    std::vector<wire::Region> regions;
    std::vector<Shown> shown;
  };

  void copy_to(GstBuffer* buffer) const {
    using Meta = OwnMeta<CarriedRegions>;
    if (CarriedRegions* copy = Meta::of(buffer) ? nullptr : Meta::add(buffer))
      *copy = *this;
  }

  std::shared_ptr<const Content> content;
};

// ---- To a buffer ----

// A program may have changed these two since an element wrote them.
void update_parameters(const wire::Region& region, bool is_a_programs, Roi& roi) {
  const auto home_of = [&](const char* field, bool is_needed) -> GstStructure* {
    for (const GList* item = roi.params; item; item = item->next) {
      if (gst_structure_has_field(static_cast<GstStructure*>(item->data), field))
        return static_cast<GstStructure*>(item->data);
    }
    GstStructure* detection = gst_video_region_of_interest_meta_get_param(&roi, "detection");
    if (!detection && is_needed)
      gst_video_region_of_interest_meta_add_param(&roi,
                                                  detection = gst_structure_new_empty("detection"));
    return detection;
  };
  if (GstStructure* home = home_of("confidence", is_a_programs || region.confidence >= 0)) {
    double old = -1;
    gst_structure_get_double(home, "confidence", &old);
    if (region.confidence < 0 && old >= 0)
      gst_structure_remove_field(home, "confidence");
    else if (region.confidence >= 0 && static_cast<float>(old) != region.confidence)
      gst_structure_set(home, "confidence", G_TYPE_DOUBLE, double{region.confidence}, nullptr);
  }
  if (GstStructure* home = home_of("track", region.track != wire::none)) {
    if (region.track != wire::none)
      gst_structure_set(home, "track", G_TYPE_UINT64, guint64{region.track}, nullptr);
    else if (gst_structure_has_field_typed(home, "track", G_TYPE_UINT64))
      gst_structure_remove_field(home, "track");
  }
}

// False if a parameter has a type that this process lacks.
[[gnu::hot]] bool add_roi(const wire::Region& region, const NativeRegion& native,
                          const Shown& shown, GstBuffer* buffer) {
  const auto [x, y, width, height] = wire::clipped_box(region);
  Roi* roi =
      gst_buffer_add_video_region_of_interest_meta_id(buffer, shown.label, x, y, width, height);
  roi->id = shown.id;
  roi->parent_id = region.parent;
  bool is_whole = true;
  for (const wire::Bytes& encoded : native.parameters) {
    if (Ref<GstStructure> parameter = decode_structure(encoded))
      gst_video_region_of_interest_meta_add_param(roi, parameter.release());
    else
      is_whole = false;
  }
  update_parameters(region, region.native.empty(), *roi);
  if (region.attributes.empty())
    return is_whole;
  GstStructure* attributes = gst_structure_new_empty("attributes");
  gst_video_region_of_interest_meta_add_param(roi, attributes);
  return decode_fields(region.attributes, Names::spelt, attributes) && is_whole;
}

// ---- From a buffer ----

Box box_of(const Roi& roi) {
  return {roi.x, roi.y, roi.w, roi.h};
}

// False if nothing is left.
bool clip_to(wire::Size size, wire::Region& region) {
  const auto [x, y, width, height] = wire::clipped_box(region);
  if (x >= size.width || y >= size.height || (width == 0 && region.width > 0) ||
      (height == 0 && region.height > 0))
    return false;
  region.x = static_cast<int32_t>(x);
  region.y = static_cast<int32_t>(y);
  region.width = static_cast<int32_t>(std::min(width, size.width - x));
  region.height = static_cast<int32_t>(std::min(height, size.height - y));
  return true;
}

auto place_of(const wire::Region& region) {
  return std::array{region.x, region.y, region.width, region.height};
}

void move_to(const wire::Region& other, wire::Region& region) {
  std::tie(region.x, region.y, region.width, region.height) =
      std::tie(other.x, other.y, other.width, other.height);
}

// Before 1.28, elements that turn, crop or pad a picture drop the boxes or leave them where they
// were.
bool elements_move_boxes() {
  static const bool they_do = [] {
    std::array<guint, 4> version{};
    gst_version(version.data(), &version[1], &version[2], &version[3]);
    return version[1] >= 28;
  }();
  return they_do;
}

// The regions that a buffer came with, brought up to date by its metas, and then those that
// elements have added.
class Finder {
 public:
  Finder(const CarriedRegions* carried, size_t detections, Omissions& omissions)
      : omissions_(omissions), came_(carried ? *carried->content : nothing) {
    found_.reserve(std::max(came_.regions.size(), detections));
    for (const wire::Region& region : came_.regions) {
      const Shown& shown = came_.shown[found_.size()];
      // Those without an id of their own are told apart by their labels and their order.
      by_id_.emplace(std::pair(shown.id, shown.id == region.id ? 0 : shown.label), found_.size());
      if (shown.detection)
        by_detection_.emplace(*shown.detection, found_.size());
      found_.push_back({region, NativeRegion::of(region)});
    }
  }

  [[gnu::hot]] void add(const Roi& roi) {
    // In 1.20 videoscale keeps the old box after the new one.
    if (last_moved_ && came_.shown[*last_moved_].id == roi.id &&
        came_.shown[*last_moved_].label == roi.roi_type &&
        wire::clipped_box(came_.regions[*last_moved_]) == box_of(roi))
      return last_moved_.reset();
    last_moved_.reset();
    auto known = by_id_.lower_bound({roi.id, roi.roi_type});
    if (known == by_id_.end() || known->first != std::pair(roi.id, roi.roi_type))
      known = by_id_.find({roi.id, 0});
    const size_t index = known == by_id_.end() ? found_.size() : by_id_.extract(known).mapped();
    if (index == found_.size())
      found_.push_back(
          {.region = {.id = roi.id}, .native = {.is_detection = false, .other_id = roi.id}});

    Found& found = found_[index];
    wire::Region& region = found.region;
    const bool has_come = index < came_.regions.size();
    found.is_seen = true;
    region.parent = roi.parent_id;
    if (!has_come || came_.shown[index].label != roi.roi_type)
      region.label = label_of(roi.roi_type);
    if (wire::clipped_box(region) != box_of(roi)) {
      move_to({static_cast<int32_t>(roi.x), static_cast<int32_t>(roi.y),
               static_cast<int32_t>(roi.w), static_cast<int32_t>(roi.h)},
              region);
      last_moved_ = has_come ? std::optional(index) : std::nullopt;
    }
    read_parameters(roi, has_come && region.native.empty(), found);
  }

  void add(const Detection& detection, bool is_in_first_meta) {
    const wire::Region& box = detection.region;
    const auto known =
        is_in_first_meta ? by_detection_.find(detection.key.id) : by_detection_.end();
    const bool has_come = known != by_detection_.end() &&
                          came_.regions[known->second].confidence == box.confidence &&
                          came_.shown[known->second].label == quark_of(box.label);
    const size_t index = has_come ? known->second : twin_of(box);
    if (index == found_.size())
      found_.push_back({.region = box, .native = {.is_of_interest = false}});
    Found& found = found_[index];
    if (!std::exchange(found.is_seen, true))
      move_to(box, found.region);
    found.native.is_detection = true;
    found.native.rotation = detection.rotation;
    // A region keeps the track that it has, if a tracker adds another.
    if (found.region.track == wire::none && (!has_come || box.track != came_.regions[index].track))
      found.region.track = box.track;
    found.parent = detection.parent
                       ? std::optional(DetectionKey{detection.key.meta, *detection.parent})
                       : std::nullopt;
    places_.emplace_hint(places_.end(), detection.key, index);
  }

  FoundRegions finish(const Path& path) {
    for (size_t i = 0; !path.only_scales && i < came_.regions.size(); ++i)
      follow(path, came_.regions[i], found_[i]);
    FoundRegions result;
    result.regions.reserve(found_.size());
    for (Found& found : found_) {
      found.place = result.regions.size();
      if (found.is_seen)
        result.regions.push_back(std::move(found.region));
    }
    identify(result.regions);
    const auto region_of = [&](const Found& found) {
      return found.is_seen ? &result.regions[found.place] : nullptr;
    };
    for (size_t i = 0; i < found_.size(); ++i) {
      NativeRegion& native = found_[i].native;
      wire::Region* region = region_of(found_[i]);
      if (!region)
        continue;
      const auto parent = found_[i].parent ? places_.find(*found_[i].parent) : places_.end();
      if (parent != places_.end() && region->parent <= 0 && found_[parent->second].is_seen)
        region->parent = region_of(found_[parent->second])->id;
      if (i >= came_.regions.size())
        native.has_other_id = native.is_of_interest && native.other_id != region->id;
      if (i >= came_.regions.size() || !region->native.empty() || !native.parameters.empty())
        region->native = wire::pack(native);
    }
    for (const auto& [key, index] : places_) {
      if (const wire::Region* region = region_of(found_[index]))
        result.of_detections.emplace_hint(result.of_detections.end(), key,
                                          RegionOfDetection{region->identity, region->track});
    }
    return result;
  }

 private:
  struct Found {
    wire::Region region;
    NativeRegion native;
    bool is_seen = false;
    std::optional<DetectionKey> parent;
    size_t place = 0;  // Among those that are seen.
  };

  // Those of other names stay, since a converter drops them all and a later element may add one.
  void read_parameters(const Roi& roi, bool is_a_programs, Found& found) {
    wire::Region& region = found.region;
    std::vector<wire::Bytes> parameters;
    for (const GList* item = roi.params; item; item = item->next) {
      const auto* parameter = static_cast<const GstStructure*>(item->data);
      const bool is_attributes = gst_structure_has_name(parameter, "attributes");
      int known_fields = 0;
      if (double confidence = 0;
          !is_attributes && gst_structure_get_double(parameter, "confidence", &confidence))
        region.confidence = static_cast<float>(confidence), ++known_fields;
      if (guint64 track = 0; !is_attributes && gst_structure_get_uint64(parameter, "track", &track))
        region.track = track, ++known_fields;
      if (is_a_programs && gst_structure_n_fields(parameter) == known_fields &&
          gst_structure_has_name(parameter, "detection"))
        continue;
      std::optional<wire::Bytes> encoded =
          is_attributes ? encode_fields(parameter, Names::spelt) : encode_structure(parameter);
      if (!encoded)
        omissions_.note("meta", cat("ROI parameter ", gst_structure_get_name(parameter)), is_local);
      else
        (is_attributes ? region.attributes : parameters.emplace_back()) = std::move(*encoded);
    }
    const auto name_of = [](const wire::Bytes& encoded) {
      return wire::unpack<wire::Structure>(encoded).name;
    };
    std::vector<wire::Bytes>& all = found.native.parameters;
    std::erase_if(all, [&](const wire::Bytes& old) {
      return std::ranges::count(parameters, name_of(old), name_of) > 0;
    });
    std::ranges::move(parameters, std::back_inserter(all));
  }

  // Some detectors put each box into both metas. Returns the next free place if this is no such
  // box.
  size_t twin_of(const wire::Region& box) {
    const auto key_of = [](const wire::Region& region) {
      return std::pair(wire::clipped_box(region), region.label);
    };
    if (!twins_) {
      twins_.emplace();
      for (size_t i = came_.regions.size(); i < found_.size(); ++i)
        twins_->emplace(key_of(found_[i].region), i);
    }
    const auto twin = twins_->extract(key_of(box));
    if (twin && found_[twin.mapped()].region.confidence < 0)
      found_[twin.mapped()].region.confidence = box.confidence;
    return twin ? twin.mapped() : found_.size();
  }

  // Puts a region where the path has taken its pixels, unless an element has edited or removed it.
  static void follow(const Path& path, wire::Region expected, Found& found) {
    if (!path.to_input.is_known())
      return;
    path.to_input.inverse().move(expected.x, expected.y, expected.width, expected.height);
    const auto whole = place_of(expected);
    const bool is_inside = clip_to(path.output, expected);
    // Elements round each corner in their own way, and videocrop drops a box that it cuts.
    const auto is_near = [](int64_t one, int64_t other) { return std::abs(one - other) <= 2; };
    const auto seen = place_of(found.region);
    const bool is_untouched = found.is_seen
                                  ? std::ranges::equal(seen, whole, is_near) ||
                                        std::ranges::equal(seen, place_of(expected), is_near)
                                  : whole != place_of(expected);
    if (elements_move_boxes() && !is_untouched)
      return;
    found.is_seen = is_inside;
    move_to(expected, found.region);
  }

  static inline const CarriedRegions::Content nothing;

  Omissions& omissions_;
  const CarriedRegions::Content& came_;
  std::vector<Found> found_;
  std::multimap<std::pair<int, GQuark>, size_t> by_id_;
  std::map<guint, size_t> by_detection_;
  std::optional<std::multimap<std::pair<Box, std::string>, size_t>> twins_;
  std::map<DetectionKey, size_t> places_;
  std::optional<size_t> last_moved_;
};

}  // namespace

[[gnu::hot]] void show_regions(std::vector<wire::Region> regions,
                               std::span<const wire::ByteView> graphs, GstBuffer* buffer,
                               Omissions& omissions) {
  const std::vector<std::optional<guint>> detections =
      add_analytics(regions, graphs, buffer, omissions);
  if (regions.empty())
    return;
  auto content =
      std::make_shared<CarriedRegions::Content>(CarriedRegions::Content{std::move(regions)});
  content->shown.reserve(detections.size());
  for (const wire::Region& region : content->regions) {
    const NativeRegion native = NativeRegion::of(region);
    const Shown& shown = content->shown.emplace_back(
        Shown{native.has_other_id ? native.other_id : region.id, quark_of(region.label),
              detections[content->shown.size()]});
    if ((native.is_of_interest || !shown.detection) && !add_roi(region, native, shown, buffer))
      omissions.note("meta", "ROI parameter", is_unknown_here);
  }
  OwnMeta<CarriedRegions>::add(buffer)->content = std::move(content);
}

[[gnu::hot]] FoundRegions find_regions(GstBuffer* buffer, const Path& path, Omissions& omissions) {
  const std::vector<Detection> detections = detections_on(buffer);
  Finder finder(OwnMeta<CarriedRegions>::of(buffer), detections.size(), omissions);
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE))
    finder.add(*reinterpret_cast<Roi*>(meta));
  for (const Detection& detection : detections)
    finder.add(detection, detection.key.meta == detections.front().key.meta);
  return finder.finish(path);
}

bool is_of_regions(const GstMeta* meta) {
  return meta->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE ||
         meta->info == OwnMeta<CarriedRegions>::info();
}

}  // namespace cudaipc::gst
