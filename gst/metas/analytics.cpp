// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/analytics.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "metas/codec.h"
#include "metas/labels.h"
#include "metas/regions.h"
#include "wire/meta_records.h"

#ifdef HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif
#ifdef HAVE_TENSOR_META
#include "metas/masks.h"
#endif

namespace cudaipc::gst {
namespace {

// GStreamer keeps the relations in a square matrix.
constexpr size_t max_entries = 16384;

enum class Kind : uint8_t { detection = 1, classification = 2, track = 3, mask = 4 };

struct Entry {
  Kind kind{};
  wire::ByteView body;

  static void fields(auto& self, auto& io) { io(self.kind, self.body); }
};

struct Relation {
  uint32_t from = 0;  // Places in the list of entries.
  uint32_t to = 0;
  uint8_t types = 0;

  static void fields(auto& self, auto& io) { io(self.from, self.to, self.types); }
};

struct Classification {
  std::vector<std::string> labels;
  std::vector<float> levels;

  static void fields(auto& self, auto& io) { io(self.labels, self.levels); }
};

struct Track {
  uint64_t id = 0;
  uint64_t first_seen = 0;
  uint64_t last_seen = 0;
  int32_t lost = 0;

  static void fields(auto& self, auto& io) {
    io(self.id, self.first_seen, self.last_seen, self.lost);
  }
};

struct Graph {
  wire::Affine to_frame;  // From the pixels of its masks.
  std::vector<Entry> entries;
  std::vector<Relation> relations;

  static void fields(auto& self, auto& io) { io(self.to_frame, self.entries, self.relations); }

  static Graph from(wire::ByteView body) {
    auto graph = wire::unpack<Graph>(body);
    if (graph.entries.size() > max_entries)
      throw Error(Errc::protocol, "too many analytics entries");
    for (const Relation& relation : graph.relations) {
      if (std::max(relation.from, relation.to) >= graph.entries.size())
        throw Error(Errc::protocol, "a relation to an analytics entry that is not there");
    }
    return graph;
  }

