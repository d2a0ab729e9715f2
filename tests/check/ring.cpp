// SPDX-License-Identifier: LGPL-2.1-or-later
// The ring as a transport: both ends on one thread, and then under a real link.

#include <fcntl.h>

#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>
#include <random>

#include "check/fakes.h"
#include "check/mocks.h"
#include "check/pipelines.h"
#include "consumer/consumer.h"
#include "producer/producer.h"

namespace cudaipc::test::ring_suite {

namespace {

using Role = RingCarrier::Role;
using Input = Transport::Input;

bool is_readable(int fd) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

template <class Incoming>
struct End {
  End(int socket, Role role) : transport(Fd(socket), role) {}

  // As a thread does that the socket has woken.
  Input read() {
    transport.check_socket();
    transport.flush();
    Input input = Input::more;
    while (input == Input::more) {
      input = transport.receive(decoder, [this](auto& message, Fd& fd) {
        if (message.type == wire::Hello::type || message.type == wire::Welcome::type)
          return transport.join(std::move(fd));
        if (message.type == wire::Ear::type)
          return void(ear = std::move(fd));
        got.emplace_back(std::move(message));
        has_fd.push_back(static_cast<bool>(std::exchange(fd, {})));
      });
    }
    return input;
  }
  bool is_woken() const { return is_readable(transport.fd()); }

  Transport transport;
  wire::Decoder<Incoming> decoder;
  std::vector<Incoming> got;
  std::vector<bool> has_fd;
  Fd ear;
};

struct Ends {
  Ends() {
    std::array<int, 2> sockets{};
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets.data()), 0);
    producer.emplace(sockets[0], Role::producer);
    consumer.emplace(sockets[1], Role::consumer);
  }
  void talk() {
    for (int i = 0; i < 2; ++i)
      consumer->read(), producer->read();
  }
  void shake_hands() {
    consumer->transport.greet(wire::Hello{});
    producer->read();
    producer->transport.greet(wire::Welcome{});
    consumer->read();
    CHECK(producer->transport.lookout() && consumer->transport.lookout());
  }

  std::optional<End<wire::ToProducer>> producer;
  std::optional<End<wire::ToConsumer>> consumer;
};

// The rings that this process maps with these permissions.
std::vector<std::span<uint8_t>> mapped_rings(const std::string& permissions,
                                             const std::string& name = "ring.cudaipc") {
  std::vector<std::span<uint8_t>> rings;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    void* start = nullptr;
    void* end = nullptr;
    char dash = 0;
    std::istringstream(line) >> start >> dash >> end;
    if (line.find(permissions) != std::string::npos && line.find(name) != std::string::npos)
      rings.emplace_back(static_cast<uint8_t*>(start), static_cast<uint8_t*>(end));
  }
  return rings;
}

std::span<uint8_t> ring_of(Role role) {
  return mapped_rings("rw-s", role == Role::producer ? "producer-ring" : "consumer-ring").at(0);
}

// The race with the ring's owner is the point.
__attribute__((no_sanitize("thread"))) void scribble(volatile uint8_t* bytes, size_t size,
                                                     uint32_t seed) {
  for (size_t i = 0; i < size; ++i)
    bytes[i] = static_cast<uint8_t>((seed = seed * 1664525 + 1013904223) >> 24U);
}

SharedFd any_fd() {
  return std::make_shared<Fd>(dup(STDERR_FILENO));
}

}  // namespace

TEST_ON(host, messages_and_descriptors_keep_their_order_over_many_laps) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  constexpr uint64_t count = 50000;  // Several laps of each ring.
  for (uint64_t i = 0; i < count; ++i) {
    producer->transport.send(wire::Pool{i}, i % 7 == 0 ? any_fd() : nullptr);
    consumer->transport.send(wire::LetGo{i});
    if (i % 3 == 0)
      consumer->read();
    if (i % 5 == 0)
      producer->read();
  }
  ends.talk();
  CHECK(producer->got.size() == count && consumer->got.size() == count);
  for (uint64_t i = 0; i < count; ++i) {
    CHECK_EQ(std::get<wire::Pool>(consumer->got[i]).id, i);
    CHECK_EQ(static_cast<bool>(consumer->has_fd[i]), i % 7 == 0);
    CHECK_EQ(std::get<wire::LetGo>(producer->got[i]).pool, i);
  }
}

