// SPDX-License-Identifier: LGPL-2.1-or-later
// The messages of one connection that cannot go yet, and the bounds on them. Plain data.
#pragma once

#include <deque>

#include "os/fd.h"
#include "wire/codec.h"

namespace cudaipc {

// A frame whose GPU work is pending waits behind a gate, and so does all that follows it. Gates
// open in rising order.
using Gate = uint64_t;

class Backlog {
 public:
  static constexpr size_t max_bytes = 32 * wire::mebibyte;
  static constexpr size_t max_messages = 1024;  // Besides frames, which the window bounds.

  struct Message {
    wire::Header header;
    wire::Bytes body;
    size_t sent = 0;  // Bytes of the body.
    SharedFd attached;
    Gate gate = 0;
  };

  void push(Message message) {
    messages_.push_back(std::move(message));
    bytes_ += weight(messages_.back().body.size());
    frames_ += is_frame(messages_.back()) ? 1 : 0;
  }

  // The oldest message, unless there is none or its gate is closed.
  Message* next() { return has_next() ? &messages_.front() : nullptr; }
  bool has_next() const { return !messages_.empty() && messages_.front().gate <= open_gate_; }

  void pop() {
    bytes_ -= weight(messages_.front().body.size());
    frames_ -= is_frame(messages_.front()) ? 1 : 0;
    messages_.pop_front();
  }

  void clear() {
    messages_.clear();
    bytes_ = frames_ = 0;
  }

  void open(Gate gate) { open_gate_ = gate; }
  void remove_gates() {
    for (Message& message : messages_)
      message.gate = 0;
  }
  // Whether a message behind `gate` may go at once.
  bool lets_pass(Gate gate) const { return messages_.empty() && gate <= open_gate_; }

  bool empty() const { return messages_.empty(); }
  size_t bytes() const { return bytes_; }
  // An empty backlog takes a message of any size.
  bool fits(size_t size) const { return empty() || bytes_ + weight(size) <= max_bytes; }
  // So many messages mean that the peer has stopped reading.
  bool is_crowded() const { return messages_.size() - frames_ >= max_messages; }

 private:
  static size_t weight(size_t size) { return sizeof(Message) + size; }
  static bool is_frame(const Message& message) { return message.header.type == wire::Frame::type; }

  std::deque<Message> messages_;
  size_t bytes_ = 0;
  size_t frames_ = 0;
  Gate open_gate_ = 0;
};

}  // namespace cudaipc
