// SPDX-License-Identifier: LGPL-2.1-or-later
// The benchmark's GPU work.

#include <array>

#include "benchmark/lane.h"
#include "support/slow_stream.h"

namespace cudaipc::test {
namespace {

// *to = *from + amount
constexpr const char* add_kernel = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry add_to(.param .u64 amount, .param .u64 to, .param .u64 from) {
  .reg .u64 %amount, %to, %from, %value;
  ld.param.u64 %amount, [amount];
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.global.u64 %value, [%from];
  add.u64 %value, %value, %amount;
  st.global.u64 [%to], %value;
  ret;
})";

void launch(void* to, void* from) {
  const CurrentContext current(Machine::get().raw_context());
  static void* const kernel = [] {
    void* module = nullptr;
    void* function = nullptr;
    call_driver("cuModuleLoadData", &module, add_kernel);
    call_driver("cuModuleGetFunction", &function, module, "add_to");
    return function;
  }();
  uint64_t amount = 1;
  std::array<void*, 3> arguments{&amount, &to, &from};
  call_driver("cuLaunchKernel", kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, arguments.data(),
              nullptr);
}

// Never freed, since the driver may be gone by the time that statics are destroyed.
void* own_word() {
  static const auto& word = *new std::shared_ptr(Machine::get().device().allocate(8));
  return word.get();
}

class OneProcess : public Lane {
 public:
  void send() override {
    timed([this] {
      launch_writer(frame_.get());
      run_reader(frame_.get());
    });
  }

 private:
  std::shared_ptr<uint8_t> frame_ = Machine::get().device().allocate(8);
};

}  // namespace

void Lane::write_pixels(void* frame, size_t size) {
  const int64_t before = cpu_time(CLOCK_THREAD_CPUTIME_ID);
  const CurrentContext current(Machine::get().raw_context());
  call_driver("cuMemsetD8Async", frame, uint8_t{128}, size, nullptr);
  call_driver("cuStreamSynchronize", nullptr);
  record(
      [took = cpu_time(CLOCK_THREAD_CPUTIME_ID) - before](Log& log) { log.writing_cpu += took; });
}

void launch_writer(void* frame) {
  launch(frame, own_word());
}

void finish_kernels() {
  const CurrentContext current(Machine::get().raw_context());
  call_driver("cuStreamSynchronize", nullptr);
}

void run_reader(void* frame) {
  launch(own_word(), frame);
  finish_kernels();
}

std::jthread keep_context_busy() {
  return std::jthread([](const std::stop_token& stop) {
    for (SlowStream stream(Machine::get().raw_context()); !stop.stop_requested(); stream.finish())
      stream.delay(10ms);
  });
}

std::unique_ptr<Lane> one_process_lane() {
  return std::make_unique<OneProcess>();
}

}  // namespace cudaipc::test
