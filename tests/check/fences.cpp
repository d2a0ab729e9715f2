// SPDX-License-Identifier: LGPL-2.1-or-later
// No torn frame, however slow the GPU work on either side. Each test has a twin that takes its
// fence out at the driver's function table, and must then see the frame torn.

#include "check/tearing.h"
#include "memory/cuda/driver.h"
#include "status/survey.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

namespace cudaipc::test::fences_suite {

namespace {

void take_fences_out() {
  cuda::driver().context_record_event = [](CUcontext, CUevent) { return CUDA_SUCCESS; };
}

void use_a_driver_without_context_events() {
  cuda::driver().context_record_event = nullptr;
}

bool slow_writer_tears_a_frame([[maybe_unused]] bool from_own_memory,
                               const char* source = "lossless=true") {
  Link link(source);
  SlowStream stream(Machine::get().raw_context());
  Ref<GstBuffer> buffer = link.sender.frame();
#ifdef HAVE_GSTCUDA
  if (from_own_memory)
    buffer.reset(gst_buffer_copy_deep(buffer.get()));
#endif
  return writer_tears(link, buffer.get(), stream);
}

bool slow_reader_tears_a_frame() {
  Sender sender("min-clients=1");
#ifdef HAVE_GSTCUDA
  const Ref<GstCudaContext> own(gst_cuda_context_new(0));
  void* context = gst_cuda_context_get_handle(own.get());
  sender.set_caps(unpadded_caps);
  Receiver receiver(
      "lossless=true window=1 io-mode=import",
      {.caps = "video/x-raw(memory:CUDAMemory)", .prepare = [&](GstElement* pipeline) {
         gst_element_set_context(pipeline, adopt(gst_context_new_cuda_context(own.get())).get());
       }});
#else
  void* context = Machine::get().raw_context();
  sender.set_caps(unpadded_caps);
  Receiver receiver("lossless=true window=1 io-mode=import");
#endif
  return reader_tears(sender, receiver, context);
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

TEST_ON(cuda_memory, a_slow_writer_tears_no_download) {
  CHECK(!slow_writer_tears_a_frame(false, "lossless=true backend=host"));
}

TEST_ON(cuda_memory, a_slow_writer_tears_a_download_without_the_fence) {
  take_fences_out();
  CHECK(slow_writer_tears_a_frame(false, "lossless=true backend=host"));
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

TEST_ON(cuda_memory, the_status_charges_a_slow_writer_to_the_producer) {
  Link link("lossless=true backend=host");
  SlowStream stream(Machine::get().raw_context());
  CHECK(!writer_tears(link, link.sender.frame().get(), stream));
  EVENTUALLY(fetch_status(address(), 10s).consumers.at(0).holds.count == 1);
  const wire::Status status = fetch_status(address(), 10s);
  CHECK(status.fence_waits.count == 1 && Duration(status.fence_waits.total_ns) > 200ms);
  CHECK(status.downloads.count == 1 && Duration(status.downloads.total_ns) > 200ms);
  CHECK_EQ(status.consumers.at(0).fence_waits.count, 0U);
}

TEST_ON(cuda_memory, the_status_charges_a_slow_reader_to_that_consumer) {
  Link link;
  SlowStream stream(Machine::get().raw_context());
  link.sender.push_stamps(1, 1);
  Ref<GstBuffer> buffer = link.receiver.pull();
  CHECK(!device_bytes(buffer.get(), GST_MAP_READ).empty());
  stream.delay();
  buffer.reset();
  EVENTUALLY(fetch_status(address(), 10s).consumers.at(0).holds.count == 1);
  const wire::ConsumerStatus reader = fetch_status(address(), 10s).consumers.at(0);
  CHECK(reader.fence_waits.count == 1 && Duration(reader.fence_waits.total_ns) > 200ms);
  CHECK(reader.holds.total_ns >= reader.fence_waits.total_ns);
}

}  // namespace cudaipc::test::fences_suite
