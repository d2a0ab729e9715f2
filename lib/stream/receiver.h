// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer as the elements, C and Python all use it: its stream follows its max-rate, and each
// frame has a lineage.
#pragma once

#include "consumer/consumer.h"
#include "stream/feed.h"

namespace cudaipc {

// One thread at a time may receive.
class Receiver {
 public:
  // Elements pass events on through their pipeline, and need none kept.
  enum class Events { kept, not_kept };

  Receiver(ConsumerOptions options, Events events);
  Receiver(const Receiver&) = delete;
  ~Receiver() { lineage_.feed->is_closed = true; }

  Consumer& link() { return link_; }
  Consumer::Delivery receive(Time deadline);
  // Any thread. It throws for a bad value.
  void set_max_rate(double max_rate) {
    link_.set_max_rate(max_rate);
    wanted_rate_ = max_rate;
  }
  // Of the last frame that was received.
  const Lineage& lineage() const { return lineage_; }

 private:
  void follow_stream(std::shared_ptr<const wire::Stream>& stream);
  void note_frame(Frame& frame, const wire::Stream& stream);
  void note_event(Consumer::Delivery& delivery);

  std::atomic<double> wanted_rate_;
  double max_rate_ = 0;  // That our stream follows.
  uint64_t frame_interval_ = 0;
  const Events keeps_;
  Consumer link_;
  uint64_t connection_ = 0;
  uint64_t events_ = 0;
  std::shared_ptr<const wire::Stream> their_stream_;
  std::shared_ptr<const wire::Stream> our_stream_;
  std::shared_ptr<const StreamContext> context_;
  Lineage lineage_;
};

}  // namespace cudaipc