TEST_ON(host, a_writer_wakes_only_a_reader_that_has_asked_and_only_once) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  const Lookout lookout = consumer->transport.lookout();
  CHECK(!lookout.sees_input());
  producer->transport.send(wire::Retire{});
  CHECK(lookout.sees_input() && consumer->transport.has_input() && !consumer->is_woken());

  consumer->transport.set_wake(Wake::always);
  consumer->read();
  producer->transport.send(wire::Retire{});
  CHECK(consumer->is_woken());
  consumer->transport.check_socket();
  producer->transport.send(wire::Retire{});
  CHECK(!consumer->is_woken());
  consumer->read();
  producer->transport.send(wire::Retire{});
  CHECK(consumer->is_woken());
}

TEST_ON(host, a_reader_that_awaits_the_bell_gets_no_knock_and_others_get_no_bell) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  producer->transport.offer_bell();
  for (const Wake wake : {Wake::by_bell, Wake::always, Wake::never, Wake::by_bell}) {
    set_case(cat("wake ", static_cast<int>(wake)));
    consumer->read();
    CHECK(Bell::hush(consumer->ear) && !is_readable(consumer->ear.get()));
    consumer->transport.set_wake(wake);
    producer->transport.send(wire::Retire{});
    CHECK_EQ(is_readable(consumer->ear.get()), wake == Wake::by_bell);
    CHECK_EQ(consumer->is_woken(), wake == Wake::always);
  }
}

TEST_ON(host, nothing_that_is_done_to_its_ear_keeps_a_bell_from_ringing) {
  Fd ear;
  const std::optional<Bell> bell = Bell::make(ear);
  CHECK_EQ(fcntl(ear.get(), F_SETFL, 0), 0);
  CHECK_EQ(eventfd_write(ear.get(), UINT64_MAX - 1), -1);
  // More than a pipe holds.
  for (int i = 0; i < 100'000; ++i)
    bell->ring();
  CHECK(is_readable(ear.get()) && Bell::hush(ear) && Bell::hush(ear));
  CHECK(!is_readable(ear.get()));
  ear = {};
  bell->ring();
}

TEST_ON(host, a_bell_that_is_none_or_comes_twice_is_a_named_error) {
  const SocketFile listener(Address(address()), 0600);
  Fd ear;
  const std::optional<Bell> bell = Bell::make(ear);
  const SharedFd real = std::make_shared<Fd>(std::move(ear));
  for (const std::vector<SharedFd>& ears : {std::vector{any_fd()}, {nullptr}, {real, real}}) {
    Consumer consumer({.address = address()});
    MockProducer producer(listener);
    producer.greet(wire::Welcome{});
    for (const SharedFd& one : ears)
      producer.send(wire::Ear{}, one);
    CHECK_SAYS(error_of([&] { consumer.receive(never); }), "a bell that is none");
  }
}

TEST_ON(host, a_release_wakes_only_a_producer_that_waits_for_it_or_lets_them_pile_up) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  producer->transport.set_wake(Wake::unless_lazy);
  while (consumer->transport.is_flushed()) {
    CHECK(!producer->is_woken());
    consumer->transport.send(wire::Release{{}, {1}});
  }
  CHECK(producer->is_woken());
  ends.talk();
  consumer->transport.send(wire::Demand{});
  CHECK(producer->is_woken());

  producer->transport.set_wake(Wake::always);
  producer->read();
  consumer->transport.send(wire::Release{{}, {1}});
  CHECK(producer->is_woken());
}

TEST_ON(host, a_message_larger_than_the_ring_crosses_with_a_wake_up_for_each_part) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  wire::Event large{.payload = wire::Bytes(3 * wire::mebibyte + 1)};
  scribble(large.payload.data(), large.payload.size(), 1);
  consumer->transport.set_wake(Wake::always);
  producer->transport.send(large);
  while (!producer->transport.is_flushed()) {
    CHECK(producer->transport.room_event() == POLLIN && !producer->transport.has_found_room());
    CHECK(consumer->is_woken() && !producer->is_woken());
    consumer->read();
    CHECK(producer->is_woken() && producer->transport.has_found_room());
    producer->read();
  }
  consumer->read();
  CHECK(std::get<wire::Event>(consumer->got.at(0)).payload == large.payload);
}

