// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/results.h"

#include <cstring>

#include "stream/app_meta.h"
#include "stream/regions.h"

namespace cudaipc {
namespace {

using Record = wire::MetaRecord;
using Warn = std::function<void(std::string)>;

wire::Affine map_between(const wire::Frame& from, const wire::Frame& to) {
  const bool differs = from.view != to.view && from.view.is_known() && to.view.is_known();
  return differs ? from.view.then(to.view.inverse()) : wire::Affine();
}

std::string describe_clash(const Result& result, const char* what, std::string_view name) {
  return cat("the ", what, ' ', quote(name), " of the result stream ", quote(result.address),
             " is left out, since the frame or an earlier stream has one of that name; rename it");
}

void write_custom(std::string_view name, wire::ByteView fields, wire::Bytes& metas) {
  wire::Writer{metas}(
      Record{Record::custom_kind, name, wire::pack(wire::CustomMeta{name, {}, fields})});
}

[[gnu::hot]] bool has_custom_meta(wire::ByteView metas) {
  for (wire::Reader records(metas); !records.done();) {
    if (records.next<Record>().kind == Record::custom_kind)
      return true;
  }
  return false;
}

// The addresses in the meta of a frame's results, and then their ages.
template <class Use>
void for_each_item(const wire::PlainMetas& metas, const Use& use) {
  const auto meta = std::ranges::find(metas.custom, results_meta_name, &wire::CustomMeta::name);
  if (meta == metas.custom.end())
    return;
  wire::for_each_field(meta->content, [&](const wire::Field& list) {
    if (list.type == wire::Field::Type::array)
      wire::for_each_field(list.data, use);
  });
}

// A stage passes the camera's own tensors and keys on, so only a clash between streams is news.
// Returns whether it has all of them now.
bool attach_tensors(const Result& result, size_t own, Frame& frame, const Warn& warn) {
  const std::vector<wire::Tensor>& ours = frame.description.tensors;
  const std::vector<wire::Tensor>& theirs = result.frame->description.tensors;
  bool has_all = true;
  for (size_t i = 0; i < theirs.size(); ++i) {
    const auto same = std::ranges::find(ours, theirs[i].name, &wire::Tensor::name);
    if (same == ours.end() && ours.size() == wire::max_tensors) {
      warn(cat("the tensor ", quote(theirs[i].name), " of the result stream ",
               quote(result.address), " is left out, since the frame has reached the limit of 16"));
      has_all = false;
    } else if (same == ours.end()) {
      frame.add_guest(*result.frame, i);
    } else if (std::cmp_greater_equal(same - ours.begin(), own)) {
      warn(describe_clash(result, "tensor", theirs[i].name));
      has_all = false;
    }
  }
  return has_all;
}

// A frame's metas, as results are added to them.
class JoinedMetas {
 public:
  explicit JoinedMetas(wire::ByteView own) {
    for (wire::Reader records(own); !records.done();) {
      const auto record = records.next<Record>();
      const std::string_view name = custom_name_of(record);
      if (name == app_meta_name) {
        add_missing_fields(wire::unpack<wire::CustomMeta>(record.body).content, own_fields_);
      } else if (name == results_meta_name) {
        ages_ = result_ages({.custom = {wire::unpack<wire::CustomMeta>(record.body)}});
      } else {
        wire::Writer{records_}(record);
        note(record);
      }
    }
    fields_ = own_fields_;
  }

  // Analytics name their masks' tensors, and so need all of those.
  void add(const Result& result, const wire::Affine& to_frame, bool has_tensors, const Warn& warn) {
    for (wire::Reader records(result.frame->description.metas); !records.done();) {
      const auto record = records.next<Record>();
      const std::string_view name = custom_name_of(record);
      if (name == app_meta_name) {
        add_fields(result, wire::unpack<wire::CustomMeta>(record.body).content, warn);
      } else if (record.kind == Record::analytics_kind && has_tensors) {
        wire::Bytes body = wire::pack(wire::unpack<wire::Affine>(record.body).then(to_frame));
        const wire::ByteView graph = record.body.subspan(body.size());
        body.insert(body.end(), graph.begin(), graph.end());
        wire::Writer{records_}(Record{record.kind, record.name, body});
      } else if (!name.empty() && name != results_meta_name && note(record)) {
        wire::Writer{records_}(record);
      }
    }
  }

  wire::Bytes finish(std::span<const Result> results) {
    for (const Result& result : results) {
      std::erase_if(ages_, [&](const ResultAge& known) { return known.address == result.address; });
      ages_.push_back(result);
    }
    using Type = wire::Field::Type;
    wire::Bytes addresses;
    wire::Bytes ages;
    for (const auto& [address, age] : ages_) {
      wire::Writer{addresses}(wire::Field{{}, Type::string, wire::bytes_in(address)});
      wire::Writer{ages}(wire::Field::of({}, Type::int64, age));
    }
    wire::Bytes both;
    wire::Writer{both}(wire::Field{wire::bytes_in("addresses"), Type::array, addresses},
                       wire::Field{wire::bytes_in("ages"), Type::array, ages});
    if (!fields_.empty())
      write_custom(app_meta_name, fields_, records_);
    write_custom(results_meta_name, both, records_);
    return std::move(records_);
  }

