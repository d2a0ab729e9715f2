// SPDX-License-Identifier: LGPL-2.1-or-later
// One rendition of the stream, with its own state, sequence and gates. A session subscribes to one,
// and decides which of its frames it takes.
#pragma once

#include <array>

#include "producer/client_list.h"
#include "producer/frame_counter.h"
#include "producer/gate_queue.h"

namespace cudaipc {

// Not thread-safe, and never blocks. Whoever must not lose a message asks for its blocker first.
class Output {
 public:
  // A lossless subscriber that has no room, and when the first such is taken for stalled.
  struct Blocker {
    SharedSession session;
    Time until = never;
  };

  Output(SessionContext& context, FenceQueue& fences) : context_(context), gates_(fences) {}

  const StreamState& state() const { return state_; }
  const FrameCounter& frames() const { return frames_; }
  GateQueue& gates() { return gates_; }

  void subscribe(SharedSession session, const wire::Hello& hello);
  // Forgets the subscribers that have closed.
  void prune();

  // For a ClientSession::Need or an Outgoing.
  template <class Message>
  Blocker find_blocker(const Message& message) {
    Blocker blocker;
    for (const SharedSession& session : subscribers_) {
      if (const std::optional<Time> limit = session->blocks_until(message))
        blocker = {session, std::min(blocker.until, *limit)};
    }
    return blocker;
  }
  bool needs_copy(const Outgoing& frame) const;

  void set_stream(const wire::Stream& stream);
  // Numbers the frame and sends it, behind the newest gate. Given the `loans` of its own slots, it
  // is also kept for joiners.
  void publish(const Outgoing& frame, std::optional<Garbage> loans = std::nullopt);
  void forget_last_frame();
  // Numbers a frame that nobody gets. If it is a drop, that is counted even with nobody there.
  void skip(const char* why, bool is_a_drop);
  void open_gate(Gate gate);

  void send_event(const wire::Event& event);
  void forget_events(std::string_view key_prefix) { state_.forget(key_prefix); }

  // Until the next frame or resume(), late joiners are told of the end too.
  void end();
  void resume() { has_ended_ = false; }

 private:
  void keep(const Outgoing& frame, Garbage loans);

  SessionContext& context_;
  std::vector<SharedSession> subscribers_;
  StreamState state_;
  FrameCounter frames_;
  GateQueue gates_;
  bool has_ended_ = false;
  std::array<FrameEncodings, 2> encodings_;  // Of its own form, and of the forwarded one.
};

}  // namespace cudaipc
