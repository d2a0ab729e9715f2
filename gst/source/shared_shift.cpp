// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/shared_shift.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "common/ref.h"

namespace cudaipc::gst {
namespace {

// Two sinks of a pipeline measure its origin each for itself.
constexpr int64_t origin_tolerance = GST_MSECOND;
// For the other sources. The wait costs nothing while the pipeline prerolls, which waits for every
// source anyway.
constexpr std::chrono::milliseconds longest_wait{500};

// From the bin, since the others may not have started yet.
size_t count_sources(GstElement* source, TimestampMode mode) {
  const Ref<GstObject> top = top_level_of(source);
  if (!GST_IS_BIN(top.get()))
    return 1;
  size_t count = 0;
  GstIterator* elements = gst_bin_iterate_recurse(GST_BIN_CAST(top.get()));
  for (GValue item = G_VALUE_INIT; gst_iterator_next(elements, &item) == GST_ITERATOR_OK;
       g_value_unset(&item)) {
    gint theirs = -1;
    if (G_OBJECT_TYPE(g_value_get_object(&item)) == G_OBJECT_TYPE(source))
      g_object_get(g_value_get_object(&item), "timestamp-mode", &theirs, nullptr);
    count += theirs == static_cast<gint>(mode) ? 1 : 0;
  }
  gst_iterator_free(elements);
  return count;
}

void raise(std::atomic<int64_t>& value, int64_t least) {
  for (int64_t seen = value; seen < least && !value.compare_exchange_weak(seen, least);) {
  }
}

}  // namespace

// Lives for as long as one of the pipeline's sources runs.
struct SharedShift::Pipeline {
  static std::shared_ptr<Pipeline> of(GstElement* source) {
    static std::mutex mutex;  // Guards `all`. No other lock is taken under it.
    static auto& all = *new std::map<const GstObject*, std::weak_ptr<Pipeline>>;
    const Ref<GstObject> top = top_level_of(source);
    const std::lock_guard lock(mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Pipeline> found = all[top.get()].lock();
    if (!found)
      all[top.get()] = found = std::make_shared<Pipeline>();
    return found;
  }

  std::atomic<int64_t> head_start{0};
  std::mutex mutex;  // Guards `aligned`. No other lock is taken under it.
  std::condition_variable changed;
  std::vector<const SharedShift*> aligned;  // The latest first.
};

SharedShift::SharedShift(GstElement* source, TimestampMode mode)
    : mode_(mode), pipeline_(Pipeline::of(source)), sources_in_mode_(count_sources(source, mode)) {}

SharedShift::~SharedShift() {
  const std::lock_guard lock(pipeline_->mutex);
  std::erase(pipeline_->aligned, this);
}

std::optional<int64_t> SharedShift::offset_in_group_of(const SharedShift& other,
                                                       const Request& request) const {
  if (other.mode_ != mode_ || !other.has_origin_ || !request.origin ||
      (request.leaves_group && other.group_ == group_))
    return std::nullopt;
  int64_t later_by = *request.origin - other.origin_;
  if (std::abs(later_by) <= origin_tolerance)
    later_by = 0;
  else if (!request.follows_clock || !other.follows_clock_)
    return std::nullopt;
  const int64_t shift = other.get() + later_by;
  if (shift < request.lowest || shift > request.highest)
    return std::nullopt;
  return other.offset_ + later_by;
}

void SharedShift::align(const Request& request) {
  const std::lock_guard lock(pipeline_->mutex);
  std::vector<const SharedShift*>& aligned = pipeline_->aligned;
  std::erase(aligned, this);
  const auto leader = std::ranges::find_if(aligned, [&](const SharedShift* other) {
    return offset_in_group_of(*other, request).has_value();
  });
  if (leader != aligned.end()) {
    offset_ = offset_in_group_of(**leader, request).value_or(0);
    group_ = (*leader)->group_;
  } else {
    offset_ = 0;
    group_ = std::make_shared<std::atomic<int64_t>>(request.own);
  }
  if (get() < request.least)
    raise(*group_, request.least - offset_);

  origin_ = request.origin.value_or(0);
  has_origin_ = request.origin.has_value();
  follows_clock_ = request.follows_clock;
  aligned.insert(aligned.begin(), this);
  pipeline_->changed.notify_all();
}

void SharedShift::await_others() {
  std::unique_lock lock(pipeline_->mutex);
  pipeline_->changed.wait_for(lock, longest_wait, [this] {
    return std::cmp_greater_equal(
        std::ranges::count(pipeline_->aligned, mode_, &SharedShift::mode_), sources_in_mode_);
  });
}

[[gnu::hot]] int64_t SharedShift::head_start() const {
  return pipeline_->head_start.load(std::memory_order_relaxed);
}

void SharedShift::raise_head_start(int64_t least) {
  raise(pipeline_->head_start, least);
}

}  // namespace cudaipc::gst
