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

}  // namespace

[[gnu::hot]] void identify(std::vector<wire::Region>& regions) {
  if (std::ranges::count(regions, uint64_t{0}, &wire::Region::identity) == 0)
    return;
  uint64_t identity = std::hash<std::string_view>()(wire::text_in(wire::pack(regions))) / 2;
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
  regions.reserve(most);
  Scratch scratch;
  std::pmr::unordered_map<uint64_t, size_t> places(most, scratch.memory());
  std::pmr::unordered_set<int32_t> taken(most, scratch.memory());
  for (size_t i = 0; i < regions.size(); ++i) {
    places.emplace(regions[i].identity, i);
    taken.insert(regions[i].id);
  }

  for (const auto& [more, to_frame] : lists) {
    const size_t first = regions.size();
    std::unordered_map<int32_t, int32_t> renamed;
    std::vector<std::pair<size_t, const wire::Region*>> repeats;
    for (const wire::Region& region : more) {
      const auto [place, is_new] = places.try_emplace(region.identity, regions.size());
      wire::Region& ours = is_new ? regions.emplace_back(region) : regions[place->second];
      if (!is_new)
        repeats.emplace_back(place->second, &region);
      else if (!taken.insert(region.id).second)
        ours.id = take_free_id(region.identity, taken);
      if (ours.id != region.id)
        renamed.emplace(region.id, ours.id);
    }
    const auto parent_of = [&](const wire::Region& region) {
      const auto found = renamed.find(region.parent);
      return found == renamed.end() ? region.parent : found->second;
    };
    const bool is_moved = to_frame != wire::Affine();
    for (wire::Region& region : std::span(regions).subspan(first)) {
      region.parent = parent_of(region);
      if (is_moved)
        to_frame.move(region.x, region.y, region.width, region.height);
    }
    for (const auto& [place, region] : repeats)
      fill_in(regions[place], *region, parent_of(*region));
  }
}

}  // namespace cudaipc
