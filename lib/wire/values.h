// SPDX-License-Identifier: LGPL-2.1-or-later
// Named, typed values: the fields of metas and of custom events. docs/protocol.md has the encoding.
#pragma once

#include "wire/bytes.h"

namespace cudaipc::wire {

inline ByteView bytes_in(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view text_in(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// It points into the bytes that it was read from, or is to be written from.
struct Field {
  enum class Type : uint8_t {
    boolean,
    int32,
    uint32,
    int64,
    uint64,
    float32,
    float64,
    string,
    json,       // Only in an application's meta.
    array,      // Fields without names.
    list,       // The same.
    structure,  // A Structure.
    other,      // An OtherValue.
  };

  // A reader recurses into no more arrays, lists and structures than this.
  static constexpr int deepest = 128;

  ByteView name;
  Type type = Type::string;
  ByteView data;
  // In an application's meta: the name that GStreamer and C see, unless it follows from `name`.
  std::string_view spelling;

  static void fields(auto& self, auto& io) { io(self.name, self.type, self.data, self.spelling); }

  // `number` must outlive the field.
  template <Scalar Number>
  static Field of(std::string_view name, Type type, const Number& number) {
    return {bytes_in(name), type, {reinterpret_cast<const uint8_t*>(&number), sizeof number}};
  }

  // Calls `use` with the value, if that is a boolean or a number. False if it is not.
  template <class Use>
  bool use_number(const Use& use) const {
    switch (type) {
      case Type::boolean:
        return use(unpack<bool>(data)), true;
      case Type::int32:
        return use(unpack<int32_t>(data)), true;
      case Type::uint32:
        return use(unpack<uint32_t>(data)), true;
      case Type::int64:
        return use(unpack<int64_t>(data)), true;
      case Type::uint64:
        return use(unpack<uint64_t>(data)), true;
      case Type::float32:
        return use(unpack<float>(data)), true;
      case Type::float64:
        return use(unpack<double>(data)), true;
      default:
        return false;
    }
  }
};

struct Structure {
  std::string_view name;
  ByteView content;  // Its fields, one after another.

  static void fields(auto& self, auto& io) { io(self.name, self.content); }
};

// Of a type that only GStreamer knows, such as a fraction or a date.
struct OtherValue {
  std::string_view type;
  std::string_view text;

  static void fields(auto& self, auto& io) { io(self.type, self.text); }
};

// Throws Errc::protocol if they are malformed.
template <class Use>
void for_each_field(ByteView fields, const Use& use) {
  for (Reader read(fields); !read.done();) {
    const auto field = read.next<Field>();
    if (field.type > Field::Type::other)
      throw Error(Errc::protocol, "a field of an unknown type");
    use(field);
  }
}

// The depth of what lies inside a field at `depth`.
inline int deeper_than(int depth) {
  if (depth >= Field::deepest)
    throw Error(Errc::protocol, "a value that is nested over ", Field::deepest, " deep");
  return depth + 1;
}

}  // namespace cudaipc::wire
