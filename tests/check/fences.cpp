// SPDX-License-Identifier: LGPL-2.1-or-later
// No torn frame, however slow the GPU work on either side. Each test has a twin that takes its
// fence out at the driver's function table, and must then see the frame torn.

#include "buffers/device_memory.h"
#include "check/pipelines.h"
#include "memory/cuda/cuda.h"
#include "memory/cuda/driver.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

using namespace cudaipc;
using namespace cudaipc::test;

namespace {

// Spins for as many nanoseconds as its argument says.
constexpr const char* delay_kernel = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry delay(.param .u64 length) {
  .reg .u64 %end, %now;
  .reg .pred %early;
  ld.param.u64 %end, [length];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
})";

// An application's stream, which the elements know nothing of.
class SlowStream {
 public:
  explicit SlowStream(void* context) : context_(static_cast<CUcontext>(context)) {
    const cuda::Scope scope(context_);
    call_driver("cuStreamCreate", &stream_, unsigned{CU_STREAM_NON_BLOCKING});
    call_driver("cuModuleLoadData", &module_, delay_kernel);
    call_driver("cuModuleGetFunction", &kernel_, module_, "delay");
  }
  ~SlowStream() {
    finish();
    const cuda::Scope scope(context_);
    call_driver("cuStreamDestroy_v2", stream_);
    call_driver("cuModuleUnload", module_);
  }

  void delay() {
    uint64_t length = Duration(400ms).count();
    void* arguments = &length;
    call("cuLaunchKernel", kernel_, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream_, &arguments, nullptr);
  }
  void fill(Pointer to, uint8_t value, size_t size) {
    call("cuMemsetD8Async", to, value, size, stream_);
  }
  void copy(Pointer to, Pointer from, size_t size) {
    call("cuMemcpyAsync", to, from, size, stream_);
  }
  void finish() { call("cuStreamSynchronize", stream_); }

 private:
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) {
    const cuda::Scope scope(context_);
    call_driver(name, arguments...);
  }

  CUcontext context_;
  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction kernel_ = nullptr;
};

std::span<uint8_t> device_bytes(GstBuffer* buffer, GstMapFlags access) {
  GstMapInfo map;
  CHECK(gst_buffer_map(buffer, &map, GstMapFlags(access | gst::map_cuda)));
  const std::span bytes(map.data, map.size);
  gst_buffer_unmap(buffer, &map);
  return bytes;
}

void take_fences_out() {
  cuda::driver().context_record_event = [](CUcontext, CUevent) { return CUDA_SUCCESS; };
}

void use_a_driver_without_context_events() {
  cuda::driver().context_record_event = nullptr;
}

// Writes half a frame, dawdles, writes the rest, and pushes it without waiting.
bool slow_writer_tears_a_frame([[maybe_unused]] bool from_own_memory) {
  Link link;
  SlowStream stream(Machine::get().raw_context());
  Ref<GstBuffer> buffer = link.sender.frame();
#ifdef HAVE_GSTCUDA
  if (from_own_memory)
    buffer.reset(gst_buffer_copy_deep(buffer.get()));
#endif
  const std::span bytes = device_bytes(buffer.get(), GST_MAP_WRITE);
  stream.fill(bytes.data(), 0x11, bytes.size());
  stream.finish();
  stream.fill(bytes.data(), 0x22, bytes.size() / 2);
  stream.delay();
  stream.fill(bytes.data() + bytes.size() / 2, 0x22, bytes.size() / 2);
  link.sender.push(adopt(gst_buffer_ref(buffer.get())));
  return read_stamp(link.receiver.pull().get()) != 0x22222222U;
}

