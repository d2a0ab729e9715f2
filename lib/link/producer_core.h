// SPDX-License-Identifier: LGPL-2.1-or-later
// What a Producer, its arenas, its loans and its service thread share. It lives as long as the last
// of them, which is how a pool outlives its sink.
//
// producer_publish.cpp has the publishing thread's side, producer_service.cpp the service thread's,
// and producer_lend.cpp the loans.
#pragma once

#include <atomic>
#include <mutex>

#include "link/channel.h"
#include "link/producer.h"
#include "memory/fence_queue.h"
#include "os/poller.h"

namespace cudaipc {

class ProducerCore : public std::enable_shared_from_this<ProducerCore> {
 public:
  using Outcome = Producer::Outcome;
  using Notice = Producer::Notice;

  explicit ProducerCore(Producer::Options options);

  // The service thread. Returns once the producer has stopped and its last consumer has closed.
  void serve();
  // Returns whether serve() is about to return.
  bool stop();
  // After stop(). A poll keeps a closed socket alive, and with it an abstract address.
  void wait_until_address_is_free() const { polls_door_.wait(true); }

  Loan acquire(Store::Supply& supply, uint64_t size, Arena::Spare spare,
               const std::function<bool()>& give_up);
  Loan acquire_packet(Store::Supply& supply, uint64_t size, Arena::Spare spare,
                      const std::function<bool()>& give_up);
  bool may_share_slots();
  void give_back(SlotId slot);
  void close(const Store::Supply& supply);

  void set_stream(wire::Stream stream);
  // With no frame, nobody gets the slot.
  Outcome publish(wire::Frame* frame, const Loan& loan, const Work& work, Time deadline);
  void skip(bool is_a_drop);
  void count_copy() { copied_.fetch_add(1, std::memory_order_relaxed); }
  Outcome send_event(const wire::Event& event, std::optional<Time> deadline);
  void suspend_stream(const std::string& reason);
  void fail(const Error& error);
  void forget_events(std::string_view key_prefix);
  Outcome end_stream(std::string* warning);
  Outcome flush();
  void resume_stream();
  Outcome wait_for_consumers(size_t count, Time deadline);
  void set_interrupted(bool interrupted);
  size_t ready_consumers();
  bool has_takers();
  wire::Status status();

 private:
  struct Client {
    enum class Phase {
      greeting,   // Connected; no hello yet.
      joined,     // Gets the stream.
      lingering,  // Gets nothing new, and may still hold frames.
      informed,   // Asked for the status only; closed once that is sent.
      closed,
    };

    explicit Client(Fd socket) : channel(std::move(socket)) {}
    bool is_joined() const { return phase == Phase::joined; }
    bool is_in_ledger() const { return is_joined() || phase == Phase::lingering; }
    SlotId place_of(const wire::Frame& frame) const {
      return takes_packets ? shared_place(frame, requested_window) : wire::no_slot;
    }
    bool is_waited_for() const { return is_joined() && status.lossless && !status.stalled; }

    Channel channel;
    wire::Decoder<wire::ToProducer> decoder;
    Phase phase = Phase::greeting;
    wire::ConsumerStatus status;
    uint32_t requested_window = 0;
    bool takes_packets = false;
    bool taking = true;
    bool is_ready = false;
    bool lacks_state = true;  // It has not been sent the current stream and sticky events.
    bool was_told_end = false;
    bool room_is_watched = false;        // The service thread polls it for POLLOUT.
    Time deadline = never;               // For its hello, and then for counting as ready.
    std::optional<Time> blocking_since;  // These start again with each release.
    std::optional<Time> draining_since;
  };
  using SharedClient = std::shared_ptr<Client>;

  // What a client needs room for. The last slot that memory allows goes only to a lossless consumer
  // that holds nothing else, so that one which stalls cannot leave the producer without any.
  struct Need {
    const wire::Frame* frame = nullptr;  // Null for an event.
    bool is_last_slot = false;
  };