  // For each entry, the first detection that it is related to in either direction.
  std::vector<std::optional<uint32_t>> owners() const {
    std::vector<std::optional<uint32_t>> all(entries.size());
    for (const Relation& relation : relations) {
      for (const auto& [one, other] :
           {std::pair(relation.from, relation.to), std::pair(relation.to, relation.from)}) {
        if (!all[one] && entries[other].kind == Kind::detection)
          all[one] = other;
      }
    }
    return all;
  }
};

#ifdef HAVE_ANALYTICS
constexpr size_t most_of_a_programs = 1024;

Detection detection_of(GstAnalyticsMtd& mtd) {
  Detection found{{reinterpret_cast<GstMeta*>(mtd.meta), mtd.id}};
  wire::Region& box = found.region;
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_od_mtd_get_oriented_location(&mtd, &box.x, &box.y, &box.width, &box.height,
                                             &found.rotation, &box.confidence);
#else
  gst_analytics_od_mtd_get_location(&mtd, &box.x, &box.y, &box.width, &box.height, &box.confidence);
#endif
  box.label = label_of(gst_analytics_od_mtd_get_obj_type(&mtd));
  return found;
}

Classification classification_of(GstAnalyticsMtd& mtd) {
  Classification found;
  for (gsize i = 0; i < gst_analytics_cls_mtd_get_length(&mtd); ++i) {
    found.labels.push_back(label_of(gst_analytics_cls_mtd_get_quark(&mtd, i)));
    found.levels.push_back(gst_analytics_cls_mtd_get_level(&mtd, i));
  }
  return found;
}

Track track_of(GstAnalyticsMtd& mtd) {
  Track found;
  gst_analytics_tracking_mtd_get_info(&mtd, &found.id, &found.first_seen, &found.last_seen,
                                      &found.lost);
  return found;
}

template <class Use>
void for_each_entry(GstAnalyticsRelationMeta* meta, const Use& use) {
  gpointer state = nullptr;
  GstAnalyticsMtd mtd{};
  while (gst_analytics_relation_get_length(meta) > 0 &&
         gst_analytics_relation_meta_iterate(meta, &state, GST_ANALYTICS_MTD_TYPE_ANY, &mtd))
    use(mtd, gst_analytics_mtd_get_mtd_type(&mtd));
}

template <class Use>
void for_each_relation(GstAnalyticsRelationMeta* meta, const Use& use) {
  GstAnalyticsMtd to{};
  for (guint from = 0; from < gst_analytics_relation_get_length(meta); ++from) {
    for (gpointer state = nullptr; gst_analytics_relation_meta_get_direct_related(
             meta, from, GST_ANALYTICS_REL_TYPE_ANY, GST_ANALYTICS_MTD_TYPE_ANY, &state, &to);)
      use(from, to.id, gst_analytics_relation_meta_get_relation(meta, from, to.id));
  }
}

void add_detections(GstAnalyticsRelationMeta* meta, std::vector<Detection>& all) {
  struct Known {
    std::optional<size_t> place;
    uint64_t track = wire::none;
  };
  std::vector<Known> by_id(gst_analytics_relation_get_length(meta));
  all.reserve(all.size() + by_id.size());
  for_each_entry(meta, [&](GstAnalyticsMtd& mtd, GstAnalyticsMtdType type) {
    if (type == gst_analytics_tracking_mtd_get_mtd_type())
      by_id.at(mtd.id).track = track_of(mtd).id;
    if (type != gst_analytics_od_mtd_get_mtd_type())
      return;
    by_id.at(mtd.id).place = all.size();
    all.push_back(detection_of(mtd));
  });
  const auto relate = [&](guint one, guint other, bool is_inside) {
    const std::optional<size_t> place = by_id.at(one).place;
    if (place && all[*place].region.track == wire::none)
      all[*place].region.track = by_id.at(other).track;
    if (place && is_inside && by_id.at(other).place)
      all[*place].parent = other;
  };
  for_each_relation(meta, [&](guint from, guint to, GstAnalyticsRelTypes types) {
    relate(from, to, types & GST_ANALYTICS_REL_TYPE_IS_PART_OF);
    relate(to, from, types & GST_ANALYTICS_REL_TYPE_CONTAIN);
  });
}

bool encode(GstMeta* raw, MetaOutput& out) {
  auto* meta = reinterpret_cast<GstAnalyticsRelationMeta*>(raw);
  Graph graph;
  std::vector<Entry>& entries = graph.entries;
  // The bodies lie in one buffer, which moves as it grows, so the entries point there only later.
  wire::Bytes bodies;
  const auto add_entry = [&](Kind kind, const auto& body) {
    wire::Writer{bodies}(static_cast<uint32_t>(wire::size_of(body)), body);
    entries.push_back({kind, {}});
  };
  std::vector<std::optional<uint32_t>> places(gst_analytics_relation_get_length(meta));  // By id.
  entries.reserve(places.size());
  for_each_entry(meta, [&](GstAnalyticsMtd& mtd, GstAnalyticsMtdType type) {
    if (type == gst_analytics_od_mtd_get_mtd_type()) {
      const auto region = out.regions.find({raw, mtd.id});
      add_entry(Kind::detection,
                region == out.regions.end() ? RegionOfDetection() : region->second);
    } else if (type == gst_analytics_cls_mtd_get_mtd_type()) {
      add_entry(Kind::classification, classification_of(mtd));
    } else if (type == gst_analytics_tracking_mtd_get_mtd_type()) {
      add_entry(Kind::track, track_of(mtd));
#ifdef HAVE_TENSOR_META
    } else if (const std::optional<Mask> mask =
                   type == gst_analytics_segmentation_mtd_get_mtd_type() ? mask_of(mtd, out.tensors)
                                                                         : std::nullopt;
               mask && bodies.size() + mask->samples.size() < wire::max_metadata_size / 2) {
      add_entry(Kind::mask, *mask);
#endif
    } else {
      // An entry with no type is one that an element has removed.
      if (type != GST_ANALYTICS_MTD_TYPE_ANY)
        out.left_out.push_back(cat("analytics ", gst_analytics_mtd_type_get_name(type)));
      return;
    }
    places.at(mtd.id) = static_cast<uint32_t>(entries.size() - 1);
  });
  if (entries.size() > max_entries)
    return false;
  for (wire::Reader read(bodies); Entry & entry : entries)
    read(entry.body);

  for_each_relation(meta, [&](guint from, guint to, GstAnalyticsRelTypes types) {
    const std::optional<uint32_t> first = places.at(from);
    if (const std::optional<uint32_t> second = places.at(to); first && second)
      graph.relations.push_back({*first, *second, static_cast<uint8_t>(types)});
  });
  out.write(graph);
  return true;
}

bool add(GstAnalyticsRelationMeta* meta, const wire::Region& box, GstAnalyticsMtd& mtd) {
#if GST_CHECK_VERSION(1, 26, 0)
  return gst_analytics_relation_meta_add_oriented_od_mtd(
      meta, quark_of(box.label), box.x, box.y, box.width, box.height,
      NativeRegion::of(box).rotation, box.confidence, &mtd);
#else
  return gst_analytics_relation_meta_add_od_mtd(meta, quark_of(box.label), box.x, box.y, box.width,
                                                box.height, box.confidence, &mtd);
#endif
}

bool add(GstAnalyticsRelationMeta* meta, Classification classes, GstAnalyticsMtd& mtd) {
  if (classes.labels.size() != classes.levels.size())
    throw Error(Errc::protocol, "a classification with unequal lists");
  std::vector<GQuark> quarks(classes.labels.size());
  std::ranges::transform(classes.labels, quarks.begin(), quark_of);
  return gst_analytics_relation_meta_add_cls_mtd(meta, quarks.size(), classes.levels.data(),
                                                 quarks.data(), &mtd);
}

bool add(GstAnalyticsRelationMeta* meta, const Track& track, GstAnalyticsMtd& mtd) {
  return gst_analytics_relation_meta_add_tracking_mtd(meta, track.id, track.first_seen, &mtd) &&
         gst_analytics_tracking_mtd_update_last_seen(&mtd, track.last_seen) &&
         (!track.lost || gst_analytics_tracking_mtd_set_lost(&mtd));
}

// With room for all the entries, since GStreamer grows by fixed steps and copies each time.
GstAnalyticsRelationMeta* add_meta_for(GstBuffer* buffer, size_t entries) {
  constexpr gsize usual_entry_size = 64;
  const gsize count = std::max<gsize>(entries, 1);
  GstAnalyticsRelationMetaInitParams room{count, std::max<gsize>(count * usual_entry_size, 1024)};
  return gst_buffer_add_analytics_relation_meta_full(buffer, &room);
}

// Fills one meta. Entries about a region that a stage has removed are left out, and so are those
// that have come by two paths.
class Builder {
 public:
  Builder(std::span<const wire::Region> regions, GstBuffer* buffer, size_t entries)
      : regions_(regions),
        buffer_(buffer),
        entries_(entries),
        detections_(regions.size()),
        is_tracked_(regions.size()) {}

