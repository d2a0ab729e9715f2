// SPDX-License-Identifier: LGPL-2.1-or-later
// One side's positions in the two rings of a connection, and the rules for when it must wake the
// other side. It touches no bytes and makes no system call, so a test can try every interleaving.
//
// Each rule has one side store a word and then load one of its peer's, while the peer does the
// reverse. With sequential consistency at least one of the two sees the other's store, so a wake-up
// is never lost. Acquire and release would not be enough, on Arm or on x86.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/error.h"

namespace cudaipc {

// Which of its peer's packets a side wants to be woken for. The last is for all of them too, and by
// the bell in place of the socket.
enum class Wake : uint32_t { never, unless_lazy, always, by_bell };

// The start of each side's memory. Only that side writes it, and it never reads it back. Positions
// count bytes, modulo 2^32. Words that change at different times have a cache line each.
template <class Word>
struct RingHead {
  alignas(64) Word written;   // In this side's ring.
  alignas(64) Word read;      // In the peer's ring.
  alignas(64) Word wake;      // A Wake.
  alignas(64) Word stuck_at;  // What `written` was when this side last lacked room.
};

template <class Word>
class RingCursors {
 public:
  RingCursors(RingHead<Word>* own, uint32_t capacity, const RingHead<Word>* peer)
      : own_(own), peer_(peer), capacity_(capacity) {}

  void set_peer(const RingHead<Word>* peer) { peer_ = peer; }

  // ---- Writing. These throw Errc::protocol if the peer's position is impossible. ----

  uint64_t written() const { return written_; }

  // If not, the peer will wake us once it has read everything, and should_wake_for_room() is next.
  bool has_room(uint32_t size) {
    if (fits(size))
      return true;
    look_at_reader();
    if (fits(size))
      return true;
    own_->stuck_at.store(low_half(written_), std::memory_order_seq_cst);
    look_at_reader();
    return fits(size);
  }

  // The peer may be asleep beside a ring full of lazy packets.
  bool should_wake_for_room() { return should_wake(Wake::unless_lazy); }

  bool peer_has_read_all() const {
    return peer_->read.load(std::memory_order_seq_cst) == low_half(written_);
  }

  bool peer_awaits_bell() const {
    return peer_->wake.load(std::memory_order_seq_cst) == static_cast<uint32_t>(Wake::by_bell);
  }

  // Hands the next bytes to the peer. True if we must wake it.
  bool publish(uint32_t size, bool is_lazy) {
    written_ += size;
    own_->written.store(low_half(written_), std::memory_order_seq_cst);
    return should_wake(is_lazy ? Wake::always : Wake::unless_lazy);
  }

  // ---- Reading. A side may sleep once unread() is 0 after its last set_wake() and consume(). ----

  uint64_t read() const { return read_; }

  // More than the peer's capacity if its position is impossible.
  uint32_t unread() const {
    return peer_->written.load(std::memory_order_seq_cst) - low_half(read_);
  }

  // Gives the next bytes back to the peer. True if we must wake it, since it waits for room.
  bool consume(uint32_t size) {
    read_ += size;
    own_->read.store(low_half(read_), std::memory_order_seq_cst);
    return peer_->stuck_at.load(std::memory_order_seq_cst) == low_half(read_);
  }

  void set_wake(Wake wake) {
    own_->wake.store(static_cast<uint32_t>(wake), std::memory_order_seq_cst);
  }

 private:
  static uint32_t low_half(uint64_t position) { return static_cast<uint32_t>(position); }
  bool fits(uint32_t size) const { return written_ + size - peer_read_ <= capacity_; }

  void look_at_reader() {
    const uint32_t behind = low_half(written_) - peer_->read.load(std::memory_order_seq_cst);
    if (behind > written_ - peer_read_)
      throw Error(Errc::protocol, "a position in our ring that is out of range");
    peer_read_ = written_ - behind;
  }

  // A peer that has not read as far as we last woke it for is still to look again.
  bool should_wake(Wake least) {
    if (peer_->wake.load(std::memory_order_seq_cst) < static_cast<uint32_t>(least))
      return false;
    look_at_reader();
    if (peer_read_ < woken_for_)
      return false;
    woken_for_ = written_;
    return true;
  }

  RingHead<Word>* own_;
  const RingHead<Word>* peer_;
  uint32_t capacity_;  // Of our own ring.
  uint64_t written_ = 0;
  uint64_t peer_read_ = 0;  // As last seen.
  uint64_t woken_for_ = 0;
  uint64_t read_ = 0;
};

}  // namespace cudaipc