// Reads half a frame, dawdles, reads the rest, and drops the buffer without waiting. The producer
// uploads from the CPU in another context, so that its own fence cannot hide a missing one.
bool slow_reader_tears_a_frame() {
  Sender sender("min-clients=1");
#ifdef HAVE_GSTCUDA
  const Ref<GstCudaContext> own(gst_cuda_context_new(0));
  void* context = gst_cuda_context_get_handle(own.get());
  sender.set_caps("video/x-raw,format=RGBA,width=128,height=48");
  Receiver receiver(
      "lossless=true window=1 io-mode=import",
      {.caps = "video/x-raw(memory:CUDAMemory)", .prepare = [&](GstElement* pipeline) {
         gst_element_set_context(pipeline, adopt(gst_context_new_cuda_context(own.get())).get());
       }});
#else
  void* context = Machine::get().raw_context();
  sender.set_caps("video/x-raw,format=RGBA,width=128,height=48");
  Receiver receiver("lossless=true window=1 io-mode=import");
#endif
  SlowStream stream(context);
  const auto device = cuda::device_in(context);
  const size_t size = size_t{128} * 48 * 4;
  const std::shared_ptr<uint8_t> result = device->allocate(size);

  sender.push_stamps(0x11111111, 1);
  {
    const Ref<GstBuffer> buffer = receiver.pull();
    const std::span bytes = device_bytes(buffer.get(), GST_MAP_READ);
    stream.copy(result.get(), bytes.data(), size / 2);
    stream.delay();
    stream.copy(result.get() + size / 2, bytes.data() + size / 2, size / 2);
  }
  // The next frame goes into the same slot, the moment it is released.
  EVENTUALLY(sender.stat("sink", "held") == 0);
  sender.push_stamps(0x22222222, 1);
  receiver.pull();
  stream.finish();

  std::vector<uint8_t> seen(size);
  device->copy(
      std::array{Copy::bytes(seen.data(), Backend::host, result.get(), Backend::cuda, size)});
  return seen != std::vector<uint8_t>(size, 0x11);
}

// Upstream drops a buffer that its kernel has yet to write, and puts the next frame in another.
bool dropped_buffer_spoils_the_next_frame() {
  Link link;
  SlowStream stream(Machine::get().raw_context());
  SlowStream other(Machine::get().raw_context());
  {
    const Ref<GstBuffer> dropped = link.sender.frame();
    const std::span bytes = device_bytes(dropped.get(), GST_MAP_WRITE);
    stream.delay();
    stream.fill(bytes.data(), 0x11, bytes.size());
  }
  Ref<GstBuffer> next = link.sender.frame();
  const std::span bytes = device_bytes(next.get(), GST_MAP_WRITE);
  other.fill(bytes.data(), 0x22, bytes.size());
  other.finish();
  stream.finish();
  link.sender.push(std::move(next));
  return read_stamp(link.receiver.pull().get()) != 0x22222222U;
}

}  // namespace

TEST_ON(cuda_memory, a_dropped_buffer_spoils_no_later_frame) {
  CHECK(!dropped_buffer_spoils_the_next_frame());
}

TEST_ON(cuda_memory, a_dropped_buffer_spoils_one_without_the_fence) {
  take_fences_out();
  CHECK(dropped_buffer_spoils_the_next_frame());
}

TEST_ON(cuda_memory, a_slow_writer_tears_no_frame) {
  CHECK(!slow_writer_tears_a_frame(false));
}

TEST_ON(cuda_memory, a_slow_writer_tears_one_without_the_fence) {
  take_fences_out();
  CHECK(slow_writer_tears_a_frame(false));
}

TEST_ON(cuda_memory, a_slow_writer_in_its_own_memory_tears_no_frame) {
  CHECK(!slow_writer_tears_a_frame(true));
}

TEST_ON(cuda_memory, a_slow_writer_in_its_own_memory_tears_one_without_the_fence) {
  take_fences_out();
  CHECK(slow_writer_tears_a_frame(true));
}

TEST_ON(gpu, a_slow_reader_sees_no_torn_frame) {
  CHECK(!slow_reader_tears_a_frame());
}

TEST_ON(gpu, a_slow_reader_sees_one_without_the_fence) {
  take_fences_out();
  CHECK(slow_reader_tears_a_frame());
}

TEST_ON(gpu, drivers_before_cuda_12_5_tear_no_frame_either) {
  use_a_driver_without_context_events();
  CHECK(!slow_reader_tears_a_frame());
  if (has_cuda_memory())
    CHECK(!slow_writer_tears_a_frame(false));
}

TEST_ON(cuda_memory, the_sink_does_not_wait_for_gpu_work_and_its_end_comes_after_the_frame) {
  Link link;
  SlowStream stream(Machine::get().raw_context());
  Ref<GstBuffer> buffer = link.sender.frame();
  const std::span bytes = device_bytes(buffer.get(), GST_MAP_WRITE);
  stream.delay();
  stream.fill(bytes.data(), 0x33, bytes.size());
  CHECK(time_of([&] { link.sender.push(std::move(buffer)); }) < 200ms);
  link.sender.send(gst_event_new_eos());
  link.receiver.expect_stamps(0x33333333, 1);
  link.receiver.pull_event(GST_EVENT_EOS);
}
