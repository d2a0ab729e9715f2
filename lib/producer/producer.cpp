// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/producer.h"

#include "os/thread.h"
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

  // Sleeps until something changes, `session` speaks, or it is time to `wake`. Returns an outcome
  // instead if the call must give up.
  std::optional<Outcome> sleep(Time deadline, Time wake = never, ClientSession* session = nullptr) {
    if (producer_.is_interrupted_)
      return Outcome::interrupted;
    if (Clock::now() >= deadline)
      return Outcome::timed_out;
    std::array<pollfd, 2> fds{{{core_.notifier.publisher_will_sleep(), POLLIN, 0},
                               {session ? session->transport().fd() : -1, POLLIN, 0}}};
    // Even with input waiting, since a consumer that sends without end must not keep the mutex.
    const bool may_sleep = !session || session->publisher_will_sleep();
    lock_.wait_for(fds, may_sleep ? std::min(wake, deadline) : Time());
    core_.notifier.publisher_has_woken();
    if (session)
      session->publisher_has_woken();
    return std::nullopt;
  }

  // For the Need of an event, or an Outgoing. `prepare` is called before each look.
  template <class Message, class Prepare = void (*)()>
  Outcome wait_for_room(
      const Message& message, Time deadline, const Prepare& prepare = [] {}) {
    for (;;) {
      prepare();
      if constexpr (std::is_same_v<Message, Outgoing>) {
        if (message.gpu && !await_answers(*message.gpu, deadline))
          return Outcome::interrupted;
      }
      if (core_.failure)
        throw Error(*core_.failure);
      const Output::Blocker blocker = core_.output.find_blocker(message);
      const bool is_frame = std::is_same_v<Message, Outgoing>;
      if (!blocker.session && (!is_frame || core_.output.gates().has_room()))
        return Outcome::done;
      if (!blocker.session)
        CUDAIPC_LOG(core_.notifier.log(), debug, "waiting for the GPU work on earlier frames");
      if (const auto outcome = sleep(deadline, blocker.until, blocker.session.get()))
        return *outcome;
    }
  }

  // A lossless consumer that cannot use the GPU would lose the frames that come before its answer.
  // False if it is interrupted. After the deadline the frame goes out all the same.
  bool await_answers(const Location& gpu, Time deadline) {
    for (;;) {
      const Output::Blocker blocker = core_.output.ask_about(gpu);
      if (!blocker.session)
        return true;
      if (const auto outcome = sleep(deadline, blocker.until, blocker.session.get()))
        return outcome != Outcome::interrupted;
    }
  }

  // Gives the frames that consumers have released back to the producer before us.
  void collect_releases(const ForeignFrame& origin) {
    core_.clients.read_all();
    if (!core_.sessions.garbage.empty())
      lock_.unlocked([] {});
    // A release that another thread has read frees its place only once that thread is done.
    while (!origin.leaves_room() && lock_.await_collectors()) {
    }
  }

 private:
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
    core_->output.forget_last_frame();
    for (const SharedSession& session : core_->clients)
      session->say_goodbye(core_->output.frames().last());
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

std::shared_ptr<Arena> Producer::make_arena(std::shared_ptr<Device> device) {
  return std::make_shared<Arena>(core_, std::move(device));
}

void Producer::set_stream(const wire::Stream& stream) {
  wire::check(stream);
  const Lock lock(*core_);
  core_->output.set_stream(stream);
}

[[gnu::hot]] Producer::Outcome Producer::publish(wire::Frame& frame, const Loan& loan,
                                                 const Work& work, Time deadline) {
  if (loan && !has_lent(loan))
    throw Error(Errc::invalid, "the slot was lent by another producer");
  return publish_parts(frame, {loan}, work, deadline);
}

Arena& Producer::side_arena(Device& device) {
  std::shared_ptr<Arena>& arena = side_arenas_.at(static_cast<size_t>(device.location().backend));
  if (!arena || arena->device().location() != device.location())
    arena = std::make_shared<Arena>(core_, device.shared_from_this(), Arena::Use::side);
  return *arena;
}

