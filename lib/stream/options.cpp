// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/options.h"
#include <charconv>
#include <sstream>

namespace cudaipc {
namespace {

// GObject has checked an element's properties, so an error has the name that C and Python use.
template <class Value>
void check_option(const Value& value, const Option& option) {
  const std::string name = option.name_in_programs();
  if constexpr (is_optional<Value>) {
    if (value)
      check_option(*value, option);
  } else if constexpr (std::is_enum_v<Value>) {
    if (static_cast<size_t>(value) >= option.choices.size())
      throw Error(Errc::invalid, name, " is ", static_cast<int>(value),
                  ", which is none of its values");
  } else if constexpr (std::is_same_v<Value, Duration>) {
    if (value < Duration::zero())
      throw Error(Errc::invalid, name, " is negative; give a time, or 0");
    if (option.most < INT32_MAX && seconds(value) > option.most)
      throw Error(Errc::invalid, name, " is ", seconds(value), "; give at most ", option.most,
                  " s");
  } else if constexpr (std::is_arithmetic_v<Value>) {
    if (!(value >= option.least && value <= option.most)) {
      throw Error(Errc::invalid, name, " is ", value, "; give ", option.least, " to ",
                  static_cast<int64_t>(option.most));
    }
  }
}

// Parses a list such as "1000,1001" or "<1000, 1001>".
std::vector<uid_t> parse_uids(std::string_view text) {
  constexpr std::string_view separators = ",; \t<>{}";
  std::vector<uid_t> uids;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    const char* end = word.data() + word.size();
    const auto [stop, failure] = std::from_chars(word.data(), end, uids.emplace_back());
    if (failure != std::errc() || stop != end) {
      throw Error(Errc::invalid, "allowed-uids has ", quote(word),
                  ", which is not a numeric uid; write it like 1000,1001");
    }
    at = text.find_first_not_of(separators, at + word.size());
  }
  return uids;
}

// A mode that was typed without its zero is another number. Where that can only be the mode, as
// 600 can, it is taken as such.
mode_t mode_for(uint32_t perms) {
  const std::string digits = cat(perms);
  const bool could_be_octal = perms <= 777 && digits.find_first_of("89") == std::string::npos;
  const mode_t mode = perms > 0777 && could_be_octal ? std::stoul(digits, nullptr, 8) : perms;
  // People give the owner at least what the group has, and the group what the others have. They
  // give nobody the right to write alone.
  const std::string octal = cat(std::oct, mode | 01000U).substr(1);
  const auto is_usual = [](const std::string& text) {
    return text.find_first_not_of("04567") == text.npos &&
           std::ranges::is_sorted(text, std::greater());
  };
  if (mode > 0777 || !is_usual(octal) ||
      (mode == perms && perms != 0 && perms != 0644 && is_usual(digits))) {
    throw Error(Errc::invalid, "perms is ", perms, ", which is the unlikely mode 0", std::oct, mode,
                "; write it in octal, such as 0660, or 0o660 in Python");
  }
  return mode;
}

template <class Settings>
void check_options(const Settings& settings) {
  Settings::options(settings,
                    [](const auto& value, const Option& option) { check_option(value, option); });
}

}  // namespace

std::vector<std::string> items_in(std::string_view list) {
  std::vector<std::string> addresses;
  std::istringstream words{std::string(list)};
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    word.erase(word.find_last_not_of(" \t\r\n") + 1);
    if (!word.empty())
      addresses.push_back(std::move(word));
  }
  return addresses;
}

std::string Option::name_in_programs() const {
  std::string spelt = name;
  std::ranges::replace(spelt, '-', '_');
  return spelt == "cuda_device_id" ? "device" : spelt == "client_name" ? "name" : spelt;
}

ProducerOptions ProducerSettings::for_link(ProducerNotifier::Observer its_observer,
                                           Log its_log) const {
  check_options(*this);
  if (min_clients > admission.max_clients) {
    throw Error(Errc::invalid, "min-clients=", min_clients.value_or(0),
                " can never be reached with max-clients=", admission.max_clients);
  }
  ProducerOptions link = *this;
  if (admission.perms)
    link.admission.perms = mode_for(*admission.perms);
  link.admission.allowed_uids = parse_uids(allowed_uids);
  link.observer = std::move(its_observer);
  link.log = std::move(its_log);
  return link;
}

ConsumerOptions ConsumerSettings::for_link(ConsumerNotifier::Observer its_observer,
                                           Log its_log) const {
  check_options(*this);
  ConsumerOptions link = *this;
  link.allowed_uids = parse_uids(allowed_producers);
  std::vector<std::string> seen{Address(address).absolute()};
  for (const std::string& result : join.results) {
    if (std::ranges::count(seen, Address(result).absolute()) > 0)
      throw Error(Errc::invalid, "results has ", quote(result),
                  ", which this consumer reads already; name each stream once");
    seen.push_back(Address(result).absolute());
    link.results_wait_ns = join.results_wait ? join.results_wait->count() : wire::none;
  }
  if (io_mode == IoMode::import && wishes.memory != RouteWishes::Memory::host)
    link.wishes.memory = RouteWishes::Memory::in_place;
  link.observer = std::move(its_observer);
  link.log = std::move(its_log);
  return link;
}

}  // namespace cudaipc
