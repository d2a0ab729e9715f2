// SPDX-License-Identifier: LGPL-2.1-or-later
// How far a stage has come with the frames of one Receiver, for the joins that wait for its
// results.
//
// A stage has passed a frame once it has published it, or has dropped every copy of its lineage.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "wire/messages.h"

namespace cudaipc {

// A frame that so many later ones have overtaken is not expected any more.
inline constexpr wire::Sequence furthest_reordering = 32;

// Thread-safe. No lock is taken under its own.
class Progress : public std::enable_shared_from_this<Progress> {
 public:
  class Follower {
   public:
    // Called on any thread, with no lock held.
    virtual void note_passed(const wire::FrameOrigin& origin) noexcept = 0;

   protected:
    ~Follower() = default;
  };
  using WeakFollower = std::weak_ptr<Follower>;

  // The frame, which is the Receiver's `number`th, is open for as long as the result lives.
  std::shared_ptr<void> open(uint64_t number, const wire::Frame& frame);
  // The producer before us has come this far.
  void note_passed(const wire::FrameOrigin& origin);

  void follow(const WeakFollower& follower);
  // What a frame that is about to be published is to have as `passed`.
  wire::Sequence passed_with(const WeakFollower& follower, uint64_t number,
                             const wire::FrameOrigin& origin);
  void note_published(const WeakFollower& follower, uint64_t number,
                      const wire::FrameOrigin& origin);

 private:
  struct Open {
    wire::FrameOrigin origin;
    wire::FrameOrigin passed_before;
  };
  struct Published {
    std::vector<uint64_t> numbers;  // Of those that are still open.
    uint64_t newest = 0;
    wire::FrameOrigin newest_origin;
    std::thread::id thread;  // That has last published.

    void add(uint64_t number, const wire::FrameOrigin& origin);
  };

  wire::FrameOrigin passed_for(const Published& published) const;
  void tell(std::unique_lock<std::mutex> lock);

  std::mutex mutex_;
  std::map<uint64_t, Open> open_;
  wire::FrameOrigin passed_;
  std::map<WeakFollower, Published, std::owner_less<>> followers_;
};

}  // namespace cudaipc
