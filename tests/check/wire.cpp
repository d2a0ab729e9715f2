// SPDX-License-Identifier: LGPL-2.1-or-later
// The bytes on the wire, which released peers depend on.

#include "check/check.h"
#include "wire/codec.h"

using namespace cudaipc;
using namespace cudaipc::test;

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

std::string refusal_of(const wire::Bytes& packet) try {
  wire::Decoder<wire::ToConsumer>().feed(packet);
  return "accepted";
} catch (const Error& error) {
  return error.what();
}

}  // namespace

TEST(version_1_messages_keep_their_bytes) {
  CHECK_EQ(hex(wire::Hello{.lossless = true, .window = 8, .name = "a"}),
           spaced("01000000 43495043 0100 0100 00 01 01 08000000 0100000061"));
  CHECK_EQ(hex(wire::Welcome{1, 2, 3}), spaced("02000000 0100 0200000000000000 0300000000000000"));
  CHECK_EQ(hex(wire::Refusal{"a"}), spaced("03000000 0100000061"));
  CHECK_EQ(hex(wire::Pool{5, {Backend::cuda, {9}}}),
           spaced("04000000 0500000000000000 01 09") + zeros(15));
  CHECK_EQ(hex(wire::Slot{1, 2, 3, {4}}),
           spaced("05000000 0100000000000000 0200000000000000 0300000000000000 04") + zeros(63));
  CHECK_EQ(
      hex(wire::Stream{{}, "a", 1, 2, 3, 4, "b"}),
      "06000000" + zeros(17) + spaced("0100000061 01000000 02000000 03000000 04000000 0100000062"));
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
                           {{1, 2, 3, 4, 1.0F, 5, "a"}},
                           {0xff}}),
           spaced("07000000 0100000000000000 0200000000000000 0300000000000000 04000000 05000000 01"
                  "0600000000000000 07000000 08000000 09000000") +
               zeros(60) +
               spaced("0a00000000000000 0b00000000000000 0c00000000000000 0d00000000000000"
                      "0e00000000000000 0f00000000000000 10000000 01 01000000 01000000 02000000"
                      "03000000 04000000 0000803f 0500000000000000 0100000061 01000000ff"));
  CHECK_EQ(hex(wire::Event{"a", true, {2}}), spaced("08000000 0100000061 01 0100000002"));
  CHECK_EQ(hex(wire::Release{true, {2}}), spaced("09000000 01 01000000 0200000000000000"));
  CHECK_EQ(hex(wire::Retire{1}), spaced("0a000000 0100000000000000"));
  CHECK_EQ(hex(wire::LetGo{1}), spaced("0b000000 0100000000000000"));
  CHECK_EQ(hex(wire::Demand{true}), spaced("0c000000 01"));
  CHECK_EQ(hex(wire::Stalled{1}), spaced("0d000000 0100000000000000"));
  CHECK_EQ(hex(wire::End{2, true}), spaced("0e000000 0200000000000000 01"));
  CHECK_EQ(hex(wire::Goodbye{"a"}), spaced("0f000000 0100000061"));
}

TEST(a_later_versions_extra_fields_and_optional_messages_are_ignored) {
  wire::Decoder<wire::ToConsumer> decoder;
  wire::Bytes longer = packet_of(wire::Retire{7});
  longer.insert(longer.end(), {1, 2, 3});
  CHECK_EQ(std::get<wire::Retire>(decoder.feed(longer).value()).pool, 7);
  CHECK(std::holds_alternative<wire::Ignored>(decoder.feed(wire::Bytes{99, 0, 1, 0, 5}).value()));
  CHECK_SAYS(refusal_of({99, 0, 0, 0}), "unknown type 99");
}

TEST(every_truncation_of_a_frame_is_refused) {
  wire::Bytes packet = packet_of(wire::Frame{.regions = {{.label = "cat"}}, .metas = {1, 2}});
  CHECK_EQ(refusal_of(packet), "accepted");
  for (packet.pop_back(); !packet.empty(); packet.pop_back())
    CHECK_SAYS(refusal_of(packet), "truncated");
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
  CHECK_EQ(printable(printable("\n")), R"(\x0a)");
}

