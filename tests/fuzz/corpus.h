// SPDX-License-Identifier: LGPL-2.1-or-later
// An input is a run of packets, each after its 16-bit length.
#pragma once

#include <filesystem>
#include <fstream>

#include "wire/codec.h"

namespace cudaipc::fuzz {

template <class... Messages>
wire::Bytes conversation(const Messages&... messages) {
  wire::Bytes bytes;
  const auto add = [&]<class Message>(const Message& message) {
    const auto size = static_cast<uint16_t>(sizeof(wire::Header) + wire::size_of(message));
    wire::Writer{bytes}(size, wire::Header{Message::type}, message);
  };
  (add(messages), ...);
  return bytes;
}

inline void require(bool condition) {
  if (!condition)
    std::abort();
}

template <class Use>
void for_each_packet(wire::ByteView input, const Use& use) {
  while (input.size() >= 2) {
    const size_t size = std::min<size_t>(wire::unpack<uint16_t>(input), input.size() - 2);
    use(input.subspan(2, size));
    input = input.subspan(2 + size);
  }
}

// Puts valid inputs into the corpus directory, if the last argument names one.
inline void sow(int argc, char** argv, const std::vector<wire::Bytes>& seeds) {
  const std::filesystem::path corpus = argv[argc - 1];
  if (argv[argc - 1][0] == '-' || std::filesystem::is_regular_file(corpus))
    return;
  std::filesystem::create_directories(corpus);
  for (size_t i = 0; i < seeds.size(); ++i) {
    std::ofstream(corpus / cat("seed-", i), std::ios::binary)
        .write(reinterpret_cast<const char*>(seeds[i].data()),
               static_cast<std::streamsize>(seeds[i].size()));
  }
}

}  // namespace cudaipc::fuzz