  // False if an entry is of a kind that this GStreamer lacks.
  bool add_graph(const Graph& graph) {
    if (!std::exchange(has_graph_, true)) {
      for (size_t i = 0; i < regions_.size(); ++i)
        by_identity_.emplace(regions_[i].identity, i);
    }
    meta();
    const std::vector<std::optional<uint32_t>> owners = graph.owners();
    std::vector<std::optional<guint>> ids(graph.entries.size());
    std::map<Key, guint> added;
    bool is_whole = true;
    for (size_t i = 0; i < ids.size(); ++i) {
      const Entry& entry = graph.entries[i];
      const std::optional<uint32_t> owner = entry.kind == Kind::detection ? i : owners[i];
      const auto about =
          owner ? wire::unpack<RegionOfDetection>(graph.entries[*owner].body) : RegionOfDetection();
      const auto region = owner ? by_identity_.find(about.identity) : by_identity_.end();
      if (owner && (region == by_identity_.end() ||
                    (entry.kind == Kind::track && regions_[region->second].track != about.track)))
        continue;
      const Key key{about.identity, entry.kind, wire::text_in(entry.body)};
      if (entry.kind == Kind::detection)
        ids[i] = detection_for(region->second);
      else if (const auto same = earlier_.find(key); same != earlier_.end())
        ids[i] = same->second;
      else if (const std::optional<guint> id = ids[i] = add_entry(entry, graph.to_frame))
        added.emplace(key, *id);
      if (owner && entry.kind == Kind::track)
        is_tracked_[region->second] =
            is_tracked_[region->second] || wire::unpack<Track>(entry.body).id == about.track;
      is_whole &= ids[i].has_value();
    }
    earlier_.merge(added);
    for (const Relation& relation : graph.relations) {
      if (relation.types != UINT8_MAX)
        relate(ids[relation.from], static_cast<GstAnalyticsRelTypes>(relation.types),
               ids[relation.to]);
    }
    return is_whole;
  }

