// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/options.h"

namespace cudaipc {
namespace {

// GObject has checked an element's properties, so an error has the name that C and Python use.
template <class Value>
void check_option(const Value& value, const Option& option) {
  const std::string name = option.name_in_programs();
  if constexpr (std::is_enum_v<Value>) {
    if (static_cast<size_t>(value) >= option.choices.size())
      throw Error(Errc::invalid, name, " is ", static_cast<int>(value),
                  ", which is none of its values");
  } else if constexpr (std::is_same_v<Value, Duration>) {
    if (value < Duration::zero())
      throw Error(Errc::invalid, name, " is negative; give a time, or 0");
  } else if constexpr (std::is_arithmetic_v<Value>) {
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

}  // namespace

std::string Option::name_in_programs() const {
  std::string spelt = name;
  std::ranges::replace(spelt, '-', '_');
  return spelt == "cuda_device_id" ? "device" : spelt == "client_name" ? "name" : spelt;
}

ProducerOptions ProducerSettings::for_link(ProducerNotifier::Observer its_observer,
                                           Log its_log) const {
  check_options(*this);
  if (admission.perms > 0777)
    throw Error(Errc::invalid, "perms is ", admission.perms,
                ", which is beyond 0777; write it in octal");
  ProducerOptions link = *this;
  link.admission.allowed_uids = parse_uids(allowed_uids);
  link.observer = std::move(its_observer);
  link.log = std::move(its_log);
  return link;
}

ConsumerOptions ConsumerSettings::for_link(ConsumerNotifier::Observer its_observer,
                                           Log its_log) const {
  check_options(*this);
  ConsumerOptions link = *this;
  link.observer = std::move(its_observer);
  link.log = std::move(its_log);
  return link;
}

}  // namespace cudaipc
