// SPDX-License-Identifier: LGPL-2.1-or-later
// A peer that breaks the protocol ends its own connection, with a named error.

#include <sys/mman.h>

#include <future>

#include "check/mocks.h"
#include "check/pipelines.h"
#include "producer/producer.h"
#include "translate/events.h"

namespace cudaipc::test::protocol_suite {

namespace {

constexpr const char* upgrade_both = "upgrade the producer and its consumers together";

// A producer that has said all that must come before a frame.
struct Scene {
  explicit Scene(const SocketFile& listener) : peer(listener) {}

  void introduce(const std::string& caps = "video/x-raw,format=GRAY8,width=16,height=16") {
    peer.greet(wire::Welcome{});
    peer.send(wire::Stream{.location = location, .format = "GRAY8", .caps = caps});
    peer.send(wire::Pool{77, location}, pool->fd());
    peer.send(slot);
  }

  MockProducer peer;
  Location location = Machine::get().device().location();
  std::unique_ptr<ExportedPool> pool =
      Machine::get().device().create_pool({.slot_size = 4096, .most_bytes = 48U << 20U});
  wire::Slot slot{77, 1, 4096, pool->allocate(4096).export_data};
  wire::Frame frame{
      .sequence = 1, .slot = 1, .size = 256, .layout = {16, 16, 1, {{{0, 16, 16, 16}}}}};
};

SharedFd any_fd() {
  return std::make_shared<Fd>(dup(STDERR_FILENO));
}

template <class Peer>
using Case = std::pair<const char*, void (*)(Peer&)>;

Ref<GstEvent> custom_event(int number, size_t padding,
                           GstEventType type = GST_EVENT_CUSTOM_DOWNSTREAM) {
  return adopt(gst_event_new_custom(
      type, gst_structure_new("note", "number", G_TYPE_INT, number, "padding", G_TYPE_STRING,
                              std::string(padding, 'x').c_str(), nullptr)));
}

}  // namespace

TEST(a_consumer_that_breaks_the_protocol_is_cut_off_and_the_others_go_on) {
  const auto cases = std::to_array<Case<MockConsumer>>({
      {"a truncated message", [](MockConsumer& c) { c.send_raw({1}); }},
      {"a truncated message",
       [](MockConsumer& c) { c.send_body(wire::Hello::type, wire::pack(wire::Stamp())); }},
      {"a truncated message",
       [](MockConsumer& c) {
         c.join(), c.send_body(wire::Release::type, {0, 0, 0, 0, 0});
       }},
      {"bytes after its end",
       [](MockConsumer& c) { c.join(), c.send_body(wire::Waiting::type, {0}); }},
      {"a handshake without a ring", [](MockConsumer& c) { c.send(wire::Hello{}); }},
      {"not a sealed memfd", [](MockConsumer& c) { c.send(wire::Hello{}, any_fd()); }},
      {"by the socket after the handshake",
       [](MockConsumer& c) {
         c.join(), c.send_raw({wire::Demand::type, 0, 0, 0, 1});
       }},
      {"more than 64 frames", [](MockConsumer& c) { c.greet(wire::Hello{.window = 65}); }},
      {"limit of 256 bytes",
       [](MockConsumer& c) { c.greet(wire::Hello{.name = std::string(300, 'x')}); }},
      {"out of order", [](MockConsumer& c) { c.send(wire::Release{}); }},
      {"out of order", [](MockConsumer& c) { c.join(), c.send(wire::Hello{}); }},
      {"unknown type 7", [](MockConsumer& c) { c.join(), c.send(wire::Frame{}); }},
      {"an oversized packet",
       [](MockConsumer& c) { c.send_raw(wire::Bytes(max_packet_size + 1, 1)); }},
      {"limit of 33 MiB",
       [](MockConsumer& c) { c.join(), c.send(wire::Event{.payload = wire::Bytes(40U << 20U)}); }},
      {"in the middle of another's parts",
       [](MockConsumer& c) {
         c.send_raw({1, 0, wire::Header::more, 0}), c.send(wire::Demand{});
       }},
      {"a stray file descriptor",
       [](MockConsumer& c) { c.join(), c.send(wire::Demand{}, any_fd()); }},
      {"frame 99, which it does not hold",
       [](MockConsumer& c) {
         c.join(), c.send(wire::Release{{}, {99}});
       }},
      {"a let-go of a pool", [](MockConsumer& c) { c.join(), c.send(wire::LetGo{5}); }},
  });
  Link link;
  uint32_t stamp = 0;
  for (const auto& [name, misbehave] : cases) {
    set_case(name);
    MockConsumer mock;
    misbehave(mock);
    CHECK_SAYS(mock.expect<wire::Refusal>().reason, name);
    mock.expect_close();
    CHECK_SAYS(link.sender.await_warning(), name);
    link.sender.push_stamps(++stamp, 1);
    link.receiver.expect_stamps(stamp, 1);
  }
}

TEST(a_consumer_of_another_protocol_is_told_once_to_upgrade_both) {
  Sender sender;
  for (const wire::Stamp stamp :
       {wire::Stamp{.number = 2}, {.number = wire::protocol + 1}, {.signature = 1}}) {
    MockConsumer mock;
    // Whatever follows the stamp.
    wire::Bytes hello;
    wire::Writer{hello}(wire::Header{wire::Hello::type}, stamp, uint8_t{9});
    mock.send_raw(hello);
    mock.send_raw(hello);
    CHECK_SAYS(mock.expect<wire::Refusal>().reason, upgrade_both);
    CHECK(!mock.expect_last<wire::Refusal>());
    CHECK_SAYS(sender.await_warning(), upgrade_both);
  }
  MockConsumer().join();
  CHECK_EQ(sender.count(GST_MESSAGE_WARNING), 0);
}

TEST(a_producer_of_another_protocol_is_an_error_that_says_to_upgrade_both) {
  const SocketFile listener(Address(address()), 0600);
  const auto answers = std::to_array<std::pair<uint16_t, wire::Bytes>>({
      {wire::Refusal::type, wire::pack(std::string("a refusal with no stamp"))},
      {wire::Refusal::type, wire::pack(wire::Refusal{"no", {.number = wire::protocol + 1}})},
      {wire::Welcome::type, wire::pack(wire::Stamp{.number = wire::protocol + 1})},
  });
  for (const auto& [type, body] : answers) {
    Receiver receiver;
    MockProducer peer(listener);
    peer.send_body(type, body);
    CHECK_SAYS(receiver.await_error(), upgrade_both);
  }
}

TEST(what_a_consumer_says_before_its_welcome_is_heard) {
  Producer producer({.address = address()});
  MockConsumer mock;
  mock.greet(wire::Hello{});
  // The producer has joined it and sleeps, and it has not read the welcome.
  EVENTUALLY(producer.status().consumers.size() == 1);
  mock.send(wire::Goodbye{});
  EVENTUALLY(producer.status().consumers.empty());
}

TEST(releasing_a_frame_twice_frees_nobody_elses_hold) {
  Link link;
  MockConsumer mock;
  mock.join();
  link.sender.push_stamps(1, 1);
  const Ref<GstBuffer> held = link.receiver.pull();
  const wire::Sequence sequence = mock.expect<wire::Frame>().sequence;
  mock.send(wire::Release{{}, {sequence, sequence}});
  CHECK_SAYS(mock.expect<wire::Refusal>().reason, "does not hold");
  link.sender.push_stamps(2, 5);
  link.receiver.expect_stamps(2, 5);
  CHECK_EQ(read_stamp(held.get()), 1U);
}

TEST(a_producer_that_breaks_the_protocol_is_a_named_error) {
  const auto cases = std::to_array<Case<Scene>>({
      {"a handshake without a ring", [](Scene& s) { s.peer.send(wire::Welcome{}); }},
      {"out of order", [](Scene& s) { s.peer.send(s.frame); }},
      {"out of order", [](Scene& s) { s.introduce(), s.peer.send(wire::Welcome{}); }},
      {"a frame before its stream", [](Scene& s) { s.peer.greet(wire::Welcome{}), s.peer.send(s.frame); }},
      {"a truncated message", [](Scene& s) { s.introduce(), s.peer.send_body(wire::Frame::type, wire::Bytes(8, 1)); }},
      {"an oversized packet", [](Scene& s) { s.peer.send_raw(wire::Bytes(max_packet_size + 1, 2)); }},
      {"a stray file descriptor", [](Scene& s) { s.introduce(), s.peer.send(wire::Stalled{}, any_fd()); }},
      {"a pool without its file descriptor", [](Scene& s) { s.introduce(), s.peer.send(wire::Pool{78}); }},
      {"the same slot twice", [](Scene& s) { s.introduce(), s.peer.send(s.slot); }},
      {"an unknown or retired slot", [](Scene& s) { s.introduce(), s.frame.slot = 2, s.peer.send(s.frame); }},
      {"an unknown or retired slot", [](Scene& s) { s.introduce(), s.peer.send(wire::Retire{77}), s.peer.send(s.frame); }},
      {"a frame out of order", [](Scene& s) { s.introduce(), s.frame.sequence = 0, s.peer.send(s.frame); }},
      {"a frame that reaches beyond its slot", [](Scene& s) { s.introduce(), s.frame.size = 5000, s.peer.send(s.frame); }},
      {"a layout that reaches beyond its slot",
       [](Scene& s) { s.introduce(), s.frame.layout.plane[0].offset = 1, s.peer.send(s.frame); }},
      {"a layout that does not match its caps",
       [](Scene& s) { s.introduce(), s.frame.layout.plane[0].rows = 2, s.peer.send(s.frame); }},
      {"a slot that reaches beyond its", [](Scene& s) { s.slot.size = 1U << 30U, s.introduce(), s.peer.send(s.frame); }},
      {"limit of 4 GiB", [](Scene& s) { s.slot.size = 5ULL << 30U, s.introduce(); }},
      {"caps that are malformed", [](Scene& s) { s.introduce("a, b=[1,2]"), s.peer.send(s.frame); }},
      {"caps that are malformed", [](Scene& s) { s.introduce("a, b=" + std::string(500000, '<')), s.peer.send(s.frame); }},
      {"a truncated message", [](Scene& s) { s.introduce(), s.frame.metas = {1, 9}, s.peer.send(s.frame); }},
      {"an invalid segment", [](Scene& s) { s.introduce(), s.peer.send(event_of(gst::SegmentEvent{})); }},
      {"host memory that is not a sealed memfd",
       [](Scene& s) {
         const auto unsealed = std::make_shared<Fd>(memfd_create("unsealed", MFD_CLOEXEC));
         CHECK_EQ(ftruncate(unsealed->get(), 4096), 0);
         s.peer.greet(wire::Welcome{});
         s.peer.send(wire::Stream{});
         s.peer.send(wire::Pool{77}, unsealed);
         s.peer.send(wire::Slot{77, 1, 4096});
         s.peer.send(s.frame);
       }},
  });
  const SocketFile listener(Address(address()), 0600);
  for (const auto& [name, misbehave] : cases) {
    set_case(name);
    Receiver receiver;
    Scene scene(listener);
    misbehave(scene);
    CHECK_SAYS(receiver.await_error(), name);
    // The goodbye is in a ring, which only a producer that has sent its own reads.
    if (scene.peer.has_greeted()) {
      CHECK_SAYS(scene.peer.expect<wire::Goodbye>().failure, name);
      scene.peer.expect_close();
    }
    CHECK(!receiver.has_buffer());
  }
}

TEST(a_producer_that_overruns_the_window_is_an_error_and_held_frames_stay_held) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver("lossless=true window=2 io-mode=import");
  Scene scene(listener);
  scene.introduce();
  for (; scene.frame.sequence <= 3; ++scene.frame.sequence)
    scene.peer.send(scene.frame);
  CHECK_SAYS(scene.peer.expect<wire::Goodbye>().failure, "more frames than the window");
  receiver.pull();
  CHECK_EQ(scene.peer.expect<wire::Release>().sequences.at(0), 1);
  receiver.pull();
  CHECK_SAYS(receiver.await_error(), "more frames than the window");
}

