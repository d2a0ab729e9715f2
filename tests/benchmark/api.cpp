// SPDX-License-Identifier: LGPL-2.1-or-later
// Lanes made of the C API, with no GStreamer and no GPU work.

#include <thread>

#include "benchmark/lane.h"
#include "cudaipc.h"
#include "stream/options.h"

namespace cudaipc::test {
namespace {

void must(cudaipc_result result) {
  if (result != CUDAIPC_OK)
    g_error("the C API says %d: %s", result, cudaipc_last_error());
}

class ApiSender : public Lane {
 public:
  ApiSender(const std::string& address, bool is_on_gpu) {
    cudaipc_producer_options options = CUDAIPC_PRODUCER_OPTIONS_INIT;
    options.backend = is_on_gpu ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST;
    must(cudaipc_producer_open(address.c_str(), &options, &producer_));
    format_.name = "NV12";
    // Nobody touches the pixels, but the kernel would clear each new slot of host memory.
    format_.width = is_on_gpu ? 1920 : 64;
    format_.height = is_on_gpu ? 1080 : 64;
  }
  ~ApiSender() override { cudaipc_producer_close(producer_, nullptr); }

  void prepare() override {
    must(cudaipc_producer_borrow(producer_, &format_, CUDAIPC_FOREVER, &next_));
  }
  void send() override {
    timed([this] {
      must(
          cudaipc_producer_publish(producer_, &next_, nullptr, CUDAIPC_NO_STREAM, CUDAIPC_FOREVER));
    });
  }

 private:
  cudaipc_producer* producer_ = nullptr;
  cudaipc_format format_ = CUDAIPC_FORMAT_INIT;
  cudaipc_frame* next_ = nullptr;
};

class ApiReader : public Lane {
 public:
  explicit ApiReader(const Settings& settings) {
    const std::string& address = settings.at("api");
    const std::vector<std::string> results =
        items_in(settings.contains("results") ? settings.at("results") : "");
    std::vector<const char*> names(results.size());
    std::ranges::transform(results, names.begin(), &std::string::c_str);
    cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
    options.lossless = true;
    options.window = 64;
    options.busy_poll_ns = number_in(settings, "polls") ? 10'000'000 : 0;
    const int every = number_in(settings, "every");
    options.results = names.data();
    options.result_count = names.size();
    options.results_wait = 0;
    options.results_max_age = 3600;
    regions_.resize(number_in(settings, "regions"), {1, 2, 3, 4, 0.5F, CUDAIPC_NO_TRACK, "person"});
    if (settings.contains("forward")) {
      label_ = settings.at("forward").substr(settings.at("forward").rfind('/') + 1);
      regions_.front().label = label_.c_str();
      must(cudaipc_producer_open(settings.at("forward").c_str(), nullptr, &stage_));
    }
    must(cudaipc_consumer_open(address.c_str(), &options, &consumer_));
    thread_ = std::jthread([this, every](const std::stop_token& stop) {
      for (cudaipc_frame* frame = nullptr; !stop.stop_requested();) {
        const cudaipc_result result = cudaipc_consumer_receive(consumer_, 100, &frame);
        if (result == CUDAIPC_END)
          return;
        if (result == CUDAIPC_TIMEOUT)
          continue;
        must(result);
        record([&, now = monotonic_ns()](Log& log) {
          const cudaipc_frame_info& info = *cudaipc_frame_get_info(frame);
          log.times.push_back(now);
          log.delays.push_back(static_cast<int64_t>(info.origin.frame));
          log.wrong += !stage_ && info.region_count != regions_.size() ? 1 : 0;
        });
        if (stage_ && (cudaipc_frame_get_info(frame)->origin.frame - 1) % every == 0)
          forward(frame);
        cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
      }
    });
  }
  ~ApiReader() override {
    thread_ = {};
    cudaipc_consumer_close(consumer_);
    cudaipc_producer_close(stage_, nullptr);
  }

 private:
  void forward(cudaipc_frame* frame) {
    cudaipc_metadata metadata = CUDAIPC_METADATA_INIT;
    metadata.regions = regions_.data();
    metadata.region_count = regions_.size();
    must(cudaipc_producer_forward(stage_, frame, &metadata, CUDAIPC_NO_STREAM, CUDAIPC_FOREVER));
  }

  std::string label_;
  std::vector<cudaipc_region> regions_;
  cudaipc_producer* stage_ = nullptr;
  cudaipc_consumer* consumer_ = nullptr;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Lane> api_lane(const Settings& settings) {
  if (number_in(settings, "readers") > 0)
    return std::make_unique<ApiSender>(settings.at("api"), number_in(settings, "gpu") != 0);
  return std::make_unique<ApiReader>(settings);
}

}  // namespace cudaipc::test
