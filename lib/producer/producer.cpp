// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/producer.h"

#include "os/thread.h"
#include "producer/publication.h"
#include "producer/service.h"

namespace cudaipc {
namespace {

using Lock = ProducerCore::Lock;

// Packets take little window, so their releases would pile up unread in the consumers.
constexpr Sequence packets_between_reads = 32;

}  // namespace

// Holds the core's mutex for a call that may have to wait.
class Producer::Waiter {
 public:
  explicit Waiter(Producer& producer) : producer_(producer), core_(*producer.core_), lock_(core_) {}

  // Sleeps until something changes, the blocker speaks, or its time has come. Returns an outcome
  // instead if the call must give up.
  std::optional<Outcome> sleep(Time deadline, const Output::Blocker& blocker = {}) {
    if (producer_.is_interrupted_)
      return Outcome::interrupted;
    if (Clock::now() >= deadline)
      return Outcome::timed_out;
    ClientSession* session = blocker.session.get();
    std::array<pollfd, 2> fds{{{core_.notifier.publisher_will_sleep(), POLLIN, 0},
                               {session ? session->transport().fd() : -1, POLLIN, 0}}};
    // Even with input waiting, since a consumer that sends without end must not keep the mutex.
    const bool may_sleep = !session || session->publisher_will_sleep();
    lock_.unlocked([&] {
      const Time next_word = blocker.is_a_consumers_doing ? core_.upstreams.say_waiting() : never;
      wait_for(fds, may_sleep ? std::min({blocker.until, next_word, deadline}) : Time());
    });
    core_.notifier.publisher_has_woken();
    if (session)
      session->publisher_has_woken();
    return std::nullopt;
  }

  Outcome wait_for_room(const wire::Event& event, Time deadline) {
    for (;;) {
      core_.throw_if_failed();
      const Output::Blocker blocker = core_.output.find_blocker(event);
      if (!blocker.session)
        return Outcome::done;
      if (const auto outcome = sleep(deadline, blocker))
        return *outcome;
    }
  }

  // When it is done, the output has its plans for the frame.
  [[gnu::hot]] Outcome wait_for_room(const Outgoing& frame, Time deadline) {
    for (;;) {
      if (frame.gpu && !await_answers(*frame.gpu, deadline))
        return Outcome::interrupted;
      core_.throw_if_failed();
      const Output::Blocker blocker = core_.output.plan(frame);
      if (!blocker.session && core_.output.gates().has_room())
        return Outcome::done;
      if (!blocker.session)
        CUDAIPC_LOG(core_.notifier.log(), debug, "waiting for the GPU work on earlier frames");
      if (const auto outcome = sleep(deadline, blocker))
        return *outcome;
    }
  }

 private:
  // A lossless consumer that cannot use the GPU would lose the frames that come before its answer.
  // False if it is interrupted. After the deadline the frame goes out all the same.
  bool await_answers(const Location& gpu, Time deadline) {
    for (;;) {
      const Output::Blocker blocker = core_.output.ask_about(gpu);
      if (!blocker.session)
        return true;
      if (const auto outcome = sleep(deadline, blocker))
        return outcome != Outcome::interrupted;
    }
  }