TEST(a_connection_that_says_no_hello_takes_no_place_and_is_closed) {
  Link link("lossless=true", "max-clients=2");
  MockConsumer silent;
  const Receiver second("");
  link.sender.await_clients(2);
  link.sender.push_stamps(0, 5);
  link.receiver.expect_stamps(0, 5);
  CHECK_SAYS(silent.expect<wire::Refusal>().reason, "no hello within 5 s");
}

TEST(a_consumer_that_never_lets_go_pins_few_pools) {
  Sender sender;
  MockConsumer mock;
  mock.join({.window = 2});
  for (int i = 0; i < 30; ++i) {
    sender.set_caps(stamp_caps(64, 16 + i));
    sender.push_stamps(i, 1);
    if (i < 6)
      mock.send(wire::Release{{}, {mock.expect<wire::Frame>().sequence}});
  }
  // The newest is still kept for it.
  CHECK_EQ(sender.stat("sink", "skipped"), 23);
}

TEST(a_peer_that_has_no_room_for_a_last_message_still_reads_an_end) {
  std::array<int, 2> ends{};
  CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  Transport ours(Fd{ends[0]}, Transport::Role::producer);
  Transport theirs(Fd{ends[1]}, Transport::Role::consumer);
  while (ours.is_flushed())
    ours.send(wire::Retire{1});
  ours.send_last(wire::Goodbye{"a failure"});

  wire::Decoder<wire::ToConsumer> decoder;
  EVENTUALLY(theirs.receive(decoder, [](auto&, Fd&) {}) == Transport::Input::closed);
}

