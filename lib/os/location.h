// SPDX-License-Identifier: LGPL-2.1-or-later
// The plain values that name memory, shared by the backends and the wire.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace cudaipc {

enum class Backend : uint8_t { host = 0, cuda = 1 };

inline const char* name_of(Backend backend) {
  return backend == Backend::cuda ? "cuda" : "host";
}

using Uuid = std::array<uint8_t, 16>;

// Ordinals differ between containers, so a GPU is named by its UUID.
struct Location {
  Backend backend = Backend::host;
  Uuid gpu{};
  bool is_mig = false;  // Only for its name.

  bool operator==(const Location& other) const {
    return backend == other.backend && gpu == other.gpu;
  }
};

// As nvidia-smi prints it: GPU- or MIG-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx.
inline std::string name_of(const Location& location) {
  const Uuid& uuid = location.gpu;
  std::string text = location.is_mig ? "MIG" : "GPU";
  for (size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10)
      text += '-';
    text += "0123456789abcdef"[uuid[i] >> 4U];
    text += "0123456789abcdef"[uuid[i] & 15U];
  }
  return text;
}

// How a pool on a GPU is made. One that exists is never `automatic`, unless it is in host memory.
enum class PoolType : uint8_t { automatic = 0, mempool = 1, vmm = 2 };

inline const char* name_of(PoolType type) {
  if (type == PoolType::automatic)
    return "auto";
  return type == PoolType::vmm ? "vmm" : "mempool";
}

// How frames that are on a GPU reach a consumer.
enum class Route : uint8_t {
  in_place = 0,
  download = 1,  // The producer copies them to host memory.
  upload = 2,    // The same, and the consumer copies them on to another GPU.
  peer = 3,      // The consumer copies them from GPU to GPU.
};

inline bool goes_by_host(Route route) {
  return route == Route::download || route == Route::upload;
}

inline const char* name_of(Route route) {
  constexpr std::array names{"in-place", "download", "upload", "peer"};
  const auto index = static_cast<size_t>(route);
  return index < names.size() ? names.at(index) : "unknown";
}

// What a consumer needs, beside the pool's descriptor, to find a slot.
using ExportData = std::array<uint8_t, 64>;

}  // namespace cudaipc