  Producer& producer_;
  ProducerCore& core_;
  Lock lock_;
};

Producer::Producer(Options options)
    : core_(std::make_shared<ProducerCore>(std::move(options))),
      downloader_(std::make_shared<Downloader>(core_)) {
  for (std::string& doubt : core_->admission.doubts())
    core_->notifier.warn(std::move(doubt));
  service_ = spawn("cudaipc-serve", [core = core_, downloader = downloader_] {
    ProducerService(core, downloader).run();
  });
}

Producer::~Producer() {
  // Fences that take longer still open their gates when they complete.
  const bool has_waited = abandoned_gate_ == core_->output.gates().newest();
  const Time deadline = has_waited ? Time() : deadline_after(core_->sessions.stall_timeout);
  core_->fences.finish(deadline);
  core_->download_fences.finish(deadline);

  bool is_last = false;
  {
    const Lock lock(*core_);
    core_->listener.reset();
    core_->slots.close_all();
    for (const SharedSession& session : core_->clients)
      session->say_goodbye(core_->output.frames().last());
    core_->output.forget_kept_frames();
    core_->notifier.drop_observer();
    core_->notifier.service().set();
    core_->sessions.leases.check();
    is_last = !core_->has_holders();
  }
  side_arenas_ = {};
  if (is_last)
    service_.join();
  else
    service_.detach();
  // A poll keeps a closed socket alive, and with it an abstract address.
  core_->listener_is_polled.wait(true);
}

void Producer::set_stream(const wire::Stream& stream) {
  wire::check(stream);
  const Lock lock(*core_);
  core_->output.set_stream(stream);
}

Arena& Producer::side_arena(Device& device) {
  std::shared_ptr<Arena>& arena = side_arenas_.at(static_cast<size_t>(device.location().backend));
  if (!arena || arena->device().location() != device.location())
    arena = std::make_shared<Arena>(core_, device.shared_from_this(), Arena::Use::side);
  return *arena;
}

Loan Producer::lend_for_copy(Device& device, uint64_t size, bool is_picture,
                             const Arena::GiveUp& give_up) {
  return is_picture ? side_arena(device).acquire(slot_size_for(size), Arena::Spare::none, give_up)
                    : side_arena(device).acquire_bytes(size, Arena::Spare::none, give_up);
}

[[gnu::hot]] void Producer::expect_frame() {
  const Lock lock(*core_);
  core_->output.expect_frame();
}

[[gnu::hot]] Producer::Outcome Producer::publish(wire::Frame& frame, const Parts& parts,
                                                 const Work& work, Time deadline) {
  Publication publication(frame, parts);
  // A hold on a forwarded tensor is one on its whole frame, which a reader of results must not
  // have.
  const bool copies_tensors =
      publication.outgoing().tensors.any_foreign && core_->sessions.readers_of_results > 0;
  if (const auto outcome =
          copies_tensors ? copy_foreign_parts(publication, 1, deadline) : std::nullopt)
    return *outcome;
  const bool is_copied = publication.has_foreign_parts() && !adopt(publication);
  if (const auto outcome = is_copied ? copy_foreign_parts(publication, 0, deadline) : std::nullopt)
    return *outcome;
  Device* device = publication.own_device();
  std::unique_ptr<Fence> fence = device ? device->fence(work) : nullptr;

  Output& output = core_->output;
  std::shared_ptr<KeptFrame> kept;        // It must outlast the lock.
  std::optional<Time> download_deadline;  // For a wait for memory.
  {
    Waiter waiter(*this);
    if (!output.state().stream())
      throw Error(Errc::invalid, "a frame before its stream is described");
    if (!core_->sessions.terms.is_live && output.state().stream()->is_raw())
      publication.judge_by_pts();
    if (frame.is_packet && output.frames().last() % packets_between_reads == 0)
      core_->clients.read_all();
    if (const Outcome outcome = waiter.wait_for_room(publication.outgoing(), deadline);
        outcome != Outcome::done)
      return outcome;
    if (fence || output.needs_kept_frame())
      publication.keep_in(*(kept = std::make_shared<KeptFrame>()));
    if (fence)
      add_gate(std::move(fence), kept);
    publication.mark_published();
    output.publish(publication.outgoing(), kept);
    if (kept && output.has_plan(Action::download))
      download_deadline = output.has_plan(Action::download, true) ? deadline : Time();
  }
  if (is_copied)
    count_copy(
        "this stage admits more users than its producer, or it is beyond a limit of forwarding");
  if (download_deadline)
    downloader_->serve(kept, [&] { return must_give_up(*download_deadline); });
  return Outcome::done;
}

// The releases come first, so that the producers before us get their slots back as we go.
[[gnu::hot]] bool Producer::adopt(Publication& publication) {
  const Lock lock(*core_);
  core_->clients.read_all();
  return publication.adopt(core_->slots, core_);
}

// Returns an outcome if that is the end of the frame.
std::optional<Producer::Outcome> Producer::copy_foreign_parts(Publication& publication,
                                                              size_t first, Time deadline) {
  if (!has_takers()) {
    pass_over();
    return Outcome::done;
  }
  bool has_given_up = false;
  const auto give_up = [&] { return has_given_up = must_give_up(deadline); };
  const bool has_copied = publication.copy(
      [&](Device& device, uint64_t size, bool is_picture) {
        return lend_for_copy(device, size, is_picture, give_up);
      },
      first);
  if (has_copied)
    return std::nullopt;
  if (has_given_up)
    return Clock::now() >= deadline ? Outcome::timed_out : Outcome::interrupted;
  drop("there is no memory for a copy of the forwarded frame");
  return Outcome::done;
}

// With the mutex. The gate keeps the slots from being reused or freed under the work.
void Producer::add_gate(std::unique_ptr<Fence> fence, const std::shared_ptr<KeptFrame>& kept) {
  const auto promise = std::make_shared<std::promise<void>>();
  kept->written = promise->get_future();
  core_->output.gates().add(
      std::move(fence), [core = core_, kept, promise](Gate gate, const Error* failure) {
        const Lock lock(*core);
        if (failure)
          core->fail_on_fence(*failure);
        core->output.open_gate(gate);
        failure ? promise->set_exception(std::make_exception_ptr(*failure)) : promise->set_value();
      });
}

bool Producer::must_give_up(Time deadline) {
  const Lock lock(*core_);
  return is_interrupted_ || Clock::now() >= deadline;
}

void Producer::drop(const char* why) {
  const Lock lock(*core_);
  core_->output.skip(why, true);
}

void Producer::pass_over() {
  const Lock lock(*core_);
  core_->output.skip("no consumer is taking frames", false);
}

void Producer::count_copy(const char* why) {
  core_->count_copy(why);
}

void Producer::note_upstream(const std::weak_ptr<const Upstream>& upstream) {
  core_->upstreams.note(upstream);
}

[[gnu::hot]] bool Producer::wants_read_only() const {
  return core_->sessions.wants_read_only;
}

[[gnu::hot]] bool Producer::has_takers() const {
  return core_->sessions.takers > 0 || core_->keeps_frames;
}

void Producer::set_awaited() {
  const Lock lock(*core_);
  core_->sessions.set_awaited();
}

[[gnu::hot]] bool Producer::is_awaited() const {
  return core_->sessions.is_awaited;
}

void Producer::pass(wire::FrameOrigin origin) {
  const Lock lock(*core_);
  core_->sessions.set_awaited();
  core_->output.pass(origin);
}

void Producer::warn(std::string text) {
  const Lock lock(*core_);
  core_->notifier.warn(std::move(text));
}

Producer::Outcome Producer::send_event(const wire::Event& event, Time deadline) {
  wire::check(event);
  Waiter waiter(*this);
  const Outcome outcome = waiter.wait_for_room(event, deadline);
  if (outcome == Outcome::done)
    core_->output.send_event(event);
  return outcome;
}

void Producer::send_event_now(const wire::Event& event) {
  wire::check(event);
  const Lock lock(*core_);
  core_->output.send_event(event);
}

void Producer::forget_events(std::string_view key_prefix) {
  const Lock lock(*core_);
  core_->output.forget_events(key_prefix);
}

Producer::Outcome Producer::end_stream(std::string* warning) {
  {
    const Lock lock(*core_);
    core_->output.end();
  }
  downloader_->serve_kept();
  return wait_for_backlogs(false, warning);
}

void Producer::suspend_stream(const std::string& reason) {
  const Lock lock(*core_);
  core_->is_suspended = true;
  for (const SharedSession& session : core_->clients)
    session->dismiss(reason);
}

Producer::Outcome Producer::flush() {
  return wait_for_backlogs(true, nullptr);
}

Producer::Outcome Producer::wait_for_backlogs(bool includes_dismissed, std::string* warning) {
  Waiter waiter(*this);
  const Time start = Clock::now();
  for (;;) {
    core_->throw_if_failed();
    ClientSession* slowest = nullptr;
    for (const SharedSession& session : core_->clients) {
      const bool counts = includes_dismissed ? session->may_hold_frames() : session->is_joined();
      if (counts && session->has_output_left() &&
          (!slowest ||
           session->stall_clock().drains_until(start) > slowest->stall_clock().drains_until(start)))
        slowest = session.get();
    }
    if (!slowest)
      return Outcome::done;

    const std::optional<Outcome> outcome = waiter.sleep(
        slowest->stall_clock().drains_until(start),
        {.is_a_consumers_doing = slowest->is_waited_for() && !slowest->transport().is_gated()});
    if (outcome == Outcome::timed_out) {
      const bool is_ours = slowest->transport().is_gated();
      abandoned_gate_ = is_ours ? std::optional(core_->output.gates().newest()) : std::nullopt;
      const std::string text =
          is_ours ? "this process's GPU work on the last frames is not complete within "
                    "stall-timeout, and the consumers lose them if it exits"
                  : cat("consumer ", quote(slowest->name()), " has not read the end of the stream",
                        " within stall-timeout, and loses it if this process exits");
      core_->notifier.warn(text);
      if (warning)
        *warning = text;
    }
    if (outcome)
      return *outcome;
  }
}

void Producer::resume_stream() {
  const Lock lock(*core_);
  core_->output.resume();
  core_->is_suspended = false;
}

void Producer::fail(const Error& error) {
  const Lock lock(*core_);
  core_->fail(error);
}

Producer::Outcome Producer::wait_for_consumers(size_t count, Time deadline) {
  Waiter waiter(*this);
  while (core_->clients.count(&ClientSession::is_ready_with_route) < count) {
    if (const auto outcome = waiter.sleep(deadline))
      return *outcome;
  }
  return Outcome::done;
}

void Producer::set_interrupted(bool interrupted) {
  const Lock lock(*core_);
  is_interrupted_ = interrupted;
  // The time that the pipeline is paused for is no consumer's fault.
  ++core_->interruptions;
  for (const SharedSession& session : core_->clients)
    session->stall_clock().stop();
  core_->notifier.wake_publisher();
}

[[gnu::hot]] size_t Producer::awaited_consumers(bool with_routes) {
  if (has_begun_.load(std::memory_order_relaxed))
    return 0;
  const Lock lock(*core_);
  const size_t wanted = core_->min_clients.value_or(core_->sessions.terms.is_live ? 0 : 1);
  has_begun_ = core_->clients.count(with_routes ? &ClientSession::is_ready_with_route
                                                : &ClientSession::is_ready) >= wanted;
  return has_begun_ ? 0 : wanted;
}

std::string Producer::describe_wait(size_t count) {
  return cat("this stream is not live, so it waits for ",
             count == 1 ? "its first consumer" : cat(count, " consumers"),
             "; set min-clients=0 to start without");
}

void Producer::set_address(const std::string& address) {
  const Lock lock(*core_);
  const Address wanted(address);
  if (core_->listener && core_->listener->address().text() != wanted.text())
    core_->listen_at(wanted);
}

void Producer::set_live(bool is_live) {
  const Lock lock(*core_);
  if (std::exchange(core_->sessions.terms.is_live, is_live) == is_live)
    return;
  // A stream that turns out to be a file still needs its consumer.
  has_begun_ = has_begun_ && core_->min_clients.has_value();
  core_->update_terms();
}

bool Producer::is_live() {
  const Lock lock(*core_);
  return core_->sessions.terms.is_live;
}

bool Producer::follow_readers(const wire::Readers& readers) {
  const Lock lock(*core_);
  const wire::Readers before = core_->admission.readers();
  const bool is_covered = core_->admission.follow(readers);
  if (core_->admission.readers() != before)
    core_->update_terms();
  return is_covered;
}

wire::Status Producer::status() {
  const Lock lock(*core_);
  core_->clients.check_all();
  return core_->status();
}

}  // namespace cudaipc
