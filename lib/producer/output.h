// SPDX-License-Identifier: LGPL-2.1-or-later
// The stream as it goes out, with its state, sequence and gates. A session subscribes to it, and
// decides which of its frames it takes, and in which form.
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

  Output(SessionContext& context, FenceQueue& fences, FenceQueue& download_fences,
         const Location& expected)
      : context_(context),
        gates_(fences),
        download_gates_(download_fences),
        newest_location_(expected) {}

  const StreamState& state() const { return state_; }
  const FrameCounter& frames() const { return frames_; }
  GateQueue& gates() { return gates_; }
  GateQueue& download_gates() { return download_gates_; }
  void describe(wire::Status& status) const;

  void subscribe(SharedSession session, const wire::Hello& hello);
  // Forgets the subscribers that have closed.
  void prune();

  // For a Need or an Outgoing.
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
  // Asks the subscribers that need it how they are to get frames on this GPU. The blocker is a
  // lossless one that has not answered yet.
  Blocker ask_about(const Location& gpu);

  void set_stream(const wire::Stream& stream);
  // Numbers the frame and sends it, behind the newest gate. Given its `memory`, it
  // is also kept for joiners. Those that get downloads are left waiting for send_download().
  struct Memory {
    Garbage loans;
    Sources sources;
    Completion written;
  };
  void publish(const Outgoing& frame, std::optional<Memory> memory = std::nullopt);
  // To those that await this frame's download, behind the newest gate for downloads.
  void send_download(const wire::Frame& frame, bool is_last_slot);
  void drop_download(Sequence sequence);
  void forget_last_frame();
  // Numbers a frame that nobody gets. If it is a drop, that is counted even with nobody there.
  void skip(const char* why, bool is_a_drop);
  void open_gate(Gate gate);
  void open_download_gate(Gate gate);

  void send_event(const wire::Event& event);
  void forget_events(std::string_view key_prefix) { state_.forget(key_prefix); }

  // Until the next frame or resume(), late joiners are told of the end too.
  void end();
  void resume() { has_ended_ = false; }

 private:
  void keep(const Outgoing& frame, Memory memory);

  SessionContext& context_;
  std::vector<SharedSession> subscribers_;
  StreamState state_;
  FrameCounter frames_;
  GateQueue gates_;
  GateQueue download_gates_;
  Location newest_location_;  // That joiners are asked about, if it is a GPU.
  bool has_ended_ = false;
  std::array<EncodedFrame, 2> encodings_;  // Of its own form, and of the forwarded one.
};

}  // namespace cudaipc
