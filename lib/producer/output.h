// SPDX-License-Identifier: LGPL-2.1-or-later
// The stream as it goes out, with its state, sequence, history and gates.
#pragma once

#include <map>

#include "producer/client_list.h"
#include "producer/frame_counter.h"
#include "producer/gate_queue.h"
#include "producer/head_start.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Output {
 public:
  // A lossless subscriber that the publisher must wait for, and when to look again.
  struct Blocker {
    SharedSession session;
    Time until = never;
    bool is_a_consumers_doing = false;  // And not that of our own GPU work.
  };

  Output(SessionContext& context, FenceQueue& fences, FenceQueue& download_fences,
         const Location& expected, bool keeps_last = false, Duration history = {});

  const StreamState& state() const { return state_; }
  const FrameCounter& frames() const { return frames_; }
  GateQueue& gates() { return gates_; }
  GateQueue& download_gates() { return download_gates_; }
  void describe(wire::Status& status) const;

  void subscribe(SharedSession session, const wire::Hello& hello);
  // Forgets the subscribers that have closed.
  void prune();
  template <class Test>
  bool has_sender(const Test& test) const {
    return std::ranges::any_of(subscribers_, [&](const Subscriber& subscriber) {
      return subscriber.session->is_joined() && test(subscriber.session->sender());
    });
  }

  // See HeadStart.
  void expect_frame();
  // Asks the subscribers that need it how they are to get frames on this GPU. The blocker is a
  // lossless one that has not answered yet.
  Blocker ask_about(const Location& gpu);
  Blocker find_blocker(const wire::Event& event);
  // Makes each subscriber's plan for the frame. Unless there is a blocker, publish() may follow.
  Blocker plan(const Outgoing& frame);
  // Whether those plans need a KeptFrame.
  [[gnu::hot]] bool needs_kept_frame() const {
    return keeps_for_joiners_ || keeps_in_history_ || has_plan(Action::defer) ||
           has_plan(Action::download);
  }
  bool has_plan(Action action, bool for_lossless = false) const;
  // Numbers the frame and carries the plans out, behind the newest gate. Those that get downloads
  // are left waiting for send_download().
  void publish(const Outgoing& frame, const std::shared_ptr<KeptFrame>& kept);
  // Numbers a frame that nobody gets. If it is a drop, that is counted even with nobody there.
  void skip(const char* why, bool is_a_drop);
  // See wire::Passed.
  void pass(wire::FrameOrigin origin);

  // To those that await this frame's download, behind the newest gate for downloads.
  void send_download(wire::Frame& frame, const KeptFrame& original);
  void drop_download(Sequence sequence);
  // The frames behind the gates for downloads are lost, and so are the consumers that wait there.
  void fail_downloads(const Error& error);
  void open_gate(Gate gate);
  void open_download_gate(Gate gate);

  // For a publisher that has no memory. False if none of it can go.
  bool shorten_history();
  void forget_kept_frames();
  void forget_newest();
  // Whether it is of no use to anyone any more.
  bool has_spent_newest() const;

  void set_stream(const wire::Stream& stream);
  void send_event(const wire::Event& event);
  void forget_events(std::string_view key_prefix) { state_.forget(key_prefix); }

  // Until the next frame or resume(), late joiners are told of the end too.
  void end();
  void resume() { has_ended_ = false; }

 private:
  struct Subscriber {
    SharedSession session;
    Plan plan;
  };

  template <class Call>
  void for_each_sender(const Call& call) const {
    for (const Subscriber& subscriber : subscribers_) {
      if (subscriber.session->is_joined())
        call(subscriber.session->sender());
    }
  }

  std::shared_ptr<const RateGrid> grid_for(uint64_t interval);
  void trim_history();
  // Consumers that are before `first` lose their place.
  void cut_history(History::Index first);
  void warn_of_short_history(const char* why);

  SessionContext& context_;
  const bool keeps_last_;
  const uint64_t stream_id_;
  std::vector<Subscriber> subscribers_;
  StreamState state_;
  History history_;
  FrameCounter frames_;
  HeadStart head_start_;
  GateQueue gates_;
  GateQueue download_gates_;
  // By interval. Consumers at one rate share one, and so get the same frames.
  std::map<uint64_t, std::weak_ptr<RateGrid>> grids_;
  Location newest_location_;        // That joiners are asked about, if it is a GPU.
  bool keeps_for_joiners_ = false;  // The frame that is planned.
  bool keeps_in_history_ = false;   // The same.
  bool has_warned_of_history_ = false;
  bool has_ended_ = false;
  EncodedFrame encoded_;
};

}  // namespace cudaipc
