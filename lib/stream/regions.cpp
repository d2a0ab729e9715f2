// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/regions.h"

#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "stream/app_meta.h"

namespace cudaipc {
namespace {

// Small ids are left to users.
constexpr uint64_t least_given_id = 1U << 20U;
constexpr uint64_t given_ids = 1U << 30U;

// The usual frame's tables fit on the stack.
class Scratch {
 public:
  std::pmr::memory_resource* memory() { return &resource_; }

 private:
  std::array<std::byte, 4096> bytes_;
  std::pmr::monotonic_buffer_resource resource_{bytes_.data(), bytes_.size()};
};

int32_t take_free_id(uint64_t identity, std::pmr::unordered_set<int32_t>& taken) {
  for (;; identity += taken.size() + 1) {
    const auto id = static_cast<int32_t>(least_given_id + identity % given_ids);
    if (taken.insert(id).second)
      return id;
  }
}

void fill_in(wire::Region& region, const wire::Region& other, int32_t others_parent) {
  region.confidence = region.confidence < 0 ? other.confidence : region.confidence;
  region.track = region.track == wire::none ? other.track : region.track;
  region.parent = region.parent <= 0 ? others_parent : region.parent;
  if (!other.attributes.empty() && other.attributes != region.attributes)
    add_missing_fields(other.attributes, region.attributes);
}

// Their intersection over their union.
double overlap_of(const wire::Region& a, const wire::Region& b) {
  const auto shared = [](double start, double length, double other, double its_length) {
    return std::max(std::min(start + length, other + its_length) - std::max(start, other), 0.0);
  };
  const double both = shared(a.x, a.width, b.x, b.width) * shared(a.y, a.height, b.y, b.height);
  return both > 0 ? both / (1.0 * a.width * a.height + 1.0 * b.width * b.height - both) : 0;
}

class Merger {
 public:
  Merger(std::span<const MoreRegions> lists, std::vector<wire::Region>& regions, size_t most)
      : regions_(regions),
        places_(most, scratch_.memory()),
        taken_(most, scratch_.memory()),
        youngest_(scratch_.memory()) {
    regions.reserve(most);
    note_makers({regions});
    for (const MoreRegions& list : lists)
      note_makers(list);
    for (size_t i = 0; i < regions.size(); ++i) {
      places_.emplace(regions[i].identity, i);
      taken_.insert(regions[i].id);
    }
  }

  // What has become of one list.
  struct Added {
    size_t first = 0;  // The places of its new regions.
    size_t end = 0;
    std::unordered_map<int32_t, int32_t> renamed;
    std::vector<std::pair<size_t, const wire::Region*>> repeats;
    std::vector<const wire::Region*> outdated;
  };

  Added add(const MoreRegions& list) {
    Added added{regions_.size()};
    const bool is_moved = list.to_frame != wire::Affine();
    for (const wire::Region& region : list.regions) {
      if (list.age > 0 && youngest_.at(region.maker) < list.age) {
        added.outdated.push_back(&region);
      } else if (const auto [place, is_new] = places_.try_emplace(region.identity, regions_.size());
                 !is_new) {
        note_repeat(region, place->second, added);
      } else {
        wire::Region& ours = regions_.emplace_back(region);
        if (!taken_.insert(region.id).second)
          added.renamed.emplace(region.id, ours.id = take_free_id(region.identity, taken_));
        if (is_moved)
          list.to_frame.move(ours.x, ours.y, ours.width, ours.height);
      }
    }
    added.end = regions_.size();
    return added;
  }

  // Once every list has been added.
  void finish(const MoreRegions& list, Added& added) {
    const bool is_affordable = added.outdated.size() * regions_.size() <= most_comparisons;
    for (const wire::Region* old :
         is_affordable ? std::span(added.outdated) : std::span<const wire::Region*>()) {
      if (const std::optional<size_t> place = successor_of(*old, list.to_frame))
        note_repeat(*old, *place, added);
    }
    const auto parent_of = [&](const wire::Region& region) {
      const auto found = added.renamed.find(region.parent);
      return found == added.renamed.end() ? region.parent : found->second;
    };
    for (size_t i = added.first; i < added.end && !added.renamed.empty(); ++i)
      regions_[i].parent = parent_of(regions_[i]);
    for (const auto& [place, region] : added.repeats)
      fill_in(regions_[place], *region, parent_of(*region));
  }

