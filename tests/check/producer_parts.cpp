// SPDX-License-Identifier: LGPL-2.1-or-later
// The parts of a producer, each alone or with stand-ins.

#include <fcntl.h>

#include <filesystem>

#include "check/fakes.h"
#include "check/mocks.h"
#include "producer/core.h"
#include "producer/producer.h"

namespace cudaipc::test::producer_parts_suite {

namespace {

// An output with no listener, no lock and no thread.
struct Bench {
  ClientSession& join(Line& line, const wire::Hello& hello = {}) {
    ClientSession& session = clients.add(transport_on(line), 1000);
    line.say(hello);
    session.read();
    return session;
  }

  bool is_blocked() {
    wire::Frame frame;
    return output.plan({&frame}).session != nullptr;
  }

  void publish() {
    wire::Frame frame;
    CHECK(!output.plan({&frame}).session);
    output.publish({&frame}, std::make_shared<KeptFrame>());
  }

  std::vector<std::string> warnings;
  ProducerNotifier notifier{[this](const ProducerNotice& notice) {
                              if (notice.kind == ProducerNotice::Kind::warning)
                                warnings.push_back(notice.text);
                            },
                            Log()};
  Allocator slots;
  SessionContext context{slots, notifier, 30ms,
                         [this](ClientSession& session, const wire::Hello& hello) {
                           output.subscribe(clients.find(session.id()), hello);
                         }};
  ClientList clients{context};
  FenceQueue fences;
  Output output{context, fences, fences, {}, false};
};

wire::Event sticky(const std::string& key, size_t size = 0) {
  return {key, true, wire::Bytes(size)};
}

Loan borrow(Arena& arena, uint64_t size = 4096) {
  return arena.acquire(size, Arena::Spare::none, [] { return true; });
}

}  // namespace

TEST(a_stage_admits_only_whom_its_producer_does_unless_it_is_told_otherwise) {
  using Mode = wire::Readers::Mode;
  struct Case {
    wire::Readers theirs;
    wire::Readers socket;
    Admission rules;
    bool may_forward;
    std::vector<uid_t> admitted;  // Of those that the socket's mode lets connect.
  };
  const std::vector<uid_t> all{0, 1, 2, 3};
  const wire::Readers group{.mode = Mode::group, .group = 7};
  const wire::Readers everyone{.mode = Mode::everyone};
  const std::vector<Case> cases{
      {{2, Mode::owner}, {}, {}, true, all},
      {{2, Mode::group, 7}, group, {}, true, all},
      {{2, Mode::group, 8}, group, {}, true, {0, 1, 2}},
      {{2, Mode::group, 7, {2, 1}}, group, {}, true, {1, 2}},
      {{2, Mode::everyone}, everyone, {0666}, true, all},
      {{1, Mode::owner}, group, {}, true, {0, 1}},
      {{1, Mode::owner}, group, {0660}, false, all},
      {{1, Mode::everyone, 0, {1, 2}}, everyone, {std::nullopt, {2}}, true, {1, 2}},
      {{1, Mode::everyone, 0, {1, 2}}, everyone, {std::nullopt, {3}}, false, {1, 3}},
  };
  for (const Case& each : cases) {
    set_case(cat("row ", &each - cases.data()));
    AdmissionPolicy policy(each.rules, {1});
    policy.set_socket(each.socket, true);
    CHECK_EQ(policy.follow(each.theirs), each.may_forward);
    for (const uid_t uid : all)
      CHECK_EQ(!policy.objection_to(uid), std::ranges::count(each.admitted, uid) > 0);
  }
}

TEST(the_uid_of_unmapped_users_is_nobodys_own) {
  const Identity unmapped{65534, 65534};
  const auto at_abstract_address = [](const Identity& identity) {
    AdmissionPolicy policy({}, identity);
    policy.set_socket({}, false);
    return policy;
  };
  CHECK_SAYS(AdmissionPolicy({0660, {1000}}, unmapped).objection_to(65534).value(), "not map");
  CHECK(at_abstract_address(unmapped).objection_to(65534));
  CHECK(!AdmissionPolicy({}, unmapped).objection_to(65534));
  CHECK(!at_abstract_address({65534, std::nullopt}).objection_to(65534));
  const AdmissionPolicy listed({0660, {65534}}, unmapped);
  CHECK(!listed.objection_to(65534));
  CHECK_SAYS(listed.doubts().at(0), "admits every user");
}

TEST(a_listener_puts_its_socket_file_back_and_never_takes_anothers) {
  namespace fs = std::filesystem;
  const std::string path = address("run/link");
  fs::create_directory(address("run"));
  Listener listener(Address(path), {});
  Time now = Clock::now();
  CHECK_EQ(listener.check_file(now += 5s), "");
  fs::remove_all(address("run"));
  CHECK_SAYS(listener.check_file(now += 5s), "does not exist");
  CHECK_EQ(listener.check_file(now += 5s), "");
  fs::create_directory(address("run"));
  {
    const SocketFile rival(Address(path), 0600);
    CHECK_EQ(listener.check_file(now += 5s), "");
    CHECK(rival.is_reachable());
  }
  CHECK_SAYS(listener.check_file(now += 5s), "listens there again");
  CHECK(fs::status(path).permissions() == fs::perms{0600});
  CHECK_SAYS(error_of([&] { SocketFile(Address(path), 0600); }), "in use");
  std::string absence;
  const Fd client = try_connect(Address(path), absence);
  CHECK(listener.accept());
}

TEST(the_sockets_lock_is_on_a_descriptor_that_may_write_as_nfs_demands) {
  const SocketFile socket(Address(address()), 0600);
  std::vector<int> modes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::filesystem::read_symlink(entry) == address() + ".lock")
      modes.push_back(fcntl(std::stoi(entry.path().filename()), F_GETFL) & O_ACCMODE);
  }
  CHECK(modes == std::vector{O_RDWR});
}

