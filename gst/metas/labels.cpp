// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/labels.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace cudaipc::gst {
namespace {

// 65,536 labels of up to 64 bytes, or fewer longer ones.
constexpr size_t least_cost = 64;
constexpr size_t budget = 65536 * least_cost;

std::atomic<size_t> spent{0};
thread_local size_t refused = 0;

// GLib takes a global lock to find a quark, and a detector repeats a few labels on every frame.
GQuark existing_quark(const std::string& label) {
  thread_local std::array<GQuark, 256> recent{};
  GQuark& quark = recent.at(std::hash<std::string>()(label) % recent.size());
  if (!quark || label != g_quark_to_string(quark))
    quark = g_quark_try_string(label.c_str());
  return quark;
}

}  // namespace

std::string label_of(GQuark quark) {
  return quark ? g_quark_to_string(quark) : "";
}

GQuark quark_of(const std::string& label) {
  if (label.empty())
    return 0;
  if (const GQuark known = existing_quark(label))
    return known;
  const size_t cost = std::max(label.size(), least_cost);
  if (spent.fetch_add(cost) + cost <= budget)
    return g_quark_from_string(label.c_str());
  spent -= cost;
  ++refused;
  return g_quark_from_static_string("unknown");
}

[[gnu::hot]] size_t labels_refused() {
  return refused;
}

}  // namespace cudaipc::gst
