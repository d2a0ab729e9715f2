// SPDX-License-Identifier: LGPL-2.1-or-later
// The consuming end of a link: connects, reconnects, and receives frames.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "link/connection.h"
#include "os/clock.h"

namespace cudaipc {

class ConsumerCore;

// A received frame. Its pixels stay as they are until it is destroyed, on any thread, even after
// its consumer and its producer.
class Frame {
 public:
  Frame() = default;
  Frame(Frame&&) noexcept = default;
  Frame& operator=(Frame other) noexcept;
  // Releases the frame once `work` is complete, without waiting for that.
  ~Frame();

  explicit operator bool() const { return core_ != nullptr; }

  // Imports the slot if this is its first use, and returns its address; null for an empty frame.
  // `device` must be at the stream's location. Call it on the receiving thread.
  Pointer import(Device& device);

  // For the user's own per-slot data, on the receiving thread. Destroyed just before the slot is
  // unmapped. An empty frame has none.
  std::shared_ptr<void>& attachment() const { return hold_.slot->attachment; }

  wire::Frame description;
  Work work;
  Time arrived;
  bool follows_gap = false;  // Frames were dropped before it, or published before we joined.
  bool is_first = false;     // Of its connection.
  // Keeping it leaves no room for the next frame, or for the next burst of packets.
  bool fills_window = false;

 private:
  friend class ConsumerCore;

  std::shared_ptr<ConsumerCore> core_;
  Hold hold_;
  std::shared_ptr<Device> device_;
};

// One thread at a time may receive. The rest is thread-safe.
class Consumer {
 public:
  struct Notice {
    enum class Kind {
      connected,
      disconnected,  // `text` is "eos", "stopped", "lost" or "error".
      warning,
    };
    Kind kind;
    std::string text;
  };

  struct Options {
    std::string address;
    std::string name;
    bool lossless = false;
    bool taking = true;
    bool forward_eos = true;
    uint32_t window = 0;
    uint32_t buffer_size = 3;
    Duration connection_timeout = std::chrono::seconds(5);  // Zero waits for ever.
    Duration busy_poll{};
    // Called under the consumer's lock: it must neither block nor call back. Not called after the
    // consumer is destroyed.
    std::function<void(Notice)> observer;
  };

  struct Delivery {
    enum class Kind { frame, event, end, timed_out, interrupted };
    Kind kind = Kind::timed_out;
    uint64_t connection = 0;  // Counts the producers, from 1.
    int64_t clock_offset =
        0;  // Already added to a frame's clock time, but to none inside an event.
    std::shared_ptr<const wire::Stream> stream;  // The same object until the stream changes.
    Frame frame;
    wire::Event event;
  };

  struct Stats {
    uint64_t frames = 0;
    uint64_t skipped = 0;
    uint64_t imports = 0;  // Slots imported.
    uint64_t pool_bytes = 0;
    uint32_t held = 0;
    bool connected = false;
    bool window_is_lent = false;  // No frame can come until the user releases one.
    std::optional<Backend> backend;
  };

  // Starts connecting in the background.
  explicit Consumer(Options options);
  Consumer(const Consumer&) = delete;
  // Waits for nobody. The socket stays open until the last frame is released.
  ~Consumer();

  // The end, or the error that this throws, comes after all that arrived before it, and then stays.
  Delivery receive(Time deadline);
  // While set, receive() returns `interrupted`.
  void set_interrupted(bool interrupted);
  // Readable whenever receive() would not wait.
  int ready_fd();

  // A lossy consumer that is not taking gets no frames, and holds none but those it has received.
  void set_taking(bool taking);
  // Says goodbye, and ends the stream.
  void leave();
  // The same, telling the producer and the observer that it is for an error.
  void fail(const Error& error);
  enum class Sent { yes, no_producer, no_room };
  Sent send_upstream(const wire::Event& event);

  Stats stats();

 private:
  std::shared_ptr<ConsumerCore> core_;
  std::thread service_;
};

// Asks a producer for its status, without joining it.
wire::Status fetch_status(const std::string& address, Duration timeout);

}  // namespace cudaipc
