// SPDX-License-Identifier: LGPL-2.1-or-later
// The analytics relation meta: detections, classifications, tracks, masks and their relations.

#include <algorithm>
#include <array>
#include <optional>

#include "metas/codec.h"
#include "metas/labels.h"
#include "metas/regions.h"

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

struct Detection {
  wire::Region box;
  float rotation = 0;

  static void fields(auto& self, auto& io) { io(self.box, self.rotation); }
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
  std::vector<Entry> entries;
  std::vector<Relation> relations;

  static void fields(auto& self, auto& io) { io(self.entries, self.relations); }

  static Graph from(wire::Reader& read) {
    auto graph = read.next<Graph>();
    if (graph.entries.size() > max_entries)
      throw Error(Errc::protocol, "too many analytics entries");
    for (const Relation& relation : graph.relations) {
      if (std::max(relation.from, relation.to) >= graph.entries.size())
        throw Error(Errc::protocol, "a relation to an analytics entry that is not there");
    }
    return graph;
  }

  // Each detection, with the track that it is related to in either direction.
  void add_detections_to(std::vector<wire::Region>& regions) const {
    std::vector<uint64_t> tracks(entries.size(), wire::none);
    for (const Relation& relation : relations) {
      if (entries[relation.to].kind == Kind::track)
        tracks[relation.from] = wire::unpack<Track>(entries[relation.to].body).id;
      if (entries[relation.from].kind == Kind::track)
        tracks[relation.to] = wire::unpack<Track>(entries[relation.from].body).id;
    }
    for (size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].kind == Kind::detection)
        regions.emplace_back(wire::unpack<Detection>(entries[i].body).box).track = tracks[i];
    }
  }
};

#ifdef HAVE_ANALYTICS
constexpr size_t most_bare_regions = 1024;

Detection detection_of(GstAnalyticsMtd& mtd) {
  Detection found;
  wire::Region& box = found.box;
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

bool is_analytics(const GstMeta* meta) {
  return meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE;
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
  gpointer state = nullptr;
  GstAnalyticsMtd mtd{};
  while (!places.empty() &&
         gst_analytics_relation_meta_iterate(meta, &state, GST_ANALYTICS_MTD_TYPE_ANY, &mtd)) {
    const GstAnalyticsMtdType type = gst_analytics_mtd_get_mtd_type(&mtd);
    if (type == gst_analytics_od_mtd_get_mtd_type()) {
      add_entry(Kind::detection, detection_of(mtd));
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
      out.left_out.push_back(cat("analytics ", gst_analytics_mtd_type_get_name(type)));
      continue;
    }
    places.at(mtd.id) = static_cast<uint32_t>(entries.size() - 1);
  }
  if (entries.size() > max_entries)
    return false;
  for (wire::Reader read(bodies); Entry & entry : entries)
    read(entry.body);

  for (guint from = 0; from < places.size(); ++from) {
    for (state = nullptr; places[from] && gst_analytics_relation_meta_get_direct_related(
                                              meta, from, GST_ANALYTICS_REL_TYPE_ANY,
                                              GST_ANALYTICS_MTD_TYPE_ANY, &state, &mtd);) {
      const auto types = gst_analytics_relation_meta_get_relation(meta, from, mtd.id);
      if (const auto to = places.at(mtd.id))
        graph.relations.push_back({*places[from], *to, static_cast<uint8_t>(types)});
    }
  }
  graph.add_detections_to(out.regions);
  out.write(graph);
  return true;
}

bool add(GstAnalyticsRelationMeta* meta, const Detection& detection, GstAnalyticsMtd& mtd) {
  const wire::Region& box = detection.box;
#if GST_CHECK_VERSION(1, 26, 0)
  return gst_analytics_relation_meta_add_oriented_od_mtd(meta, quark_of(box.label), box.x, box.y,
                                                         box.width, box.height, detection.rotation,
                                                         box.confidence, &mtd);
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

bool decode(GstBuffer* buffer, wire::Reader& read) {
  const auto [entries, relations] = Graph::from(read);
  GstAnalyticsRelationMeta* meta = add_meta_for(buffer, entries.size());
  std::vector<std::optional<guint>> ids;
  ids.reserve(entries.size());
  for (const Entry& entry : entries) {
    GstAnalyticsMtd mtd{};
    bool added =
        (entry.kind == Kind::detection && add(meta, wire::unpack<Detection>(entry.body), mtd)) ||
        (entry.kind == Kind::classification &&
         add(meta, wire::unpack<Classification>(entry.body), mtd)) ||
        (entry.kind == Kind::track && add(meta, wire::unpack<Track>(entry.body), mtd));
#ifdef HAVE_TENSOR_META
    added |=
        entry.kind == Kind::mask && add_mask(wire::unpack<Mask>(entry.body), buffer, meta, mtd);
#endif
    ids.push_back(added ? std::optional(mtd.id) : std::nullopt);
  }
  for (const Relation& relation : relations) {
    if (ids[relation.from] && ids[relation.to] && relation.types != UINT8_MAX) {
      gst_analytics_relation_meta_set_relation(meta,
                                               static_cast<GstAnalyticsRelTypes>(relation.types),
                                               *ids[relation.from], *ids[relation.to]);
    }
  }
  return std::ranges::all_of(ids, [](const auto& id) { return id.has_value(); });
}

#else

bool is_analytics(const GstMeta* /*meta*/) {
  return false;
}

constexpr auto encode = nullptr;

// Only the detections can be kept, and their tracks.
bool decode(GstBuffer* buffer, wire::Reader& read) {
  const Graph graph = Graph::from(read);
  std::vector<wire::Region> regions;
  graph.add_detections_to(regions);
  add_missing_regions(std::move(regions), buffer);
  return std::ranges::all_of(graph.entries, [](const Entry& entry) {
    return entry.kind == Kind::detection || entry.kind == Kind::track;
  });
}

#endif

}  // namespace

#ifdef HAVE_ANALYTICS
[[gnu::hot]] bool add_analytics(std::span<const wire::Region> regions, GstBuffer* buffer) {
  const auto relation_meta = [&] {
    GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
    return meta ? meta : add_meta_for(buffer, 2 * std::min(regions.size(), most_bare_regions));
  };
  GstAnalyticsMtd mtd{};
#ifdef HAVE_TENSOR_META
  for (const Mask& mask : masks_among_tensors(buffer))
    add_mask(mask, buffer, relation_meta(), mtd);
#endif
  if (regions.empty() || regions.size() > most_bare_regions)
    return regions.empty();
  GstAnalyticsRelationMeta* meta = relation_meta();
  for (const wire::Region& region : regions) {
    GstAnalyticsMtd track{};
    if (add(meta, Detection{region}, mtd) && region.track != wire::none &&
        add(meta, Track{region.track, GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE}, track))
      gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, mtd.id,
                                               track.id);
  }
  return true;
}
#else
bool add_analytics(std::span<const wire::Region> /*regions*/, GstBuffer* /*buffer*/) {
  return true;
}
#endif

std::span<const MetaCodec> analytics_codecs() {
  static const auto codecs =
      std::to_array<MetaCodec>({{analytics_kind, is_analytics, encode, decode}});
  return codecs;
}

}  // namespace cudaipc::gst