  void add_masks() {
#ifdef HAVE_TENSOR_META
    GstAnalyticsMtd mtd{};
    for (const Mask& mask : masks_among_tensors(buffer_))
      add_mask(mask, buffer_, meta(), mtd);
#endif
  }

  // False if there are too many.
  bool add_other_regions() {
    std::vector<size_t> others;
    for (size_t i = 0; i < regions_.size(); ++i) {
      if (!detections_[i] && NativeRegion::of(regions_[i]).is_detection)
        others.push_back(i);
      else
        add_track(i);
    }
    if (others.size() > most_of_a_programs)
      return false;
    for (const size_t region : others) {
      detection_for(region);
      add_track(region);
    }
    if (std::ranges::none_of(others, [this](size_t i) { return regions_[i].parent > 0; }))
      return true;
    std::unordered_map<int32_t, size_t> by_id;
    for (size_t i = 0; i < regions_.size(); ++i)
      by_id.emplace(regions_[i].id, i);
    for (const size_t child : others) {
      if (const auto parent = by_id.find(regions_[child].parent); parent != by_id.end())
        relate(detections_[parent->second], GST_ANALYTICS_REL_TYPE_CONTAIN, detections_[child]);
    }
    return true;
  }

  std::vector<std::optional<guint>> take_detections() {
    return std::move(detections_);
  }

 private:
  using Key = std::tuple<uint64_t, Kind, std::string_view>;

  GstAnalyticsRelationMeta* meta() {
    return meta_ = meta_ ? meta_ : add_meta_for(buffer_, entries_);
  }

  std::optional<guint> detection_for(size_t region) {
    if (GstAnalyticsMtd mtd{}; !detections_[region] && add(meta(), regions_[region], mtd))
      detections_[region] = mtd.id;
    return detections_[region];
  }

  void add_track(size_t region) {
    const uint64_t id = regions_[region].track;
    if (GstAnalyticsMtd mtd{};
        detections_[region] && id != wire::none && !is_tracked_[region] &&
        add(meta(), Track{id, GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE}, mtd))
      relate(detections_[region], GST_ANALYTICS_REL_TYPE_RELATE_TO, mtd.id);
  }

  std::optional<guint> add_entry(const Entry& entry,
                                 [[maybe_unused]] const wire::Affine& to_frame) {
    GstAnalyticsMtd mtd{};
    bool is_added =
        (entry.kind == Kind::classification &&
         add(meta(), wire::unpack<Classification>(entry.body), mtd)) ||
        (entry.kind == Kind::track && add(meta(), wire::unpack<Track>(entry.body), mtd));
#ifdef HAVE_TENSOR_META
    if (entry.kind == Kind::mask) {
      auto mask = wire::unpack<Mask>(entry.body);
      if (to_frame != wire::Affine())
        to_frame.move(mask.x, mask.y, mask.covered_width, mask.covered_height);
      is_added = add_mask(mask, buffer_, meta(), mtd);
    }
#endif
    return is_added ? std::optional(mtd.id) : std::nullopt;
  }

