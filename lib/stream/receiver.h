// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer as the elements, C and Python all use it: its stream follows its max-rate, and each
// frame has a lineage and the results that were asked for.
#pragma once

#include "consumer/consumer.h"
#include "stream/feed.h"
#include "stream/options.h"

namespace cudaipc {

class Join;

// One thread at a time may receive.
class Receiver {
 public:
  // Elements pass events on through their pipeline, and need none kept.
  enum class Events { kept, not_kept };

  Receiver(const ConsumerOptions& options, const JoinOptions& join, Events events);
  Receiver(const Receiver&) = delete;
  ~Receiver();

  Consumer& link() { return link_; }
  // These are as the link's, and take the result streams along.
  Consumer::Delivery receive(Time deadline);
  int ready_fd();
  // When receive() may have a frame though there is no news, as a wait for results ends.
  Time next_look() const;
  void set_interrupted(bool interrupted);
  void leave();
  void fail(const Error& error);
  // Any thread. It throws for a bad value.
  void set_max_rate(double max_rate) {
    link_.set_max_rate(max_rate);
    wanted_rate_ = max_rate;
  }
  // Of the last frame that was received. Only the first to take it gets its ticket.
  Lineage take_lineage() {
    std::shared_ptr<void> ticket = std::move(lineage_.ticket);
    Lineage taken = lineage_;
    taken.ticket = std::move(ticket);
    return taken;
  }

 private:
  void follow_stream(std::shared_ptr<const wire::Stream>& stream);
  void note_frame(Frame& frame, const wire::Stream& stream);
  void note_event(Consumer::Delivery& delivery);

  std::atomic<double> wanted_rate_;
  double max_rate_ = 0;  // That our stream follows.
  uint64_t frame_interval_ = 0;
  const Events keeps_;
  Consumer link_;
  const std::unique_ptr<Join> join_;  // Null without result streams.
  uint64_t connection_ = 0;
  uint64_t events_ = 0;
  std::shared_ptr<const wire::Stream> their_stream_;
  std::shared_ptr<const wire::Stream> our_stream_;
  std::shared_ptr<const StreamContext> context_;
  Lineage lineage_;
};

}  // namespace cudaipc