[[gnu::hot]] Producer::Outcome Producer::publish_parts(wire::Frame& frame, const Parts& parts,
                                                       const Work& work, Time deadline) {
  const SlotRef::View& pixels = parts.pixels.view();
  Publication publication(frame, parts);
  const Outgoing& outgoing = publication.outgoing();
  Device* device = publication.own_device();
  std::unique_ptr<Fence> fence = device ? device->fence(work) : nullptr;
  for (bool may_copy = parts.origin != nullptr;; may_copy = false) {
    // Keeps the slots from being reused, and their pools from being destroyed, under the work.
    const Garbage kept = fence || core_->keeps_last ? publication.keep() : Garbage();
    std::optional<Waiter> waiter(std::in_place, *this);
    Output& output = core_->output;
    if (!output.state().stream())
      throw Error(Errc::invalid, "a frame before its stream is described");
    if (pixels.is_packet && output.frames().last() % packets_between_reads == 0)
      core_->clients.read_all();
    Outcome outcome = waiter->wait_for_room(outgoing, deadline, [&] {
      if (parts.origin) {
        waiter->collect_releases(*parts.origin);
        publication.adopt(core_->slots, core_);
      }
    });
    const bool keeps_copy = core_->keeps_last && !outgoing.leaves_room;
    if (outcome == Outcome::done && may_copy && (keeps_copy || output.needs_copy(outgoing))) {
      waiter.reset();
      outcome = copy_forwarded(publication, deadline);
      if (outcome == Outcome::done)
        continue;
    }
    if (outcome != Outcome::done)
      return outcome;
    Completion written;
    if (fence) {
      const auto promise = std::make_shared<std::promise<void>>();
      written = promise->get_future();
      output.gates().add(std::move(fence), [core = core_, kept, promise](Gate gate,
                                                                         const Error* failure) {
        const Lock lock(*core);
        if (failure)
          core->fail_on_fence(*failure);
        core->output.open_gate(gate);
        failure ? promise->set_exception(std::make_exception_ptr(*failure)) : promise->set_value();
      });
    }
    if (parts.origin && outgoing.own) {
      count_copy(!outgoing.origin ? "it came with no lease, or over too many hops or pools"
                                  : "a consumer keeps too much of the window "
                                    "that this process has at the frame's producer");
    }
    publication.mark_published();
    std::optional<Output::Memory> memory;
    if (core_->keeps_last)
      memory = {kept, publication.sources(outgoing.own && !outgoing.leaves_room), written};
    output.publish(outgoing, std::move(memory));
    if (core_->clients.count(&ClientSession::awaits_download) > 0) {
      const bool is_waited_for =
          core_->clients.count(&ClientSession::awaits_download_losslessly) > 0;
      Downloader::Job job{outgoing.any(),
                          publication.sources(false),
                          {},
                          std::move(written),
                          core_->clients.count(&ClientSession::uploads) > 0};
      waiter.reset();
      job.keepers = publication.keep();
      if (parts.origin)
        job.keepers.push_back(parts.origin->keeper);
      download(std::move(job), is_waited_for ? deadline : Time());
    }
    return Outcome::done;
  }
}

// The deadline is for a wait for memory.
void Producer::download(Downloader::Job job, Time deadline) {
  downloader_->serve(std::move(job), [&] {
    const Lock lock(*core_);
    return is_interrupted_ || Clock::now() >= deadline;
  });
}

// It is `done` also if there is no memory for the copy, and then the frame is a drop for those that
// need one.
Producer::Outcome Producer::copy_forwarded(Publication& publication, Time deadline) {
  Outcome outcome = Outcome::done;
  const auto give_up = [&] {
    const Lock lock(*core_);
    if (is_interrupted_ || Clock::now() >= deadline)
      outcome = is_interrupted_ ? Outcome::interrupted : Outcome::timed_out;
    return outcome != Outcome::done;
  };
  publication.copy([&](Device& device, uint64_t size, bool is_picture) {
    Arena& arena = side_arena(device);
    return is_picture ? arena.acquire(slot_size_for(size), Arena::Spare::none, give_up)
                      : arena.acquire_bytes(size, Arena::Spare::none, give_up);
  });
  return outcome;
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

void Producer::note_upstream(const std::shared_ptr<const wire::Upstream>& upstream) {
  core_->upstreams.note(upstream);
}

Producer::Outcome Producer::send_event(const wire::Event& event, Time deadline) {
  wire::check(event);
  Waiter waiter(*this);
  const Outcome outcome = waiter.wait_for_room(Need::of(event), deadline);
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
    if (core_->failure)
      throw Error(*core_->failure);
    const ClientSession* slowest = nullptr;
    for (const SharedSession& session : core_->clients) {
      const bool counts = includes_dismissed ? session->may_hold_frames() : session->is_joined();
      if (counts && !session->transport().is_flushed() &&
          (!slowest || session->drains_until(start) > slowest->drains_until(start)))
        slowest = session.get();
    }
    if (!slowest)
      return Outcome::done;

    const std::optional<Outcome> outcome = waiter.sleep(slowest->drains_until(start));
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
    session->forget_blocking();
  core_->notifier.wake_publisher();
}

size_t Producer::ready_consumers(bool with_routes) {
  const Lock lock(*core_);
  return core_->clients.count(with_routes ? &ClientSession::is_ready_with_route
                                          : &ClientSession::is_ready);
}

[[gnu::hot]] bool Producer::has_takers() {
  return core_->sessions.takers > 0 || core_->keeps_last;
}

wire::Status Producer::status() {
  const Lock lock(*core_);
  core_->clients.check_all();
  return core_->status();
}

}  // namespace cudaipc
