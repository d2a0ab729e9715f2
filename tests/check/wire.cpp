// SPDX-License-Identifier: LGPL-2.1-or-later
// The bytes on the wire. A change to them needs a new protocol number.

#include "check/check.h"
#include "wire/codec.h"

namespace cudaipc::test::wire_suite {

namespace {

template <class Message>
wire::Bytes packet_of(const Message& message, uint16_t flags = 0) {
  wire::Bytes bytes;
  wire::Writer{bytes}(wire::Header{Message::type, flags}, message);
  return bytes;
}

std::string hex(const wire::Bytes& bytes) {
  std::string text;
  for (const uint8_t byte : bytes)
    text += {"0123456789abcdef"[byte >> 4U], "0123456789abcdef"[byte & 15U]};
  return text;
}

template <class Message>
std::string hex(const Message& message) {
  return hex(packet_of(message));
}

std::string spaced(std::string text) {
  std::erase(text, ' ');
  return text;
}

std::string zeros(size_t bytes) {
  std::string text(2 * bytes, '0');
  return text;
}

template <class Direction>
std::string refusal_of(const wire::Bytes& packet) try {
  wire::Decoder<Direction>().feed(packet);
  return "accepted";
} catch (const Error& error) {
  return error.what();
}

// Only the whole message gets through.
template <class Direction>
void check_is_exact(wire::Bytes packet) {
  set_case(cat("type ", wire::unpack<wire::Header>(packet).type));
  CHECK_EQ(refusal_of<Direction>(packet), "accepted");
  packet.push_back(0);
  CHECK_SAYS(refusal_of<Direction>(packet), "bytes after its end");
  for (packet.resize(packet.size() - 2); !packet.empty(); packet.pop_back()) {
    const std::string refusal = refusal_of<Direction>(packet);
    CHECK(refusal == "a truncated message" ||
          refusal.find("another protocol") != std::string::npos);
  }
}

template <class... Messages>
void check_each_is_exact(const std::variant<Messages...>& direction) {
  const auto valid = []<class Message>(Message message) {
    if constexpr (std::is_same_v<Message, wire::Slot>)
      message = {.id = 1, .size = 1};
    return packet_of(message);
  };
  (check_is_exact<std::decay_t<decltype(direction)>>(valid(Messages())), ...);
}

}  // namespace

TEST(messages_keep_their_bytes) {
  const std::string stamp = "43495043 08000000";
  CHECK_EQ(
      hex(wire::Hello{.lossless = true,
                      .window = 8,
                      .name = "a",
                      .frame_interval = 2,
                      .wants_questions = true,
                      .release = "b",
                      .follows_stream = true,
                      .rewind_ns = 3,
                      .results_wait_ns = 4,
                      .wants_results_only = true,
                      .wants_bell = true}),
      spaced("01000000" + stamp +
             "00 01 01 08000000 0100000061 0200000000000000 00 01 0100000062 01 00 0300000000000000"
             "0400000000000000 01 01"));
  const wire::Terms terms{true, false, 1, {2, wire::Readers::Mode::group, 3, {4}}, true};
  const std::string terms_bytes = "01 00 01000000 02000000 01 03000000 01000000 04000000 01";
  CHECK_EQ(hex(terms), spaced("18000000" + terms_bytes));
  CHECK_EQ(hex(wire::Welcome{{}, 2, 3, 4, 5, terms, 6, true}),
           spaced("02000000" + stamp +
                  "0200000000000000 0300000000000000 0400000000000000 0500000000000000" +
                  terms_bytes + "0600000000000000 01"));
  CHECK_EQ(hex(wire::ReadOnly{}), "19000000");
  CHECK_EQ(hex(wire::CaughtUp{}), "1a000000");
  CHECK_EQ(hex(wire::Passed{{1, 2}}), spaced("1b000000 0100000000000000 0200000000000000"));
  CHECK_EQ(hex(wire::Awaited{}), "1c000000");
  CHECK_EQ(hex(wire::Refusal{"a"}), spaced("03000000 0100000061" + stamp));
  CHECK_EQ(hex(wire::Pool{5, {Backend::cuda, {9}}, 6, PoolType::vmm, 3}),
           spaced("04000000 0500000000000000 01 09" + zeros(15) +
                  "0600000000000000 02 0300000000000000 00"));
  CHECK_EQ(hex(wire::Slot{1, 2, 3, {4}, 6}),
           spaced("05000000 0100000000000000 0200000000000000 0300000000000000 04" + zeros(63) +
                  "0600000000000000"));
  CHECK_EQ(hex(wire::Stream{{},
                            "a",
                            1,
                            2,
                            3,
                            4,
                            "b",
                            true,
                            "c",
                            "d",
                            "e",
                            {5, 6},
                            wire::Stream::Scan::mixed,
                            wire::Orientation::mirror}),
           "06000000" + zeros(17) +
               spaced("0100000061 01000000 02000000 03000000 04000000 0100000062 01 00 0100000063 "
                      "0100000064 0100000065 05000000 06000000 02 04"));
  CHECK_EQ(hex(wire::Frame{1,
                           2,
                           3,
                           {4, 5, 1, {{{6, 7, 8, 9}}}},
                           10,
                           11,
                           12,
                           13,
                           14,
                           15,
                           16,
                           true,
                           {{1, 2, 3, 4, 1.0F, 5, "a", 6, 7, 8, 1, {9}, {10}}},
                           {0xff},
                           256,
                           true,
                           {{"a", {2, 16, 1}, {3}, true, 4, 256}},
                           {6, 7},
                           5,
                           {2, 0, 0, 0, 0, 0},
                           4,
                           8,
                           true}),
           spaced("07000000 0100000000000000 0200000000000000 0300000000000000 04000000 05000000 01"
                  "0600000000000000 07000000 08000000 09000000") +
               zeros(60) +
               spaced("0a00000000000000 0b00000000000000 0c00000000000000 0d00000000000000"
                      "0e00000000000000 0f00000000000000 10000000 01 01000000 01000000 02000000"
                      "03000000 04000000 0000803f 0500000000000000 0100000061 06000000 07000000"
                      "0800000000000000 01000000 0100000009 010000000a 01000000ff"
                      "0001000000000000 01 01000000 0100000061 02 10 0100 01000000"
                      "0300000000000000 01 0400000000000000 0001000000000000 00"
                      "0600000000000000 0700000000000000 0500000000000000 0000000000000040") +
               zeros(40) + spaced("0400000000000000 0800000000000000 01"));
  CHECK_EQ(hex(wire::Event{"a", true, {2}}), spaced("08000000 0100000061 01 0100000002"));
  CHECK_EQ(hex(wire::Release{wire::Release::Kind::dropped, {2}, 3, {4, 5}}),
           spaced("09000000 01 01000000 0200000000000000 0300000000000000"
                  "0400000000000000 0500000000000000"));
  CHECK_EQ(hex(wire::Retire{1}), spaced("0a000000 0100000000000000"));
  CHECK_EQ(hex(wire::LetGo{1}), spaced("0b000000 0100000000000000"));
  CHECK_EQ(hex(wire::Demand{true, 2, false}), spaced("0c000000 01 0200000000000000 00"));
  CHECK_EQ(hex(wire::Stalled{1}), spaced("0d000000 0100000000000000"));
  CHECK_EQ(hex(wire::End{2, true}), spaced("0e000000 0200000000000000 01"));
  CHECK_EQ(hex(wire::Goodbye{"a"}), spaced("0f000000 0100000061"));
  CHECK_EQ(hex(wire::Lease{1}), spaced("13000000 0100000000000000"));
  CHECK_EQ(hex(wire::LeftOut{2, true}), spaced("14000000 0200000000000000 01"));
  const std::string uuid = "07" + std::string(30, '0');
  CHECK_EQ(hex(wire::Question{{Backend::cuda, {7}, true}}), spaced("16000000 " + uuid + " 01"));
  CHECK_EQ(hex(wire::Answer{{7}, Route::peer}), spaced("17000000 " + uuid + " 03"));
  CHECK_EQ(hex(wire::Waiting{}), spaced("15000000"));
  CHECK_EQ(hex(wire::Ear{}), spaced("1d000000"));
}

TEST(a_message_that_is_cut_anywhere_or_is_too_long_is_refused) {
  check_each_is_exact(wire::ToProducer());
  check_each_is_exact(wire::ToConsumer());
  check_is_exact<wire::ToConsumer>(packet_of(wire::Frame{
      .regions = {{.label = "cat"}}, .metas = {1, 2}, .tensors = {{.name = "a", .slot = 1}}}));
  check_is_exact<wire::ToConsumer>(packet_of(wire::Status{.consumers = {{}}, .upstreams = {{}}}));
  CHECK_SAYS(refusal_of<wire::ToConsumer>({99, 0, 0, 0}), "unknown type 99");
}

TEST(a_layout_fits_only_if_its_last_row_does) {
  wire::Layout layout{.plane_count = 1, .plane = {{{10, 100, 90, 3}}}};
  CHECK(layout.fits(300));
  CHECK(!layout.fits(299));
  layout.plane[0].offset = UINT64_MAX - 10;
  CHECK(!layout.fits(300));
  layout.plane_count = 5;
  CHECK(!layout.fits(UINT64_MAX));
}

TEST(a_peers_text_is_made_printable) {
  CHECK_EQ(printable("caf\xc3\xa9 %s 'x'"), "caf\xc3\xa9 %s 'x'");
  CHECK_EQ(printable("a\n\x1b[2J\xff\xc2\x9b\xc0\xaf"), R"(a\x0a\x1b[2J\xff\xc2\x9b\xc0\xaf)");
  // A surrogate, a character beyond the last, one that is cut short, and the last.
  CHECK_EQ(printable("\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82"),
           R"(\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82)");
  CHECK(is_utf8("\xef\xbb\xbf\xf4\x8f\xbf\xbf\n") && !is_utf8("a\xe2\x82") &&
        !is_utf8("\xed\xb0\x80"));
  CHECK_EQ(printable(printable("\n")), R"(\x0a)");
}

}  // namespace cudaipc::test::wire_suite
