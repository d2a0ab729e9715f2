// SPDX-License-Identifier: LGPL-2.1-or-later
// Draws regions on a copy of a picture, in host memory or on a GPU.
#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "memory/cuda/kernels.h"
#include "vision/painting.h"
#include "vision/picture.h"

namespace cudaipc::vision {

struct Drawing {
  std::span<const wire::Region> regions;
  std::span<const std::string> hidden_labels;  // A to Z in either case.
  bool lacks_results = false;                  // So nobody knows what is to be hidden.

  bool hides_all() const { return lacks_results && !hidden_labels.empty(); }
  bool is_empty() const { return regions.empty() && !hides_all(); }
};

// One device's kernel, and the words that it has drawn lately. Thread-safe.
class Overlay {
 public:
  using Warn = std::function<void(const std::string&)>;

  explicit Overlay(std::shared_ptr<Device> device);

  // `to` has planes like those of `from`. On a GPU it only queues the work.
  void draw(const Picture& from, const std::array<Rows, 4>& to, const Drawing& drawing,
            GpuStream stream, const Warn& warn);

 private:
  struct Word {
    const uint8_t* coverage = nullptr;  // On the device, and turned as the picture is.
    int width = 0;                      // As it is displayed.
    int height = 0;
  };

  std::vector<Shape> shapes_for(const Picture& picture, const Drawing& drawing, const Warn& warn);
  void add_caption(const Picture& picture, const wire::Region& region, Shape box,
                   std::vector<Shape>& shapes);
  Word word_for(const std::string& text, int size, wire::Orientation turn);
  void run(const PaintJob& job, GpuStream stream) const;

  const std::shared_ptr<Device> device_;
  std::unique_ptr<cuda::Module> module_;  // Null on the host.

  std::mutex mutex_;  // Guards what follows.
  bool has_text_ = true;
  std::unordered_map<std::string, Word> words_;
  std::vector<std::shared_ptr<uint8_t>> pages_;
  size_t page_used_ = 0;
};

}  // namespace cudaipc::vision
