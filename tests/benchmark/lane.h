// SPDX-License-Identifier: LGPL-2.1-or-later
// One end of one stream in a benchmark worker.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "os/clock.h"
#include "support/machine.h"

namespace cudaipc::test {

using Settings = std::map<std::string, std::string>;

inline int number_in(const Settings& settings, const char* key) {
  const auto found = settings.find(key);
  return found == settings.end() ? 0 : std::stoi(found->second);
}

inline int64_t cpu_time(clockid_t clock) {
  timespec used{};
  clock_gettime(clock, &used);
  return used.tv_sec * GST_SECOND + used.tv_nsec;
}

class Lane {
 public:
  struct Log {
    std::vector<int64_t> times;   // Of each send or arrival, on CLOCK_MONOTONIC.
    std::vector<int64_t> delays;  // What each send took. For a C consumer, the frames' origins.
    int64_t writing_cpu = 0;      // Spent on the pixels, and no cost of the link.
    uint64_t wrong = 0;
  };

  virtual ~Lane() = default;

  // For a sender: all that comes before a frame is ready, and then its sending.
  virtual void prepare() {}
  virtual void send() {}
  virtual void play() {}
  // Whose element this is, and its stats.
  virtual std::string plugin() const { return "none"; }
  virtual std::string stats() const { return {}; }

  Log take_log() {
    const std::lock_guard lock(mutex_);
    Log taken = std::exchange(log_, {});
    log_.times.reserve(size_t{1} << 12U);
    return taken;
  }

 protected:
  template <class Change>
  void record(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(log_);
  }

  // Fills a frame on the GPU, and waits for that, as a real producer has just done when it pushes.
  void write_pixels(void* frame, size_t size);

  template <class Send>
  void timed(const Send& send) {
    const int64_t start = monotonic_ns();
    send();
    record([start, took = monotonic_ns() - start](Log& log) {
      log.times.push_back(start);
      log.delays.push_back(took);
    });
  }

 private:
  std::mutex mutex_;  // Guards log_.
  Log log_;
};

// A pipeline. With `caps` the lane pushes into its element "link"; otherwise it notes what leaves
// that element. `write=1` fills each frame on the GPU, `check=1` writes and compares every pixel,
// and `kernels=1` runs a kernel on each. With `meta=1` each carries a custom meta, and with
// `detections=N` that many. `busy=1` keeps the sender's CUDA context busy with other work.
// With `stage=1` the pipeline only runs.
std::unique_ptr<Lane> element_lane(const Settings& settings);

// A producer for `readers`, or with none, a consumer. That joins `results`, and expects so many
// `regions`. With `forward` it is a model, which adds them at a `rate`.
std::unique_ptr<Lane> api_lane(const Settings& settings);

// A bare socket hop: a message of a frame's size to each of `readers`, or with none, the reader.
// With `memory=1` the reader polls a count in shared memory instead, and then with `kernels=1` both
// run a kernel on a slot of a shared pool.
std::unique_ptr<Lane> floor_lane(const Settings& settings);

// A sender that runs the writer's kernel and the reader's, one behind the other.
std::unique_ptr<Lane> one_process_lane();

// The smallest kernels that touch a frame, on the default stream. Only run_reader() waits for its.
void launch_writer(void* frame);
void finish_kernels();
void run_reader(void* frame);

// Runs jobs of 10 ms, back to back on a stream of their own, until it is destroyed.
std::jthread keep_context_busy();

}  // namespace cudaipc::test