TEST(the_stream_state_has_the_newest_event_of_each_key) {
  StreamState state;
  CHECK(state.set_stream({.caps = "a/b"}) && !state.set_stream({.caps = "a/b"}));
  for (const wire::Event& event : {sticky("a"), sticky("tags/x"), sticky("a", 3)})
    CHECK(state.keep(event));
  CHECK(state.sticky_events()[0].revision > state.sticky_events()[1].revision);
  state.forget("tags/");
  CHECK(state.sticky_events().size() == 1 && state.sticky_events()[0].event.payload.size() == 3);
  for (size_t i = 1; i <= StreamState::max_sticky_events; ++i)
    CHECK_EQ(state.keep(sticky(cat(i))), i < StreamState::max_sticky_events);
}

TEST(a_frame_counter_gives_the_rate_until_the_frames_stop) {
  FrameCounter counter;
  const Time start = Clock::now();
  for (int i = 0; i <= 30; ++i)
    counter.count(start + 40ms * i);
  wire::Status status;
  counter.describe(status, start + 1200ms);
  CHECK(status.frames == 31 && status.frames_per_second == 25 && status.last_frame_age_ns == 0);
  counter.describe(status, start + 11s);
  CHECK_EQ(status.frames_per_second, 0.5);
}

TEST(a_gate_queue_lets_the_publisher_run_two_frames_ahead) {
  SlowDevice device;
  FenceQueue fences;
  GateQueue gates(fences);
  std::vector<Gate> completed;
  for (int i = 0; i < 2; ++i) {
    CHECK(gates.has_room());
    gates.add(device.fence(Work::in_context()),
              [&](Gate gate, const Error*) { completed.push_back(gate); });
  }
  CHECK(!gates.has_room());
  device.finish_work();
  fences.finish(never);
  CHECK(completed == (std::vector<Gate>{1, 2}));
  gates.open(1);
  CHECK(gates.has_room());
}

TEST(an_output_tells_a_late_joiner_its_state_and_each_session_takes_what_it_has_room_for) {
  Bench bench;
  Line narrow;
  Line paused;
  bench.output.set_stream({});
  bench.output.send_event(sticky("segment"));
  const ClientSession& first = bench.join(narrow, {.window = 1});
  const ClientSession& second = bench.join(paused, {.taking = false});
  CHECK(narrow.take_types() == (types_of<wire::Welcome, wire::Lease, wire::Stream, wire::Event>()));
  bench.publish();
  bench.publish();
  narrow.say(wire::Release{{}, {1}});
  bench.publish();
  CHECK(narrow.take_types() == (types_of<wire::Frame, wire::Frame>()));
  CHECK(first.status().skipped == 1 && second.status().skipped == 3 && bench.context.skipped == 4);
}

