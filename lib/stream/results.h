// SPDX-License-Identifier: LGPL-2.1-or-later
// Puts the results of other frames on a frame, and says in a custom meta how old they are.
#pragma once

#include <functional>

#include "consumer/frame.h"
#include "wire/meta_records.h"

namespace cudaipc {

inline constexpr const char* results_meta_name = "CudaIpcResults";

struct ResultAge {
  static constexpr int64_t missing = -1;

  std::string_view address;
  int64_t age = missing;  // In nanoseconds. 0 is the frame's own.
};

struct Result : ResultAge {
  const Frame* frame = nullptr;
};

// Throws Errc::protocol for a result that attach_results() could not read.
void check_result(const wire::Frame& result);

// What gives a name first has it, starting with the frame itself. `warn` hears of what is left out,
// in the same words each time.
void attach_results(std::span<const Result> results, Frame& frame,
                    const std::function<void(std::string)>& warn);

// Most frames bring no regions or custom metas of their own, and get the results that the last one
// got. So what they will get is put together while the next is awaited, and then needs only its
// ages.
class ReadyResults {
 public:
  using Warn = std::function<void(std::string)>;

  // As attach_results().
  void attach(std::span<const Result> results, Frame& frame, const Warn& warn);
  // With the arguments of the last attach(), and before its results change.
  void prepare(std::span<const Result> results, const Warn& warn);

 private:
  using Identity = std::pair<wire::FrameOrigin, wire::Sequence>;

  static Identity identity_of(const Result& result);

  enum class State { useless, wanted, ready } state_ = State::useless;
  wire::Affine view_;
  std::vector<Identity> identities_;
  std::vector<wire::Region> regions_;
  wire::Bytes metas_;
  std::vector<size_t> places_of_ages_;  // In those.
};

// Of every join that the frame has been through. They point into the metas.
std::vector<ResultAge> result_ages(const wire::PlainMetas& metas);

inline bool any_is_missing(std::span<const ResultAge> ages) {
  return std::ranges::any_of(ages, [](const ResultAge& result) { return result.age < 0; });
}

}  // namespace cudaipc