TEST(a_backlog_that_overflows_is_a_counted_drop_followed_by_the_current_state) {
  Sender sender;
  MockConsumer mock;
  mock.join();
  sender.set_caps("application/x-old");
  for (int i = 0; i < 5000; ++i)
    sender.send(custom_event(i, 100).release());
  sender.set_caps("application/x-new");
  CHECK(sender.stat("sink", "skipped") > 1000);
  CHECK_EQ(mock.expect<wire::Stream>().caps, "application/x-old");
  CHECK_EQ(mock.expect<wire::Stream>().caps, "application/x-new");
  CHECK_EQ(mock.expect<wire::Event>().key, "stream-start");
  CHECK_EQ(mock.expect<wire::Event>().key, "segment");
}

TEST(eos_waits_for_the_backlog_until_stall_timeout_or_null) {
  for (const std::string outcome : {"read", "timeout", "null"}) {
    set_case(outcome);
    Sender sender(outcome == "timeout" ? "stall-timeout=0.5" : "stall-timeout=0");
    MockConsumer mock;
    mock.join();
    sender.set_caps("application/x-test");
    sender.send(custom_event(0, 2U << 20U).release());
    auto ended = std::async(std::launch::async, [&] { return sender.send(gst_event_new_eos()); });
    CHECK(ended.wait_for(200ms) == std::future_status::timeout);
    if (outcome == "read")
      mock.expect<wire::End>();
    else if (outcome == "timeout")
      CHECK_SAYS(sender.await_warning(), "has not read the end of the stream");
    else
      CHECK(time_of([&] { sender.set_state(GST_STATE_NULL); }) < 1s);
    CHECK_EQ(ended.get(), outcome != "null");
  }
}

}  // namespace cudaipc::test::protocol_suite