TEST(a_frame_that_nobody_was_taking_is_no_drop_for_a_max_rate_that_has_just_started) {
  Bench bench;
  Line line;
  bench.output.set_stream({});
  const ClientSession& session = bench.join(line, {.frame_interval = frame_interval_for(1)});
  bench.output.skip("nobody was taking frames when the publisher looked", false);
  CHECK_EQ(session.status().skipped, 0);
  bench.output.skip("there is no memory", true);
  CHECK_EQ(session.status().skipped, 1);
}

TEST(a_lossless_session_blocks_until_it_is_stalled_and_counts_again_once_it_releases) {
  Bench bench;
  Line line;
  bench.output.set_stream({});
  ClientSession& session = bench.join(line, {.lossless = true, .window = 1});
  bench.publish();
  CHECK(bench.is_blocked());
  EVENTUALLY(!bench.is_blocked());
  CHECK_SAYS(bench.warnings.at(0), "is skipped until it releases");
  line.say(wire::Release{{}, {1}});
  session.read();
  CHECK(session.is_waited_for());
}

TEST(events_that_find_room_do_not_keep_a_full_window_from_stalling) {
  Bench bench;
  Line line;
  bench.output.set_stream({});
  bench.join(line, {.lossless = true, .window = 1});
  bench.publish();
  EVENTUALLY(!bench.output.find_blocker(sticky("a")).session && !bench.is_blocked());
}

TEST(a_stalled_stage_stays_so_while_it_releases_only_what_it_has_passed_on) {
  Bench bench;
  Line line;
  bench.output.set_stream({});
  ClientSession& session = bench.join(line, {.lossless = true, .window = 1});
  bench.publish();
  line.say(wire::Release{wire::Release::Kind::passed_on, {1}});
  bench.publish();
  EVENTUALLY(!bench.is_blocked());
  line.say(wire::Release{{}, {1}});
  session.read();
  CHECK(!session.is_waited_for());
  line.say(wire::Release{{}, {2}});
  session.read();
  CHECK(session.is_waited_for());
}

TEST(a_frame_that_was_put_off_comes_after_tags_and_after_no_other_event) {
  for (const char* key : {"tags/stream", "gap"}) {
    Bench bench;
    Line line;
    bench.output.set_stream({});
    ClientSession& session = bench.join(line, {.window = 1});
    bench.publish();
    bench.publish();
    bench.output.send_event({key});
    line.say(wire::Release{{}, {1}});
    session.serve(true, Clock::now());
    const bool is_tags = key != std::string("gap");
    CHECK_EQ(std::ranges::count(line.take_types(), wire::Frame::type), is_tags ? 2 : 1);
    CHECK_EQ(session.status().skipped, is_tags ? 0 : 1);
  }
}

TEST(a_frozen_joiners_backlog_stays_within_32_mib_and_it_gets_the_rest_later) {
  Bench bench;
  Line line{.room = 0};
  bench.output.set_stream({});
  for (int i = 0; i < 7; ++i)
    bench.output.send_event(sticky(cat(i), 10 * wire::mebibyte));
  ClientSession& session = bench.join(line);
  bench.publish();
  CHECK(session.transport().backlog().bytes() <= 32 * wire::mebibyte);
  line.room = SIZE_MAX;
  session.serve(true, Clock::now());
  const std::vector<int> types = line.take_types();
  CHECK_EQ(std::ranges::count(types, wire::Event::type), 7);
  CHECK(std::ranges::count(types, wire::Frame::type) == 1 && types.back() == wire::Frame::type);
}

TEST(a_joiner_gets_a_large_state_once_while_it_changes_and_the_end_after_it) {
  Bench bench;
  Line line{.room = 0};
  bench.output.set_stream({});
  for (int i = 0; i < 7; ++i)
    bench.output.send_event(sticky(cat(i), 10 * wire::mebibyte));
  ClientSession& session = bench.join(line);
  bench.output.end();
  for (int round = 0; round < 10 && !session.transport().is_flushed(); ++round) {
    bench.output.send_event(sticky("tags"));
    line.room = 1000;
    session.serve(true, Clock::now());
  }
  CHECK(session.transport().is_flushed());
  size_t bytes = 0;
  for (const wire::Bytes& packet : line.output) {
    if (wire::unpack<wire::Header>(packet).type == wire::End::type)
      CHECK_EQ(std::exchange(bytes, 0) / wire::mebibyte, 70);
    bytes += packet.size();
  }
  CHECK(bytes < wire::mebibyte);
}

