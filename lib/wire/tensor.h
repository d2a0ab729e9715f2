// SPDX-License-Identifier: LGPL-2.1-or-later
// A named, typed and dense array that a frame carries, in a slot or a part of one.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "wire/limits.h"

namespace cudaipc::wire {

// DLPack's DLDataType. The link passes on any code, and these are the ones that it has a use for.
struct DataType {
  enum Code : uint8_t {
    signed_integer = 0,
    unsigned_integer = 1,
    floating = 2,
    bfloat = 4,
    complex = 5,
    boolean = 6,
    float8_e4m3fn = 10,
    float8_e4m3fnuz = 11,
    float8_e5m2 = 12,
    float8_e5m2fnuz = 13,
  };

  uint8_t code = unsigned_integer;
  uint8_t bits = 8;
  uint16_t lanes = 1;

  bool operator==(const DataType&) const = default;
};

struct Tensor {
  static constexpr size_t max_count = max_tensors;

  std::string name;
  DataType type;
  std::vector<int64_t> shape;
  bool is_column_major = false;  // GStreamer's label. The bytes are in C's order all the same.
  uint64_t slot = 0;
  uint64_t start = 0;          // Where in the slot its bytes begin.
  bool is_downloaded = false;  // The producer has it on a GPU.

  // In bytes. Throws unless the type and the shape are valid, and within the limits.
  uint64_t size() const;

  static void fields(auto& self, auto& io) {
    io(self.name, self.type.code, self.type.bits, self.type.lanes, self.shape, self.is_column_major,
       self.slot, self.start, self.is_downloaded);
  }
};

// Throws for too many tensors, or for a name that is empty, too long or used twice.
void check_names(const std::vector<Tensor>& tensors);

}  // namespace cudaipc::wire
