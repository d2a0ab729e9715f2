// SPDX-License-Identifier: LGPL-2.1-or-later
// The producing end of a link: lends slots, and publishes them to every consumer.
//
// The publishing thread writes to the rings itself, and reads them when it needs room, because a
// hand-over between threads costs as much as the hop.
#pragma once

#include <atomic>
#include <thread>

#include "producer/arena.h"
#include "producer/options.h"
#include "slots/upstream.h"

namespace cudaipc {

class Downloader;
class Publication;
struct KeptFrame;

// One thread at a time may publish, send and wait. The rest is thread-safe.
class Producer {
 public:
  using Notice = ProducerNotice;
  using Options = ProducerOptions;

  // What became of a call that may wait. Unless it is `done`, it had no effect and may be repeated.
  enum class Outcome { done, interrupted, timed_out };

  explicit Producer(Options options);
  Producer(const Producer&) = delete;
  // Frees the address and says goodbye. It waits for no consumer, and at most the stall timeout for
  // the GPU work on the last frames. The pools live on until their consumers let go.
  ~Producer();

  std::shared_ptr<Arena> make_arena(std::shared_ptr<Device> device) {
    return std::make_shared<Arena>(core_, std::move(device));
  }
  bool has_lent(const Loan& loan) const { return loan.is_from(*core_); }

  // Describes the frames that follow.
  void set_stream(const wire::Stream& stream);

  // Call it as the work on a frame begins; see HeadStart. Any thread may.
  void expect_frame();
  // Announces the frame once `work` is complete, without waiting for that. Waits for lossless
  // consumers to have room. Sets the frame's sequence and slots, and its origin if it has none.
  // Foreign parts that cannot be passed on are copied, which is counted. `work` is that on our own
  // parts.
  Outcome publish(wire::Frame& frame, const Parts& parts, const Work& work, Time deadline = never);
  // For the tensors of frames, whose sizes vary. It is also where copies of forwarded frames go.
  Arena& side_arena(Device& device);
  Loan lend_for_copy(Device& device, uint64_t size, bool is_picture, const Arena::GiveUp& give_up);
  // These count a frame that is not published. `why` is for the log.
  void drop(const char* why);
  void pass_over();  // Nobody is there to take it.
  void count_copy(const char* why);
  void warn(std::string text);
  // While this process is connected there, the status names it, and it hears when we wait.
  void note_upstream(const std::weak_ptr<const Upstream>& upstream);

  // Waits for lossless consumers to have room.
  Outcome send_event(const wire::Event& event, Time deadline = never);
  // Goes ahead without the consumers that have no room. Any thread may call it.
  void send_event_now(const wire::Event& event);
  // Late joiners no longer get the sticky events whose key starts like this.
  void forget_events(std::string_view key_prefix);

  // Ends the stream until the next frame. Waits for every backlog to reach its socket, so that the
  // process may exit: at most the stall timeout, which starts again when a lossless consumer
  // releases a frame. A warning says what it times out on, and is also put in `warning`.
  Outcome end_stream(std::string* warning = nullptr);
  // Tells the consumers why the stream has broken off, and welcomes none until it is resumed.
  void suspend_stream(const std::string& reason);
  // Waits as end_stream() does, for what went before suspend_stream().
  Outcome flush();
  // Late joiners no longer find the stream ended or suspended.
  void resume_stream();

  // Tells the consumers why the stream breaks off, so that they do not take it for its end, and
  // frees the address for another producer.
  void fail(const Error& error);

  // Listens there instead, or throws. Its consumers stay.
  void set_address(const std::string& address);
  void set_live(bool is_live);
  bool is_live();
  // For a stage that has frames from a producer with these readers. See AdmissionPolicy::follow().
  bool follow_readers(const wire::Readers& readers);
  bool wants_read_only() const;
  // See wire::Terms::is_awaited. It stays set.
  void set_awaited();
  bool is_awaited() const;
  // See wire::Passed. Any thread may call it.
  void pass(wire::FrameOrigin origin);

  Outcome wait_for_consumers(size_t count, Time deadline);

  // While set, the calls that wait return `interrupted` instead.
  void set_interrupted(bool interrupted);

  // A consumer that joins paused counts as ready once it takes frames, or after a second, so that
  // one which is on its way to PLAYING misses nothing. `with_routes` also asks that it has said how
  // it is to get frames on a GPU.
  // Returns how many min-clients asks for, and 0 from when so many have been ready.
  size_t awaited_consumers(bool with_routes = true);
  // What to tell the user before a wait for those.
  static std::string describe_wait(size_t count);
  // With keep-last or a history, there is always a taker.
  bool has_takers() const;
  wire::Status status();

 private:
  class Waiter;

  bool adopt(Publication& publication);
  std::optional<Outcome> copy_foreign_parts(Publication& publication, size_t first, Time deadline);
  void add_gate(std::unique_ptr<Fence> fence, const std::shared_ptr<KeptFrame>& kept);
  bool must_give_up(Time deadline);
  Outcome wait_for_backlogs(bool includes_dismissed, std::string* warning);

  const std::shared_ptr<ProducerCore> core_;
  const std::shared_ptr<Downloader> downloader_;
  std::thread service_;
  std::array<std::shared_ptr<Arena>, 2> side_arenas_;  // By backend. The publisher's own.
  // Guarded by the core's mutex.
  bool is_interrupted_ = false;
  std::atomic<bool> has_begun_{false};
  std::optional<uint64_t> abandoned_gate_;  // The end of the stream has timed out on it already.
};

}  // namespace cudaipc