TEST(a_client_list_keeps_a_session_until_it_has_closed_and_that_frees_its_frames) {
  Bench bench;
  Line line;
  bench.output.set_stream({});
  const ClientSession& session = bench.join(line);
  bench.publish();
  line.say(wire::Goodbye{});
  bench.clients.read_all();
  bench.clients.prune();
  CHECK(session.lingering_since() && bench.clients.count(&ClientSession::may_hold_frames) == 1);
  line.input.emplace_back();
  bench.clients.read_all();
  bench.clients.prune();
  CHECK(bench.clients.begin() == bench.clients.end());
}

TEST(a_consumer_that_has_stopped_and_holds_frames_counts_towards_max_clients) {
  Producer producer({.address = address(), .admission = {.max_clients = 1}});
  producer.set_stream({});
  MockConsumer lingering;
  lingering.join();
  wire::Frame frame;
  producer.publish(frame, {}, {});
  lingering.send(wire::Goodbye{});
  // For a second the next is only told to try again, since the first may be about to release.
  std::optional<wire::Refusal> refusal;
  EVENTUALLY(refusal = MockConsumer().try_joining(), refusal.has_value());
  CHECK_SAYS(refusal.value().reason, "counting 1 that stopped and still hold frames");
  lingering.send(wire::Release{{}, {1}});
  MockConsumer().join();
}

TEST(a_slow_allocation_holds_up_nobody_else) {
  Producer producer({.address = address()});
  const auto device = std::make_shared<SlowDevice>();
  device->before_new_pool = [&] {
    MockConsumer().join();
    CHECK_EQ(producer.status().slots, 0);
  };
  CHECK(borrow(*producer.make_arena(device)));
}

TEST(a_dropped_loan_is_not_lent_again_until_its_work_is_complete) {
  Producer producer({.address = address()});
  const auto device = std::make_shared<SlowDevice>();
  const auto arena = producer.make_arena(device);
  Loan dropped = borrow(*arena);
  Pointer written = dropped.data();
  dropped.fence_if_dropped();
  dropped = {};
  const Loan next = borrow(*arena);
  CHECK(next.data() != written);
  device->finish_work();
  // They are kept, since the slot that came back last is the first to be lent again.
  std::vector<Loan> later;
  EVENTUALLY(later.emplace_back(borrow(*arena)).data() == written);
}

TEST(a_writer_that_drops_loans_faster_than_the_gpu_works_waits_and_may_give_up) {
  Producer producer({.address = address()});
  const auto device = std::make_shared<SlowDevice>();
  const auto arena = producer.make_arena(device);
  for (int i = 0; i < 2; ++i)
    borrow(*arena).fence_if_dropped();
  CHECK(!borrow(*arena));
  device->finish_work();
  CHECK(arena->acquire(4096, Arena::Spare::none, [] { return false; }));
}

TEST(closing_gives_up_on_gpu_work_in_time_and_blames_no_consumer) {
  const auto device = std::make_shared<SlowDevice>();
  std::optional<Producer> producer(std::in_place,
                                   Producer::Options{.address = address(), .stall_timeout = 800ms});
  MockConsumer mock;
  mock.join({.lossless = true, .window = 1});
  producer->set_stream({});
  const auto arena = producer->make_arena(device);
  wire::Frame frame{.size = 1};
  const Loan first = borrow(*arena);
  const Loan second = borrow(*arena);
  producer->publish(frame, {&first}, Work::in_context());
  CHECK(producer->publish(frame, {&second}, {}, Clock::now() + 1200ms) ==
        Producer::Outcome::timed_out);
  CHECK(!producer->status().consumers.at(0).stalled);

  std::string warning;
  CHECK(producer->end_stream(&warning) == Producer::Outcome::timed_out);
  CHECK_SAYS(warning, "this process's GPU work");
  const Time start = Clock::now();
  producer.reset();
  CHECK(Clock::now() - start < 600ms);
  // The frame still goes out if the process lives.
  device->finish_work();
  CHECK_EQ(mock.expect<wire::Frame>().sequence, 1);
  mock.expect<wire::End>();
}

}  // namespace cudaipc::test::producer_parts_suite