TEST(from_version_2_on_a_reader_takes_shorter_and_longer_messages_and_records) {
  wire::Decoder<wire::ToConsumer> decoder;
  CHECK_EQ(
      std::get<wire::Welcome>(decoder.feed(packet_of(wire::Welcome{2, 0, 0, 5})).value()).features,
      5);
  const auto status_from = [&](const auto&... fields) {
    wire::Bytes packet;
    wire::Writer{packet}(wire::Header{wire::Status::type, 0}, fields...);
    return std::get<wire::Status>(decoder.feed(packet).value());
  };
  // Its first field is a stream. Here that is a record with a backend alone, and then a longer one.
  const wire::Status shorter = status_from(wire::Bytes{1}, uint64_t{7});
  CHECK(shorter.stream.location.backend == Backend::cuda && shorter.stream.rate_denominator == 1);
  CHECK(shorter.frames == 7 && shorter.last_frame_age_ns == wire::none);
  wire::Bytes stream = wire::pack(wire::Stream{.caps = "a/b"});
  stream.insert(stream.end(), {1, 2, 3});
  const wire::Status longer = status_from(stream, uint64_t{7});
  CHECK(longer.stream.caps == "a/b" && longer.frames == 7);
}

TEST(version_2_messages_keep_their_bytes) {
  CHECK_EQ(hex(wire::Hello{.newest_version = 2, .features = 1, .release = "a"}),
           spaced("01000000 43495043 0100 0200 00 00 01 00000000 00000000 0100000000000000") +
               zeros(10) + "0100000061");
  CHECK_EQ(hex(wire::Welcome{2, 0, 0, 1, 3}),
           "020000000200" + zeros(16) + "01" + zeros(7) + "03" + zeros(7));
  wire::Bytes body;
  wire::encode(wire::Release{true, {2}, 3, {4, 5}}, 2, body);
  wire::Bytes expected;
  wire::Writer{expected}(true, 1U, uint64_t{2}, uint64_t{3}, 16U, uint64_t{4}, uint64_t{5});
  CHECK(body == expected);
  wire::encode(wire::Frame{.regions = {{}}, .start = 256, .is_packet = true}, 2, body);
  // The layout, its four planes and the region each have a length, and four fields are new.
  CHECK_EQ(body.size(), wire::pack(wire::Frame{.regions = {{}}}).size() + 6 * 4 + 17);
  CHECK_EQ(wire::unpack<uint32_t>(wire::ByteView(body).subspan(24)), 9 + 4 * (4 + 20));
  CHECK(std::ranges::equal(wire::ByteView(body).last(17).first(9),
                           wire::Bytes{0, 1, 0, 0, 0, 0, 0, 0, 1}));

  const auto hex_of = [](const auto& message) {
    wire::Bytes encoded;
    wire::encode(message, 2, encoded);
    return hex(encoded);
  };
  const wire::Frame with_tensor{.tensors = {{"a", {2, 16, 1}, {3}, true, 4, 256}},
                                .bare_regions = 5};
  CHECK(hex_of(with_tensor)
            .ends_with(spaced("01000000 27000000 0100000061 02 10 0100 01000000"
                              "0300000000000000 01 0400000000000000"
                              "0001000000000000 00 05000000")));
  CHECK_EQ(hex_of(wire::Pool{5, {}, 6, PoolType::vmm, 3}),
           "05" + zeros(24) + "06" + zeros(7) + "0203" + zeros(7));
  CHECK(hex_of(wire::Slot{.origin = 6}).ends_with(zeros(88) + "06" + zeros(7)));
  CHECK(hex_of(wire::Stream{.is_tensors = true}).ends_with("000000000100"));
  CHECK_EQ(hex(wire::Lease{1}), spaced("13000000 0100000000000000"));
  CHECK_EQ(hex(wire::LeftOut{2, true}), spaced("14000000 0200000000000000 01"));
  const std::string uuid = "07" + std::string(30, '0');
  CHECK_EQ(hex(wire::Question{{Backend::cuda, {7}, true}}), spaced("16000000 " + uuid + " 01"));
  CHECK_EQ(hex(wire::Answer{{7}, Route::peer}), spaced("17000000 " + uuid + " 03"));
  CHECK_EQ(hex(wire::Keeping{3}), spaced("15000000 0300000000000000"));
}
