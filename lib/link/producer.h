// SPDX-License-Identifier: LGPL-2.1-or-later
// The producing end of a link: lends slots, and publishes them to every consumer.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "link/doorman.h"
#include "link/store.h"

namespace cudaipc {

class ProducerCore;

// The right to write a slot, until it is first published. It may outlive its arena and producer.
// Whoever drops an unpublished loan has finished its GPU work on it, or does so in the destructor
// of the attachment.
class Loan {
 public:
  Loan() = default;
  Loan(Loan&&) noexcept = default;
  Loan& operator=(Loan other) noexcept;
  ~Loan();

  explicit operator bool() const { return core_ != nullptr; }
  Pointer data() const { return slot_->data + start_; }
  uint64_t size() const { return size_; }
  Device& device() const { return *slot_->pool->device; }
  // For the borrower's own per-slot data. Destroyed just before the slot's memory.
  std::shared_ptr<void>& attachment() const { return slot_->attachment; }

 private:
  friend class ProducerCore;
  friend class Producer;

  std::shared_ptr<ProducerCore> core_;
  Store::Slot* slot_ = nullptr;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  bool is_packet_ = false;  // It is a part of its slot.
  bool is_last_ = false;    // Lossy consumers must not get it: there is no memory for another.
};

// Lends the slots of one stream. Its pool is retired when it is destroyed. Any thread may use it,
// also after the producer has stopped.
class Arena {
 public:
  // With a spare, the next acquire() finds a slot whatever lossy consumers do with this one.
  enum class Spare { none, keep };

  Arena(std::shared_ptr<ProducerCore> core, std::shared_ptr<Device> device);
  Arena(const Arena&) = delete;
  ~Arena();

  Device& device() const { return *supply_.device; }

  // Waits only when memory has run out and a slot is about to come back. Returns no loan if
  // give_up() says so meanwhile, or if the memory is all in the hands of consumers that we do not
  // wait for.
  Loan acquire(uint64_t size, Spare spare, const std::function<bool()>& give_up);

  // The same for a payload whose size varies. Small ones share a slot, as packets.
  Loan acquire_bytes(uint64_t size, Spare spare, const std::function<bool()>& give_up);

  // As Producer::fail(), for a writer that cannot go on.
  void fail(const Error& error);

 private:
  std::shared_ptr<ProducerCore> core_;
  Store::Supply supply_;  // Guarded by the core's mutex.
};

// One thread at a time may publish, send and wait. The rest is thread-safe.
class Producer {
 public:
  struct Notice {
    enum class Kind {
      joined,
      left,     // `text` says why.
      ready,    // ready_consumers() has grown.
      warning,  // In `text`.
      failure,  // In `text`. Nothing more will be published.
      event,    // From a consumer, in `event`.
    };
    Kind kind;
    wire::ConsumerStatus consumer;
    std::string text;
    wire::Event event;
  };

  struct Options {
    std::string address;
    Admission admission;
    Duration stall_timeout = std::chrono::seconds(5);  // Zero waits for ever.
    // Called under the producer's lock: it must neither block nor call back. Not called after the
    // producer is destroyed.
    std::function<void(Notice)> observer;
  };

  // What became of a call that may wait. Unless it is `done`, it had no effect and may be repeated.
  enum class Outcome { done, interrupted, timed_out };

  explicit Producer(Options options);
  Producer(const Producer&) = delete;
  // Frees the address and says goodbye without waiting for anyone. The pools live on until their
  // consumers let go.
  ~Producer();

  std::shared_ptr<Arena> make_arena(std::shared_ptr<Device> device);
  bool has_lent(const Loan& loan) const { return loan.core_ == core_; }

  // Describes the frames that follow.
  void set_stream(wire::Stream stream);

  // Announces the frame once `work` is complete, without waiting for that. Waits for lossless
  // consumers to have room. An empty frame needs no loan. Sets the frame's sequence and slot.
  Outcome publish(wire::Frame& frame, const Loan& loan, const Work& work, Time deadline = never);
  // For a frame that nobody is there to take. Its slot is not lent again until `work` is complete.
  Outcome pass_over(const Loan& loan, const Work& work);
  // Counts a frame that is dropped before it reaches a slot, or that nobody is there to take.
  void skip(bool is_a_drop);
  void count_copy();

  // Waits for lossless consumers to have room.
  Outcome send_event(const wire::Event& event, Time deadline = never);
  // Goes ahead without the consumers that have no room. Any thread may call it.
  void send_event_now(const wire::Event& event);
  // Late joiners no longer get the sticky events whose key starts like this.
  void forget_events(std::string_view key_prefix);

  // Ends the stream until the next frame. Waits for every backlog to reach its socket, so that the
  // process may exit: at most the stall timeout, which starts again when a lossless consumer
  // releases a frame. A warning names whoever it times out on, and is also put in `warning`.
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

  Outcome wait_for_consumers(size_t count, Time deadline);

  // While set, the calls that wait return `interrupted` instead.
  void set_interrupted(bool interrupted);

  // A consumer that joins paused counts as ready once it takes frames, or after a second, so that
  // one which is on its way to PLAYING misses nothing.
  size_t ready_consumers();
  bool has_takers();
  wire::Status status();

 private:
  std::shared_ptr<ProducerCore> core_;
  std::thread service_;
};

}  // namespace cudaipc
