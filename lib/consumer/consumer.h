// SPDX-License-Identifier: LGPL-2.1-or-later
// The consuming end of a link: connects, reconnects, and receives frames.
//
// The thread that waits for a frame reads it itself, and the thread that releases one
// tells the producer, because a hand-over between threads costs as much as the hop.
#pragma once

#include <thread>

#include "consumer/frame.h"
#include "consumer/options.h"

namespace cudaipc {

class ReceiverWait;

// One thread at a time may receive. The rest is thread-safe.
class Consumer {
 public:
  using Notice = ConsumerNotice;
  using Options = ConsumerOptions;

  struct Delivery {
    enum class Kind { frame, event, end, timed_out, interrupted };
    Kind kind = Kind::timed_out;
    uint64_t connection = 0;  // Counts the producers, from 1.
    // Already added to a frame's clock time, but to none inside an event.
    int64_t clock_offset = 0;
    std::shared_ptr<const wire::Stream> stream;  // The same object until the stream changes.
    Frame frame;
    wire::Event event;
  };

  struct Stats {
    uint64_t frames = 0;
    uint64_t skipped = 0;
    uint64_t imports = 0;   // Slots imported.
    uint64_t rerouted = 0;  // Frames that were downloaded, or copied from another GPU.
    uint64_t pool_bytes = 0;
    uint32_t held = 0;
    bool connected = false;
    bool is_catching_up = false;
    std::shared_ptr<const wire::Terms> terms;  // Null before the first connection.
    bool window_is_lent = false;               // No frame can come until the user releases one.
    bool window_is_nearly_full = false;
    std::optional<Backend> backend;
  };

  // Starts connecting in the background.
  explicit Consumer(Options options);
  Consumer(const Consumer&) = delete;
  // Waits for nobody. The socket stays open until the last frame is released.
  ~Consumer();

  // The end, or the error that this throws, comes after all that arrived before it, and then stays.
  Delivery receive(Time deadline);
  // A deadline for which it makes no system call.
  static constexpr Time at_once = Time::min();
  // While set, receive() returns `interrupted`.
  void set_interrupted(bool interrupted);
  // Readable whenever receive() would not wait.
  int ready_fd();
  // The same for now, and cheaper than a receive() that finds nothing.
  bool has_news();

  // A lossy consumer that is not taking gets no frames, and holds none but those it has received.
  void set_taking(bool taking);
  // These throw for a bad value. The frames that have come from the old address are still
  // delivered.
  void set_max_rate(double max_rate);
  void set_address(const std::string& address);
  // Says goodbye, and ends the stream.
  void leave();
  // The same, telling the producer and the observer that it is for an error.
  void fail(const Error& error);
  enum class Sent { yes, no_producer, no_room };
  Sent send_upstream(const wire::Event& event);

  // See Router.
  std::optional<cuda::GpuChoice> gpu_for(const Location& location);
  Route route_from(const Location& gpu);

  Stats stats();

 private:
  bool take_next(Delivery& delivery);

  const std::shared_ptr<ConsumerCore> core_;
  const std::unique_ptr<ReceiverWait> wait_;
  std::thread service_;
  bool is_interrupted_ = false;  // Guarded by the core's mutex.
};

}  // namespace cudaipc