 private:
  static constexpr size_t most_comparisons = 1U << 22U;

  void note_makers(const MoreRegions& list) {
    for (size_t i = 0; i < list.regions.size(); ++i) {
      if (i > 0 && list.regions[i].maker == list.regions[i - 1].maker)
        continue;
      int64_t& age = youngest_.try_emplace(list.regions[i].maker, list.age).first->second;
      age = std::min(age, list.age);
    }
  }

  void note_repeat(const wire::Region& region, size_t place, Added& added) {
    added.repeats.emplace_back(place, &region);
    if (regions_[place].id != region.id)
      added.renamed.emplace(region.id, regions_[place].id);
  }

  // The one with its track, or else the one that covers it best.
  std::optional<size_t> successor_of(const wire::Region& region,
                                     const wire::Affine& to_frame) const {
    wire::Region old{region.x, region.y, region.width, region.height};
    to_frame.move(old.x, old.y, old.width, old.height);
    std::optional<size_t> best;
    double best_overlap = 0.3;
    for (size_t i = 0; i < regions_.size(); ++i) {
      const wire::Region& ours = regions_[i];
      const bool are_tracked = ours.track != wire::none && region.track != wire::none;
      if (ours.maker != region.maker || (are_tracked && ours.track != region.track))
        continue;
      const double overlap = are_tracked ? 1 : overlap_of(ours, old);
      if (overlap > best_overlap)
        std::tie(best, best_overlap) = std::pair(i, overlap);
    }
    return best;
  }

  std::vector<wire::Region>& regions_;
  Scratch scratch_;
  std::pmr::unordered_map<uint64_t, size_t> places_;  // By identity.
  std::pmr::unordered_set<int32_t> taken_;
  std::pmr::unordered_map<uint32_t, int64_t> youngest_;  // The least age, by maker.
};

}  // namespace

[[gnu::hot]] void identify(std::vector<wire::Region>& regions) {
  if (std::ranges::count(regions, uint64_t{0}, &wire::Region::identity) == 0)
    return;
  wire::Bytes content;
  content.reserve(64 * regions.size());
  for (const wire::Region& r : regions)
    wire::Writer{content}(r.identity, r.x, r.y, r.width, r.height, r.confidence, r.track, r.label,
                          r.id, r.parent, r.attributes);
  uint64_t identity = std::hash<std::string_view>()(wire::text_in(content)) / 2;
  Scratch scratch;
  std::pmr::unordered_set<int32_t> taken(regions.size(), scratch.memory());
  for (const wire::Region& region : regions) {
    if (region.identity != 0)
      taken.insert(region.id);
  }
  for (wire::Region& region : regions) {
    if (region.identity == 0 && (region.id <= 0 || !taken.insert(region.id).second))
      region.id = 0;
  }
  for (wire::Region& region : regions) {
    if (region.identity != 0)
      continue;
    region.identity = ++identity;
    region.id = region.id > 0 ? region.id : take_free_id(identity, taken);
  }
}

void recognise(std::span<wire::Region> given, std::span<const wire::Region> former) {
  if (given.empty())
    return;
  Scratch scratch;
  std::pmr::unordered_map<int32_t, const wire::Region*> by_id(former.size(), scratch.memory());
  for (const wire::Region& region : former)
    by_id.emplace(region.id, &region);
  for (wire::Region& region : given) {
    if (const auto known = by_id.extract(region.id)) {
      region.identity = known.mapped()->identity;
      region.maker = known.mapped()->maker;
      region.native = known.mapped()->native;
    }
  }
}

[[gnu::hot]] void merge_regions(std::span<const MoreRegions> lists,
                                std::vector<wire::Region>& regions) {
  size_t most = regions.size();
  for (const MoreRegions& list : lists)
    most += list.regions.size();
  if (most == regions.size())
    return;
  Merger merger(lists, regions, most);
  std::vector<Merger::Added> added;
  added.reserve(lists.size());
  for (const MoreRegions& list : lists)
    added.push_back(merger.add(list));
  for (size_t i = 0; i < lists.size(); ++i)
    merger.finish(lists[i], added[i]);
}

}  // namespace cudaipc
