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

// Of every join that the frame has been through. They point into the metas.
std::vector<ResultAge> result_ages(const wire::PlainMetas& metas);

inline bool any_is_missing(std::span<const ResultAge> ages) {
  return std::ranges::any_of(ages, [](const ResultAge& result) { return result.age < 0; });
}

}  // namespace cudaipc