TEST_ON(host, what_a_dead_producer_left_in_its_ring_is_delivered) {
  Ends ends;
  ends.shake_hands();
  auto& [producer, consumer] = ends;
  for (uint64_t i = 0; i < 100; ++i)
    producer->transport.send(wire::Pool{i}, any_fd());
  producer.reset();
  CHECK(consumer->is_woken() && consumer->read() == Input::closed);
  CHECK_EQ(std::ranges::count(consumer->has_fd, true), 100);
  // And nothing waits for room that will never come.
  consumer->transport.send(wire::Event{.payload = wire::Bytes(wire::mebibyte)});
  CHECK(consumer->transport.is_quiet());
}

TEST_ON(host, a_peer_that_cannot_have_a_ring_is_refused_with_the_cause) {
  Producer producer({.address = address()});
  std::string absence;
  End<wire::ToConsumer> early(dup(try_connect(Address(address()), absence).get()), Role::consumer);
  Fd memfd;
  const Ring ring = Ring::create("test", Ring::least_capacity, memfd);

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &none);
  early.transport.send(wire::Hello{}, std::make_shared<Fd>(std::move(memfd)));
  while (early.read() != Input::closed)
    std::this_thread::yield();
  const std::string own = error_of([] { Consumer({.address = address()}).receive(never); });
  setrlimit(RLIMIT_FSIZE, &usual);

  CHECK_SAYS(std::get<wire::Refusal>(early.got.at(0)).reason, "file size limit");
  CHECK_SAYS(own, "file size limit");
  CHECK_EQ(producer.status().consumers.size(), 0);
  MockConsumer().join();
}

TEST_ON(host, a_reader_cannot_write_its_peers_ring) {
  Ends ends;
  ends.shake_hands();
  CHECK_EQ(mapped_rings("r--s").size(), 2);
  for (const std::span<uint8_t> ring : mapped_rings("r--s"))
    CHECK_EQ(mprotect(ring.data(), ring.size(), PROT_READ | PROT_WRITE), -1);
}

TEST_ON(host, any_flipped_bit_in_a_packet_is_an_error_after_the_packets_before_it) {
  const size_t room = Ring::room_for(sizeof(wire::Header) + sizeof(wire::Retire));
  const size_t used = sizeof(Ring::Record) + sizeof(wire::Header) + sizeof(wire::Retire);
  for (size_t bit = 0; bit < 8 * used; ++bit) {
    set_case(cat("bit ", bit));
    Ends ends;
    ends.shake_hands();
    const size_t second = sizeof(Ring::Head) + ends.consumer->transport.lookout().read + room;
    for (int i = 0; i < 3; ++i)
      ends.producer->transport.send(wire::Retire{});
    ring_of(Role::producer)[second + bit / 8] ^= 1U << (bit % 8);
    CHECK_EQ(error_of([&] { ends.consumer->read(); }), "garbage in its ring");
    CHECK_EQ(ends.consumer->got.size(), 1);
  }
}

TEST_ON(host, memory_that_is_no_ring_is_a_named_error) {
  CHECK_SAYS(error_of([] { Ring::of_peer(make_memfd("test", 33024)); }), "not a sealed memfd");
  for (const uint64_t size : {8, 50000}) {
    const Fd memfd = make_memfd("test", size);
    Mapping::of_own(memfd, size);
    CHECK_SAYS(error_of([&] { Ring::of_peer(memfd); }), cat("a ring of ", size, " bytes"));
  }
}

TEST_ON(host, a_peer_that_misuses_the_socket_is_a_named_error) {
  const auto error_after = [](wire::Header header, int attached) {
    Ends ends;
    ends.shake_hands();
    send_packet(ends.consumer->transport.fd(), wire::pack(header), {}, attached);
    return error_of([&] { ends.producer->read(); });
  };
  CHECK_SAYS(error_after({wire::Goodbye::type}, -1), "by the socket after the handshake");
  CHECK_SAYS(error_after(wire::knock, STDERR_FILENO), "a stray file descriptor");
}

TEST(a_link_uses_its_rings_and_frees_them_when_it_ends) {
  {
    Link link;
    EVENTUALLY(mapped_rings("r--s").size() == 2);
    link.sender.push_stamps(0, 5);
    link.receiver.expect_stamps(0, 5);
    // Each has written to its own: frames, and releases.
    for (const Role role : {Role::producer, Role::consumer})
      EVENTUALLY(reinterpret_cast<const Ring::Head*>(ring_of(role).data())->written > 0);
  }
  EVENTUALLY(mapped_rings("-s ").empty());
}

