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
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    raw_(text.data(), text.size());
  }

  Raw raw_;
};

// Appends fields to a buffer, which grows once for all of them.
class Writer {
 public:
  explicit Writer(Bytes& out) : out_(out) {}

  template <class... Fields>
  void operator()(const Fields&... fields) {
    size_t added = 0;
    Encoder([&added](const void* /*data*/, size_t size) { added += size; })(fields...);
    out_.resize(out_.size() + added);
    uint8_t* next = out_.data() + (out_.size() - added);
    Encoder([&next](const void* data, size_t size) {
      next = std::copy_n(static_cast<const uint8_t*>(data), size, next);
    })(fields...);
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
  ByteView take(size_t size) {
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
    for (auto count = next<uint32_t>(); count > 0; --count)
      get(items.emplace_back());
  }
  void get(Bytes& bytes) {
    const ByteView taken = take(next<uint32_t>());
    bytes.assign(taken.begin(), taken.end());
  }
  void get(std::string& text) {
    const ByteView taken = take(next<uint32_t>());
    text.assign(taken.begin(), taken.end());
    if (text.find('\0') != std::string::npos)
      throw Error(Errc::protocol, "text with a NUL byte");
  }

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