  // Holds the mutex. On leaving it settles the ledger, and destroys dead pools after unlocking.
  class Lock {
   public:
    explicit Lock(ProducerCore& core) : core_(core) { core_.mutex_.lock(); }
    Lock(const Lock&) = delete;
    ~Lock() { unlock(); }
    // Sleeps with the mutex unlocked.
    void wait_for(std::span<pollfd> fds, Time deadline);

   private:
    void unlock();
    ProducerCore& core_;
  };

  // Everything below needs the mutex.

  // producer_publish.cpp
  Outcome wait_for_room(Lock& lock, Need need, bool needs_gate, Time deadline);
  Outcome wait_for_backlogs(Lock& lock, bool (Client::*counts)() const, std::string* warning);
  void wait_for_change(Lock& lock, const Client* client, Time deadline);
  bool has_room(Client& client, Need need);
  void stall(Client& client);
  bool catch_up(Client& client);
  void send_frame(Client& client, const wire::Frame& frame, const Store::Slot* slot);
  void open_gate(Channel::Gate gate, SlotId slot, const Error* failure);
  void break_off(const Error& error);
  void dismiss_all(const std::string& reason);
  void count_frame();
  void count_drops(Client& client, size_t count);
  wire::Status snapshot();

  // producer_service.cpp
  void serve_once(Lock& lock);
  void accept();
  void check_deadline(Client& client, Time now);
  void read(Client& client);
  void read_all();
  void handle(Client& client, const wire::Hello& hello);
  void handle(Client& client, const wire::Release& release);
  void handle(Client& client, const wire::LetGo& let_go);
  void handle(Client& client, const wire::Demand& demand);
  void handle(Client& client, wire::Event& event);
  void handle(Client& client, const wire::Goodbye& goodbye);
  void handle(Client& /*client*/, const wire::Ignored& /*message*/) {}
  void mark_ready(Client& client);
  void refuse(Client& client, const std::string& reason);
  void leave(Client& client, Client::Phase phase, const std::string& reason);
  std::vector<std::unique_ptr<Store::Pool>> settle();
  void notify(Notice::Kind kind, const Client* client, std::string text = {},
              wire::Event event = {});
  void wake_publisher();
  size_t count_clients(bool (*predicate)(const Client&)) const;

  // producer_lend.cpp
  bool slot_may_return(const Store::Supply& supply);
  bool holds_up_memory(const Client& client) const;

  const Duration stall_timeout_;
  std::atomic<uint64_t> copied_{0};
  std::atomic<bool> polls_door_{false};

  std::mutex mutex_;  // Guards all that follows, except fences_.
  std::function<void(Notice)> observer_;
  std::optional<Doorman> doorman_;  // Empty once stopped.
  Ledger ledger_;
  Store store_{ledger_};
  bool ledger_is_unsettled_ = false;
  std::vector<SharedClient> clients_;
  ConsumerId last_client_ = 0;
  Inbox inbox_;
  Time last_read_;
  std::optional<Time> short_since_;  // Of memory. A writer may give up and ask again.

  std::optional<wire::Stream> stream_;
  std::vector<wire::Event> sticky_events_;
  bool ended_ = false;
  bool is_suspended_ = false;
  std::array<wire::Bytes, wire::newest_version> encoded_frames_;  // In each version that is in use.
  Channel::Gate last_gate_ = 0;  // One for each frame that was published with GPU work pending.
  Channel::Gate open_gate_ = 0;
  std::optional<Error> failure_;

  Sequence sequence_ = 0;
  uint64_t skipped_ = 0;
  Time last_frame_;
  Time rate_since_;
  Sequence rate_base_ = 0;
  double rate_ = 0;

  bool interrupted_ = false;
  bool publisher_is_waiting_ = false;
  Wakeup publisher_wakeup_;
  Wakeup service_wakeup_;
  Sequence sequence_seen_by_service_ = 0;

  FenceQueue fences_;  // Last, because its callbacks use the rest.
};

}  // namespace cudaipc
