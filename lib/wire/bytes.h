// SPDX-License-Identifier: LGPL-2.1-or-later
// Little-endian encoding of fields, and its checked decoding.
//
// A struct lists its fields once, in a static fields(self, io), which serves both directions.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "os/error.h"

namespace cudaipc::wire {

static_assert(std::endian::native == std::endian::little, "fields are copied as they lie");

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Calls raw(data, size) for each run of bytes. Strings and vectors get a 32-bit count first.
template <class Raw>
class Encoder {
 public:
  explicit Encoder(Raw raw) : raw_(raw) {}

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>)
      raw_(&value, sizeof value);
    else
      T::fields(value, *this);
  }
  template <class T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items)
      put(item);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    if constexpr (Scalar<T>) {
      raw_(items.data(), items.size() * sizeof(T));
    } else {
      for (const T& item : items)
        put(item);
    }
  }
  void put(std::string_view text) {
    put(static_cast<uint32_t>(text.size()));
    raw_(text.data(), text.size());
  }
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(ByteView bytes) {
    put(static_cast<uint32_t>(bytes.size()));
    raw_(bytes.data(), bytes.size());
  }

  Raw raw_;
};

// What an Encoder calls to measure, and to write.
struct ByteCounter {
  size_t& count;
  void operator()(const void* /*data*/, size_t size) const { count += size; }
};

struct ByteCopier {
  uint8_t* next;
  void operator()(const void* data, size_t size) {
    next = std::copy_n(static_cast<const uint8_t*>(data), size, next);
  }
};

template <class... Fields>
size_t size_of(const Fields&... fields) {
  size_t size = 0;
  Encoder{ByteCounter{size}}(fields...);
  return size;
}

// Appends fields to a buffer, which grows once for all of them.
class Writer {
 public:
  explicit Writer(Bytes& out) : out_(out) {}

  template <class... Fields>
  void operator()(const Fields&... fields) {
    const size_t added = size_of(fields...);
    out_.resize(out_.size() + added);
    Encoder{ByteCopier{out_.data() + (out_.size() - added)}}(fields...);
  }

 private:
  Bytes& out_;
};

// Takes fields from a peer's bytes. It allocates only for data that is really there.
class Reader {
 public:
  explicit Reader(ByteView bytes) : rest_(bytes) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  bool done() const { return rest_.empty(); }

 private:
  [[gnu::hot]] ByteView take(size_t size) {
    if (size > rest_.size())
      throw Error(Errc::protocol, "a truncated message");
    const ByteView taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>)
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    else
      T::fields(value, *this);
  }
  void get(bool& value) { value = next<uint8_t>() != 0; }
  template <class T, size_t N>
  void get(std::array<T, N>& items) {
    for (T& item : items)
      get(item);
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    const auto count = next<uint32_t>();
    // An item can take many times more memory than it does on the wire.
    if (count > most_in_list<T>())
      throw Error(Errc::protocol, "a list of ", count, " items");
    items.reserve(std::min<size_t>({count, rest_.size(), usual_list_size}));
    while (items.size() < count)
      get(items.emplace_back());
  }
  // A view points into the bytes that are being read.
  void get(ByteView& bytes) { bytes = take(next<uint32_t>()); }
  void get(std::string_view& text) {
    const auto taken = next<ByteView>();
    text = {reinterpret_cast<const char*>(taken.data()), taken.size()};
    if (text.find('\0') != std::string_view::npos)
      throw Error(Errc::protocol, "text with a NUL byte");
  }
  void get(Bytes& bytes) {
    const auto taken = next<ByteView>();
    bytes.assign(taken.begin(), taken.end());
  }
  void get(std::string& text) { text = next<std::string_view>(); }

  template <class T>
  static constexpr size_t most_in_list() {
    if constexpr (requires { T::max_count; })
      return T::max_count;
    else
      return size_t{1} << 21U;
  }

  static constexpr size_t usual_list_size = 256;

  ByteView rest_;
};

template <class T>
Bytes pack(const T& value) {
  Bytes bytes;
  Writer{bytes}(value);
  return bytes;
}

template <class T>
T unpack(ByteView bytes) {
  return Reader(bytes).next<T>();
}

}  // namespace cudaipc::wire