TEST_ON(host, a_peer_that_keeps_its_ring_full_does_not_keep_the_other_threads_out) {
  // Handling a message takes longer than sending it, so there is always input.
  const auto slowly = [](const auto& /*notice*/) { std::this_thread::sleep_for(10us); };
  const auto flood = [](const std::stop_token& stop, auto& end, const auto& message) {
    while (!stop.stop_requested()) {
      end.read();
      while (end.transport.is_flushed())
        end.transport.send(message);
    }
  };
  std::string absence;
  {
    Producer producer({.address = address(), .stall_timeout = {}, .observer = slowly});
    producer.set_stream({});
    End<wire::ToConsumer> consumer(dup(try_connect(Address(address()), absence).get()),
                                   Role::consumer);
    consumer.transport.greet(wire::Hello{.lossless = true, .window = 1});
    EVENTUALLY(consumer.read(), static_cast<bool>(consumer.transport.lookout()));
    wire::Frame frame;
    producer.publish(frame, {}, {});
    const std::jthread flooder(
        [&](const std::stop_token& stop) { flood(stop, consumer, wire::Event{}); });
    auto blocked = std::async(std::launch::async, [&] { return producer.publish(frame, {}, {}); });
    CHECK(blocked.wait_for(100ms) == std::future_status::timeout);
    producer.set_interrupted(true);
    CHECK(blocked.get() == Producer::Outcome::interrupted);
  }
  const SocketFile listener(Address(address()), 0600);
  Consumer consumer({.address = address(), .observer = slowly});
  EVENTUALLY(is_readable(listener.fd()));
  End<wire::ToProducer> producer(accept(listener.fd(), nullptr, nullptr), Role::producer);
  EVENTUALLY(producer.read(), mapped_rings("r--s").size() == 1);
  producer.transport.greet(wire::Welcome{});
  const std::jthread flooder(
      [&](const std::stop_token& stop) { flood(stop, producer, wire::Stalled{}); });
  auto waiting = std::async(std::launch::async, [&] { return consumer.receive(never).kind; });
  CHECK(waiting.wait_for(100ms) == std::future_status::timeout);
  consumer.set_interrupted(true);
  CHECK(waiting.get() == Consumer::Delivery::Kind::interrupted);
}

TEST_ON(host, a_ring_takes_at_once_as_much_as_a_usual_socket) {
  Ends ends;
  ends.shake_hands();
  for (Transport* transport : {&ends.producer->transport, &ends.consumer->transport}) {
    transport->send(wire::Event{.payload = wire::Bytes(212'992)});
    CHECK(transport->is_flushed());
  }
}

TEST(garbage_in_either_ring_at_any_moment_ends_that_connection_with_a_named_error) {
  Sender sender("max-clients=1");
  sender.set_caps(stamp_caps());
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 20; ++round) {
    const Role victim = round % 2 == 0 ? Role::producer : Role::consumer;
    set_case(cat("round ", round));
    Pipeline consumer(src(round % 4 < 2 ? "" : "busy-poll=1000000") + "! fakesink sync=false");
    consumer.play();
    for (auto frames = random() % 200 + 1; consumer.stat("src", "frames") < frames;)
      sender.push_stamps(0, 1);
    EVENTUALLY(sender.push_stamps(0, 1), mapped_rings("r--s").size() == 2);
    // A mapping of our own, which stays when the connection goes.
    const std::span<uint8_t> ring = ring_of(victim);
    auto* alias = static_cast<uint8_t*>(mremap(ring.data(), 0, ring.size(), MREMAP_MAYMOVE));
    CHECK(alias != MAP_FAILED);
    const auto has_ended = [&] {
      sender.push_stamps(0, 1);
      scribble(alias, ring.size(), static_cast<uint32_t>(random()));
      return consumer.count(GST_MESSAGE_ERROR) + sender.count(GST_MESSAGE_WARNING) > 0;
    };
    CHECK(eventually(has_ended));
    munmap(alias, ring.size());
    if (victim == Role::producer)
      CHECK_SAYS(consumer.await_error(), "protocol error: the producer sent");
    else
      CHECK_SAYS(sender.await_warning(), "protocol error: the consumer sent");
    consumer.set_state(GST_STATE_NULL);
    while (consumer.count(GST_MESSAGE_ERROR) > 0)
      CHECK_SAYS(consumer.await_error(), "protocol error: the consumer sent");
    EVENTUALLY(mapped_rings("-s ").empty());
  }
  Receiver receiver;
  sender.await_clients();
  sender.push_stamps(0, 5);
  receiver.expect_stamps(0, 5);
}

}  // namespace cudaipc::test::ring_suite
