// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/options.h"

namespace cudaipc {
namespace {

// GObject has checked an element's properties, so an error has the name that C and Python use.
template <class Value>
void check_option(const Value& value, const Option& option) {
  std::string name = std::string_view(option.name) == "cuda-device-id" ? "device" : option.name;
  std::ranges::replace(name, '-', '_');
  if constexpr (std::is_enum_v<Value>) {
    if (static_cast<size_t>(value) >= option.choices.size())
      throw Error(Errc::invalid, name, " is ", static_cast<int>(value),
                  ", which is none of its values");
  } else if constexpr (std::is_arithmetic_v<Value> && !std::is_same_v<Value, uint64_t>) {
    if (!(value >= option.least && value <= option.most)) {
      throw Error(Errc::invalid, name, " is ", value, "; give ", option.least, " to ",
                  static_cast<int64_t>(option.most));
    }
  }
}

template <class Settings>
void check_options(const Settings& settings) {
  Settings::options(settings,
                    [](const auto& value, const Option& option) { check_option(value, option); });
}

Duration in_seconds(double seconds) {
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
}

Duration in_nanoseconds(uint64_t nanoseconds) {
  return Duration(std::min<uint64_t>(nanoseconds, INT64_MAX));
}

}  // namespace

ProducerOptions ProducerSettings::for_link(ProducerNotifier::Observer observer, Log log) const {
  check_options(*this);
  if (perms > 0777)
    throw Error(Errc::invalid, "perms is ", perms, ", which is beyond 0777; write it in octal");
  return {.address = address,
          .admission = {perms, parse_uids(allowed_uids), max_clients, allow_lossless},
          .stall_timeout = in_seconds(stall_timeout),
          .keep_last = keep_last,
          .pool_type = pool_type,
          .observer = std::move(observer),
          .log = std::move(log)};
}

ConsumerOptions ConsumerSettings::for_link(ConsumerNotifier::Observer observer, Log log) const {
  using Memory = RouteWishes::Memory;
  check_options(*this);
  return {.address = address,
          .name = name,
          .lossless = lossless,
          .forward_eos = forward_eos,
          .window = window,
          .buffer_size = buffer_size,
          .connection_timeout = in_seconds(connection_timeout),
          .max_rate = max_rate,
          .wishes =
              backend == BackendChoice::host
                  ? RouteWishes{Memory::host}
                  : RouteWishes{backend == BackendChoice::cuda ? Memory::gpu : Memory::any, device},
          .busy_poll = in_nanoseconds(busy_poll),
          .wake_ahead = in_nanoseconds(wake_ahead),
          .observer = std::move(observer),
          .log = std::move(log)};
}

}  // namespace cudaipc