  void relate(std::optional<guint> from, GstAnalyticsRelTypes types, std::optional<guint> to) {
    if (from && to)
      gst_analytics_relation_meta_set_relation(meta(), types, *from, *to);
  }

  std::span<const wire::Region> regions_;
  GstBuffer* buffer_;
  size_t entries_;
  GstAnalyticsRelationMeta* meta_ = nullptr;
  std::vector<std::optional<guint>> detections_;
  std::vector<bool> is_tracked_;
  bool has_graph_ = false;
  std::unordered_map<uint64_t, size_t> by_identity_;
  std::map<Key, guint> earlier_;  // The entries of the graphs before.
};

#else

constexpr auto encode = nullptr;

#endif

constexpr const char* analytics_name = "GstAnalyticsRelationMeta";

}  // namespace

#ifdef HAVE_ANALYTICS
bool is_analytics(const GstMeta* meta) {
  return meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE;
}

std::vector<Detection> detections_on(GstBuffer* buffer) {
  std::vector<Detection> all;
  gpointer state = nullptr;
  while (GstMeta* meta =
             gst_buffer_iterate_meta_filtered(buffer, &state, GST_ANALYTICS_RELATION_META_API_TYPE))
    add_detections(reinterpret_cast<GstAnalyticsRelationMeta*>(meta), all);
  return all;
}

[[gnu::hot]] std::vector<std::optional<guint>> add_analytics(std::span<const wire::Region> regions,
                                                             std::span<const wire::ByteView> graphs,
                                                             GstBuffer* buffer,
                                                             Omissions& omissions) {
  std::vector<Graph> all;
  size_t entries = 0;
  for (const wire::ByteView body : graphs) {
    Graph graph = Graph::from(body);
    if (entries + graph.entries.size() > max_entries) {
      omissions.note("meta", analytics_name, is_too_large);
      continue;
    }
    entries += all.emplace_back(std::move(graph)).entries.size();
  }
  Builder builder(regions, buffer,
                  std::max(entries, 2 * std::min(regions.size(), most_of_a_programs)));
  for (const Graph& graph : all) {
    if (!builder.add_graph(graph))
      omissions.note("meta", analytics_name, is_unknown_here);
  }
  builder.add_masks();
  if (!builder.add_other_regions()) {
    omissions.note("meta", "analytics detections",
                   "a frame has over 1,024 regions, which arrive as regions of interest alone");
  }
  return builder.take_detections();
}
#else
bool is_analytics(const GstMeta* /*meta*/) {
  return false;
}

std::vector<Detection> detections_on(GstBuffer* /*buffer*/) {
  return {};
}

// Only the detections and their tracks are kept, as regions of interest.
std::vector<std::optional<guint>> add_analytics(std::span<const wire::Region> regions,
                                                std::span<const wire::ByteView> graphs,
                                                GstBuffer* /*buffer*/, Omissions& omissions) {
  const auto is_lost = [](const Entry& entry) {
    return entry.kind != Kind::detection && entry.kind != Kind::track;
  };
  for (const wire::ByteView body : graphs) {
    if (std::ranges::any_of(Graph::from(body).entries, is_lost))
      omissions.note("meta", analytics_name, is_unknown_here);
  }
  return std::vector<std::optional<guint>>(regions.size());
}
#endif

std::span<const MetaCodec> analytics_codecs() {
  static const auto codecs =
      std::to_array<MetaCodec>({{wire::MetaRecord::analytics_kind, is_analytics, encode, nullptr}});
  return codecs;
}

}  // namespace cudaipc::gst
