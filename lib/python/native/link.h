// SPDX-License-Identifier: LGPL-2.1-or-later
// What a producer and a consumer have in common: taking turns, waiting, warnings and stats.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>

#include "api/boundary.h"
#include "api/programs.h"
#include "values.h"

namespace cudaipc::python {

// Python's seconds, or None for no limit.
Duration duration_from(nb::handle timeout, const char* name = "timeout");

template <class Value>
void read_option(nb::handle given, const Option& option, const char* name, Value& value) {
  if constexpr (is_optional<Value>) {
    // For a time, None is for ever.
    const bool is_time = std::is_same_v<Value, std::optional<Duration>>;
    if (is_time ? !given.equal(nb::str("auto")) : !given.is_none())
      read_option(given, option, name, value.emplace());
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(choice_from(given, option.choices, name));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = c_text(given, name);
  } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
    for (const nb::handle item : given)
      value.push_back(c_text(item, name));
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = is_true(given, name);
  } else if constexpr (std::is_same_v<Value, Duration>) {
    value = given.is_none() ? Duration() : duration_from(given, name);
  } else if constexpr (std::is_same_v<Value, double>) {
    value = real_number(given, name);
  } else {
    value = given.is_none() && option.least < 0 ? -1 : whole_number<Value>(given, name);
  }
}

// Reads the options of a table from a dict that has them all, under their names in programs.
template <class Settings>
Settings settings_from(const nb::dict& options) {
  Settings settings;
  Settings::options(settings, [&](auto& value, const Option& option) {
    const std::string name = option.name_in_programs();
    read_option(options[name.c_str()], option, name.c_str(), value);
  });
  return settings;
}

class Link {
 public:
  explicit Link(const char* kind) : kind_(kind) {}
  Link(const Link&) = delete;
  virtual ~Link() = default;

  static void bind(nb::module_& module);

 protected:
  // Python handles signals only while we have the GIL, so a wait is made of calls this short.
  static constexpr std::chrono::milliseconds longest_call{50};

  // Repeats a call that is given milliseconds, until it no longer times out.
  template <class Call>
  cudaipc_result wait(Duration timeout, const Call& call) {
    const Time deadline = timeout > Duration::zero() ? deadline_after(timeout) : Time();
    for (Duration left = timeout;; left = deadline - Clock::now()) {
      const auto length = std::chrono::ceil<std::chrono::milliseconds>(
          std::clamp<Duration>(left, {}, longest_call));
      const cudaipc_result result = check(call(static_cast<int32_t>(length.count())));
      if (result != CUDAIPC_TIMEOUT || Clock::now() >= deadline)
        return result;
      check_signals();
    }
  }

  // Makes one call of the C API without the GIL, when no other thread does, and logs the warnings.
  // The wait for the turn is part of the milliseconds, and the call is given the rest.
  template <class Call>
  cudaipc_result in_turn(int32_t milliseconds, const Call& call) {
    cudaipc_result result = CUDAIPC_TIMEOUT;
    log(take_turn(milliseconds, [&](int32_t left) {
          if (is_closed_)
            return false;
          result = api::guarded([&] { return call(left); });
          return true;
        }).value_or(Warnings()));
    return result == CUDAIPC_TIMEOUT && is_closed_ ? refuse_as_closed() : result;
  }

  // Ends the other threads' waits, and then closes the handle, unless an earlier caller does.
  // Nothing can be raised in between.
  template <class Close>
  cudaipc_result close_with(const Close& close) {
    if (is_closed_.exchange(true))
      return CUDAIPC_OK;
    std::optional<Warnings> warnings;
    while (!warnings)
      warnings = take_turn(longest_call.count(), [](int32_t) { return true; });
    const cudaipc_result result = without_gil(close);
    log(*warnings);
    return result;
  }

  template <class Handle>
  nb::tuple stats_of(Handle* handle, cudaipc_result (*get)(Handle*, cudaipc_stats*)) const {
    drop_kept_objects();
    // The GIL keeps the handle from being closed meanwhile.
    require_open();
    cudaipc_stats stats = CUDAIPC_STATS_INIT;
    check(get(handle, &stats));
    return tuple_of(stats);
  }
  static nb::tuple tuple_of(const cudaipc_stats& s) {
    return nb::make_tuple(s.frames, s.skipped, s.copied, s.held, s.pool_bytes, s.peers);
  }

  bool is_closed() const { return is_closed_; }
  void require_open() const {
    if (is_closed_)
      refuse_as_closed();
  }

 private:
  virtual const char* take_warning() = 0;

  // Even a call with no time to wait lets another thread's call finish, if that does not wait
  // either.
  static constexpr std::chrono::milliseconds shortest_wait{1};

  using Warnings = std::vector<std::string>;

  // `work` returns whether the handle may be used. Nothing if the turn has not come in time.
  template <class Work>
  std::optional<Warnings> take_turn(int32_t milliseconds, const Work& work) {
    drop_kept_objects();
    return without_gil([&, &mutex = turn()]() -> std::optional<Warnings> {
      std::unique_lock lock(mutex, std::try_to_lock);
      if (!lock) {
        const Time deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
        if (!lock.try_lock_for(std::max<Duration>(deadline - Clock::now(), shortest_wait)))
          return std::nullopt;
        milliseconds = static_cast<int32_t>(std::max<int64_t>(
            std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count(), 0));
      }
      Warnings warnings;
      for (const char* text = work(milliseconds) ? take_warning() : nullptr; text;
           text = take_warning())
        warnings.emplace_back(text);
      return warnings;
    });
  }

  static void log(const Warnings& warnings);
  [[noreturn]] cudaipc_result refuse_as_closed() const;
  std::timed_mutex& turn();

  const char* kind_;
  std::atomic<bool> is_closed_{false};  // Written only with the GIL.
  // Never held with the GIL, so neither a signal handler nor a thread that dies at exit can have
  // it.
  std::unique_ptr<std::timed_mutex> turn_ = std::make_unique<std::timed_mutex>();
  api::ForkGuard turns_process_;
};

void bind_cameras(nb::module_& module);
void bind_consumer(nb::module_& module);
void bind_producer(nb::module_& module);

}  // namespace cudaipc::python
