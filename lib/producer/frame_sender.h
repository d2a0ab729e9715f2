// SPDX-License-Identifier: LGPL-2.1-or-later
// One consumer's place in the stream: which frame is next for it, in which form it gets frames, and
// whether it has been told of the end. It carries out plans, and counts what it does not send.
#pragma once

#include "producer/client_holds.h"
#include "producer/history.h"
#include "producer/route_choice.h"
#include "producer/state_sender.h"
#include "slots/rate_grid.h"

namespace cudaipc {

// Not thread-safe, and never blocks. It is used only while its consumer is joined.
class FrameSender {
 public:
  // All of these must outlive it.
  FrameSender(SessionContext& context, Transport& transport, wire::ConsumerStatus& consumer,
              ClientHolds& holds)
      : context_(context), transport_(transport), consumer_(consumer), holds_(holds) {}

  // The consumer starts at the frame after `last`.
  void start(const wire::Hello& hello, const StreamState& state, Sequence last,
             std::optional<Replay> replay);
  void stop();

  bool is_taking() const { return is_taking_; }
  void set_taking(bool taking);
  void set_frame_interval(uint64_t interval) { grid_ = context_.grid_for(interval); }
  const wire::Stream* stream() const { return state_.state().stream(); }
  const RateGrid* grid() const { return grid_.get(); }
  const RouteChoice& route() const { return route_; }
  bool wants_results_only() const { return wants_results_only_; }

  Obstacle lack_of_room(const Need& need) const;
  Plan plan(const Outgoing& frame, bool is_kept_for_joiners) const;
  void follow(Plan plan, const Outgoing& frame, EncodedFrame& encoded, Gate gate);
  // For a frame that goes to nobody. It `was_early` if no consumer was taking frames yet.
  void skip(Sequence sequence, const char* why, bool was_early);
  void count_drop(const char* why, bool was_early = false);

  // Null once it has reached the present.
  const Replay* replay() const { return replay_ ? &*replay_ : nullptr; }
  // Whether the publisher waits for it, so that it need never leave the past early.
  bool is_owed_the_past() const {
    return consumer_.lossless && !consumer_.stalled && !context_.terms.is_live;
  }
  // It goes on after the frame `last`, and what it has not had by then is a drop.
  void leave_the_past(Sequence last);
  // The same, but it goes on with that entry, which has a frame.
  void skip_to(History::Index entry);

  // Whether the newest frame is kept, and it is still to get that.
  bool is_behind() const;
  // Sends what it lacks of the stream's state, and then an end that has waited for that.
  void catch_up_state();
  // The same, and then the frame that it is behind with, if nothing is in the way any more.
  void catch_up();
  // Whether it joined, or was paused, after that frame was published.
  bool starts_from_the_past() const { return deferred_for_ == Obstacle::paused; }
  // That frame is a drop now.
  void give_up_newest();

  // Says how far the stream has come, if a join waits for that and no frame has said it.
  void send_passed();
  void send_stream();
  void send_event(const wire::Event& event);
  void send_end(Sequence last, bool stopping = false);

  // Downloads.
  // The frame of the past that it awaits, or null.
  std::shared_ptr<KeptFrame> awaited_download() const;
  bool awaits_download_of(Sequence sequence) const { return awaits_download_ && next_ == sequence; }
  bool awaits_download_of_newest() const {
    return awaits_download_ && is_behind() && deferred_for_ != Obstacle::none;
  }
  void ask_about(const Location& location);
  void hear(const wire::Answer& answer);
  void stop_awaiting_answer() { route_.stop_waiting(); }
  // These do nothing unless it awaits the download of that frame.
  void offer_download(wire::Frame& frame, EncodedFrame& encoded, Gate gate);
  void drop_download(Sequence sequence);
  void open_gate(Gate gate);
  void open_download_gate(Gate gate);

 private:
  Situation situation_for(const Outgoing& frame) const;
  // `gate` is that of the work on the frame, or of its download.
  void send(const Outgoing& frame, EncodedFrame& encoded, Gate gate);
  void move_past(Sequence sequence);
  void leave_out(const wire::Frame& frame);
  void send_kept(const KeptFrame& kept);
  void send_the_past();
  void count_missed(Sequence last);
  bool send_entry(Replay& replay, const History::Entry& entry);
  void send_left_out();
  void send_due_end();

  SessionContext& context_;
  Transport& transport_;
  wire::ConsumerStatus& consumer_;
  ClientHolds& holds_;
  StateSender state_{transport_};

  bool is_taking_ = false;
  bool wants_results_only_ = false;
  wire::FrameOrigin passed_;  // As it has been told.
  Sequence next_ = 0;         // The first frame that has been neither sent, left out nor dropped.
  Obstacle deferred_for_ = Obstacle::paused;  // Why it does not have that one yet.
  bool awaits_download_ = false;              // Of that one.
  std::shared_ptr<const RateGrid> grid_;
  wire::LeftOut left_out_;  // Since the last frame.
  RouteChoice route_;
  Gate download_gate_ = 0;            // The last that has opened.
  std::optional<wire::End> due_end_;  // It follows the state and the frames.
  bool was_told_end_ = false;
  std::optional<Replay> replay_;
};

}  // namespace cudaipc