 private:
  static std::string_view custom_name_of(const Record& record) {
    return record.kind == Record::custom_kind ? wire::unpack<std::string_view>(record.body)
                                              : std::string_view();
  }

  // False if a custom meta of that name is there already.
  bool note(const Record& record) {
    const std::string_view name = custom_name_of(record);
    const bool is_new = std::ranges::count(custom_names_, name) == 0;
    if (is_new)
      custom_names_.push_back(name);
    return is_new;
  }

  void add_fields(const Result& result, wire::ByteView more, const Warn& warn) {
    std::vector<std::string_view> clashes = add_missing_fields(more, fields_);
    // An earlier frame's result has that frame's values for the camera's keys.
    if (!clashes.empty() && result.age > 0) {
      wire::for_each_field(own_fields_, [&](const wire::Field& own) {
        std::erase(clashes, wire::text_in(own.name));
      });
    }
    for (const std::string_view key : clashes)
      warn(describe_clash(result, "meta key", key));
  }

  wire::Bytes records_;
  wire::Bytes own_fields_;
  wire::Bytes fields_;
  std::vector<std::string_view> custom_names_;
  std::vector<ResultAge> ages_;
};

}  // namespace

void check_result(const wire::Frame& result) {
  const auto ignore = [](const wire::Field&) {};
  for (const wire::Region& region : result.regions)
    wire::for_each_field(region.attributes, ignore);
  for (wire::Reader records(result.metas); !records.done();) {
    const auto record = records.next<Record>();
    if (record.kind == Record::custom_kind)
      wire::for_each_field(wire::unpack<wire::CustomMeta>(record.body).content, ignore);
    else if (record.kind == Record::analytics_kind)
      wire::unpack<wire::Affine>(record.body);
  }
}

[[gnu::hot]] void attach_results(std::span<const Result> results, Frame& frame, const Warn& warn) {
  wire::Frame& ours = frame.description;
  const size_t own_tensors = ours.tensors.size();
  JoinedMetas metas(ours.metas);
  std::vector<MoreRegions> lists;
  lists.reserve(results.size());
  for (const Result& result : results) {
    if (!result.frame)
      continue;
    const wire::Frame& theirs = result.frame->description;
    const wire::Affine to_frame = map_between(theirs, ours);
    lists.push_back({theirs.regions, to_frame, result.age});
    metas.add(result, to_frame, attach_tensors(result, own_tensors, frame, warn), warn);
  }
  merge_regions(lists, ours.regions);
  ours.metas = metas.finish(results);
}

ReadyResults::Identity ReadyResults::identity_of(const Result& result) {
  return result.frame
             ? Identity(result.frame->description.origin, result.frame->description.sequence)
             : Identity();
}

[[gnu::hot]] void ReadyResults::attach(std::span<const Result> results, Frame& frame,
                                       const Warn& warn) {
  wire::Frame& ours = frame.description;
  const bool is_usual =
      ours.regions.empty() && !has_custom_meta(ours.metas) &&
      std::ranges::none_of(results, [](const Result& result) {
        return result.age == 0 || (result.frame && !result.frame->description.tensors.empty());
      });
  const bool fits = is_usual && state_ == State::ready && ours.view == view_ &&
                    std::ranges::equal(results, identities_, {}, identity_of);
  state_ = is_usual ? State::wanted : State::useless;
  view_ = ours.view;
  if (!fits)
    return attach_results(results, frame, warn);
  for (size_t i = 0; i < results.size(); ++i)
    std::memcpy(&metas_[places_of_ages_[i]], &results[i].age, sizeof results[i].age);
  ours.regions = std::move(regions_);
  metas_.insert(metas_.begin(), ours.metas.begin(), ours.metas.end());
  ours.metas = std::move(metas_);
}

void ReadyResults::prepare(std::span<const Result> results, const Warn& warn) {
  if (state_ != State::wanted)
    return;
  state_ = State::useless;
  Frame blank;
  blank.description.view = view_;
  attach_results(results, blank, warn);
  regions_ = std::move(blank.description.regions);
  metas_ = std::move(blank.description.metas);
  identities_.resize(results.size());
  std::ranges::transform(results, identities_.begin(), identity_of);
  places_of_ages_.clear();
  for_each_item(wire::read_plain_metas(metas_), [this](const wire::Field& item) {
    if (item.type == wire::Field::Type::int64)
      places_of_ages_.push_back(item.data.data() - metas_.data());
  });
  state_ = State::ready;
}

std::vector<ResultAge> result_ages(const wire::PlainMetas& metas) {
  std::vector<ResultAge> all;
  size_t aged = 0;
  for_each_item(metas, [&](const wire::Field& item) {
    if (item.type == wire::Field::Type::string)
      all.push_back({wire::text_in(item.data)});
    else if (item.type == wire::Field::Type::int64 && aged < all.size())
      all[aged++].age = wire::unpack<int64_t>(item.data);
  });
  return all;
}

}  // namespace cudaipc
