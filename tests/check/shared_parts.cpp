// SPDX-License-Identifier: LGPL-2.1-or-later
// The parts that both ends are built on, each alone: transport, slots, fences and the log.

#include <fcntl.h>

#include "check/fakes.h"
#include "memory/fence_queue.h"
#include "slots/allocator.h"
#include "stream/results.h"
#include "wire/formats.h"

namespace cudaipc::test::shared_parts_suite {

namespace {

ExportedSlot& grow_and_lend(Allocator& slots, SupplyId supply, uint64_t size) {
  Growth growth = slots.plan_growth(supply, size);
  growth.allocate();
  slots.commit(growth);
  return *slots.lend(supply, size);
}

}  // namespace

TEST(a_transport_splits_a_message_and_keeps_its_order_while_the_carrier_is_full) {
  Line line{.room = 1};
  Transport sender = transport_on(line);
  const wire::Event large{.key = "large", .payload = wire::Bytes(3 * max_packet_size, 7)};
  sender.send(large);
  sender.send(wire::Retire{5});
  CHECK(sender.needs_room() && line.output.size() == 1);
  line.room = SIZE_MAX;
  sender.flush();
  CHECK(sender.is_flushed());

  Line other{.input = {line.output.begin(), line.output.end()}};
  wire::Decoder<wire::ToConsumer> decoder;
  std::vector<wire::ToConsumer> got;
  transport_on(other).receive(decoder, [&](auto& message, Fd&) { got.push_back(message); });
  CHECK_EQ(got.size(), 2);
  CHECK(std::get<wire::Event>(got[0]).payload == large.payload);
  CHECK_EQ(std::get<wire::Retire>(got[1]).pool, 5);
}

TEST(a_closed_gate_holds_up_its_frame_and_all_behind_it) {
  Line line;
  Transport transport = transport_on(line);
  transport.send({wire::Frame::type}, {}, nullptr, 1);
  transport.send(wire::End{});
  CHECK(transport.is_gated() && !transport.needs_room() && line.output.empty());
  transport.open(1);
  CHECK(line.take_types() == (types_of<wire::Frame, wire::End>()));
}

TEST(a_backlog_keeps_a_descriptor_open_until_it_is_sent) {
  Line line{.room = 0};
  Transport transport = transport_on(line);
  auto pool = host_device()->create_pool({.slot_size = 1});
  const int number = pool->fd()->get();
  transport.send(wire::Pool{1}, pool->fd());
  pool.reset();
  CHECK(fcntl(number, F_GET_SEALS) > 0);
  line.room = 1;
  transport.flush();
  CHECK(line.attached == std::vector{number});
  CHECK_EQ(fcntl(number, F_GETFD), -1);
}

TEST(a_backlog_takes_no_message_that_would_pass_its_bounds) {
  Backlog backlog;
  CHECK(backlog.fits(wire::max_message_size));
  backlog.push({{wire::Event::type}, wire::Bytes(20 * wire::mebibyte)});
  CHECK(backlog.fits(11 * wire::mebibyte) && !backlog.fits(12 * wire::mebibyte));
  for (size_t i = 0; i < Backlog::max_messages; ++i)
    backlog.push({{wire::Frame::type}});
  for (size_t i = 1; i < Backlog::max_messages; ++i) {
    CHECK(!backlog.is_crowded());
    backlog.push({{wire::Event::type}});
  }
  CHECK(backlog.is_crowded());
}

TEST(host_pools_are_at_most_half_as_large_again_as_their_slots) {
  Allocator slots;
  const SupplyId supply = slots.add_supply(host_device());
  std::map<PoolId, off_t> sizes;
  for (uint64_t count = 1; count <= 60; ++count) {
    const StoredPool& pool = *grow_and_lend(slots, supply, wire::mebibyte).pool;
    sizes[pool.description.id] = lseek(pool.memory->fd()->get(), 0, SEEK_END);
    uint64_t total = 0;
    for (const auto& [id, size] : sizes)
      total += size;
    CHECK(total <= std::max(count + 3, count * 3 / 2) * wire::mebibyte);
  }
  CHECK(sizes.size() < 10);
}

TEST(a_growth_is_void_if_its_pool_has_closed_meanwhile) {
  Allocator slots;
  const SupplyId supply = slots.add_supply(host_device());
  slots.give_back(grow_and_lend(slots, supply, 4096));
  Growth growth = slots.plan_growth(supply, 4096);
  slots.close_all();
  CHECK_EQ(slots.settle().dead.size(), 1);
  growth.allocate();
  slots.commit(growth);
  CHECK(!slots.lend(supply, 4096) && slots.store().slot_count() == 0);
}

TEST(an_allocator_replaces_its_pools_when_much_of_them_is_idle) {
  Allocator slots;
  const SupplyId supply = slots.add_supply(host_device());
  std::vector<const ExportedSlot*> lent(12);
  for (const ExportedSlot*& slot : lent)
    slot = &grow_and_lend(slots, supply, 4 * wire::mebibyte);
  for (const ExportedSlot* slot : lent) {
    const bool is_idle = slots.stock(supply, 4 * wire::mebibyte).free >= 10;
    slots.trim();
    CHECK_EQ(slots.is_unsettled(), is_idle || slot == lent.back());
    slots.give_back(*slot);
  }
  CHECK_EQ(slots.settle().dead.size(), 3);
  CHECK_EQ(slots.store().bytes(), 0);
}

TEST(packets_follow_each_other_in_a_slot_until_it_is_full_or_free) {
  Allocator slots;
  const SupplyId supply = slots.add_supply(host_device());
  const ExportedSlot& slot = grow_and_lend(slots, supply, wire::packet_slot_size);
  slots.start_packets(supply, slot, 256);
  CHECK_EQ(slots.lend_packet(supply, 512).value().start, 256);
  CHECK(!slots.lend_packet(supply, wire::packet_slot_size - 512));
  slots.give_back(slot);
  slots.give_back(slot);
  CHECK(!slots.lend_packet(supply, 256));
}

TEST(a_fence_queue_gives_up_waiting_at_its_deadline_and_may_be_owned_by_a_callback) {
  SlowDevice device;
  auto queue = std::make_shared<FenceQueue>();
  const std::weak_ptr<FenceQueue> watched = queue;
  queue->push(device.fence(Work::in_context()), [queue](const Error* error) { CHECK(!error); });
  CHECK(!queue->finish(Clock::now() + 20ms));
  queue.reset();
  device.finish_work();
  EVENTUALLY(watched.expired());
}

TEST(a_fence_queue_polls_only_while_fences_are_short) {
  struct Timed final : Fence {
    Timed(Duration takes, std::string& log) : length(takes), story(log) {}
    void poll(Time /*until*/) override { story += "poll "; }
    void wait() override {
      std::this_thread::sleep_for(length);
      story += length > 0s ? "long " : "short ";
    }
    Duration length;
    std::string& story;
  };
  const auto story_with = [](Duration longest_poll) {
    std::string story;
    FenceQueue queue(longest_poll);
    for (const Duration length : {0ms, 0ms, 501ms, 0ms, 0ms})
      queue.push(std::make_unique<Timed>(length, story), [](const Error*) {});
    CHECK(queue.finish(never));
    return story;
  };
  CHECK_EQ(story_with(500ms), "short poll short poll long short poll short ");
  CHECK_EQ(story_with(0ms), "short short long short short ");
}

TEST(the_table_of_formats_knows_which_are_one_array_with_the_channels_first) {
  std::string stacks;
  for (const wire::Format& format : wire::formats)
    stacks += format.is_stack() ? cat(format.name, ' ') : "";
  CHECK_EQ(stacks,
           "RGBP BGRP GBR GBR_10LE GBR_12LE GBR_16LE GBRA Y444 Y444_10LE Y444_12LE Y444_16LE "
           "A444_10LE A444_16LE ");
  CHECK(!wire::format_named("v210").has_planes());
}

TEST(results_that_were_put_together_ahead_equal_those_that_were_not) {
  using Record = wire::MetaRecord;
  const auto record = [](uint8_t kind, const auto& body) {
    return wire::pack(Record{kind, "own", wire::pack(body)});
  };
  Frame found;
  found.description = {.regions = {{.width = 5, .label = "cat", .id = 1, .identity = 1}},
                       .metas = record(Record::custom_kind, wire::CustomMeta{"Shared"})};
  std::array results{Result{{"model"}, &found}, Result{{"absent"}}};
  const ReadyResults::Warn warn = [](const std::string& text) { CHECK_EQ(text, ""); };
  ReadyResults ready;
  for (uint64_t n = 1; n <= 9; ++n) {
    set_case(cat("frame ", n));
    Frame ahead;
    Frame plain;
    if (n % 4 == 0)
      plain.description.metas = found.description.metas;
    else if (n > 2)
      plain.description.metas = record(Record::reference_time_kind, wire::ReferenceTime{"ntp", n});
    ahead.description = plain.description;
    ready.prepare(results, warn);
    results[0].age = static_cast<int64_t>(n);
    ready.attach(results, ahead, warn);
    attach_results(results, plain, warn);
    CHECK(plain.description.regions.size() == 1);
    CHECK(wire::pack(ahead.description) == wire::pack(plain.description));
  }
}

TEST(a_log_that_is_off_evaluates_nothing_and_one_that_is_on_keeps_a_peers_text_on_one_line) {
  const int level = static_cast<int>(LogLevel::info);
  std::string written;
  const Log log(&level, [&](LogLevel, const Origin& origin, const std::string& text) {
    written += cat(origin.line, ' ', text);
  });
  int evaluated = 0;
  CUDAIPC_LOG(log, trace, ++evaluated);
  CHECK_EQ(evaluated, 0);
  CUDAIPC_LOG(log, info, "a\nb");
  CHECK_EQ(written, cat(__LINE__ - 1, " a\\x0ab"));
}

}  // namespace cudaipc::test::shared_parts_suite
