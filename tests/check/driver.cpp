// SPDX-License-Identifier: LGPL-2.1-or-later
// Driver failures, injected at its function table, and the memory that applications bring.

#include <atomic>
#include <future>

#include "check/pipelines.h"
#include "consumer/consumer.h"
#include "memory/cuda/cuda.h"
#include "memory/cuda/driver.h"
#include "status/survey.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

namespace cudaipc::test::driver_suite {

namespace {

template <CUresult result, class... Arguments>
void refuse(CUresult (*&call)(Arguments...)) {
  call = [](Arguments...) { return result; };
}

std::atomic<int> slots_left;

void limit_slots_to(int count) {
  static const auto allocate = cuda::driver().allocate;
  slots_left = count;
  cuda::driver().allocate = [](CUdeviceptr* out, size_t size, CUmemoryPool pool, CUstream stream) {
    return --slots_left >= 0 ? allocate(out, size, pool, stream) : CUDA_ERROR_OUT_OF_MEMORY;
  };
  static const auto create = cuda::driver().block_create;
  cuda::driver().block_create = [](CUmemGenericAllocationHandle* out, size_t size,
                                   const CUmemAllocationProp* properties,
                                   unsigned long long flags) {
    const bool is_one_slot = size <= 2 * wire::mebibyte;
    return is_one_slot && --slots_left >= 0 ? create(out, size, properties, flags)
                                            : CUDA_ERROR_OUT_OF_MEMORY;
  };
}

// Over half of the smallest VMM block, so that each slot needs a block of its own.
struct LargeLink {
  explicit LargeLink(const std::string& source = "lossless=true", const std::string& sink = "")
      : sender(sink + " min-clients=1"), receiver(source) {
    CHECK(sender.set_caps(stamp_caps(640, 480)));
    sender.await_clients();
  }

  Sender sender;
  Receiver receiver;
};

std::string error_from_a_producer(const std::string& properties = "") {
  Pipeline producer(cat("stampsrc ! ", stamp_caps(), " ! ", sink(properties)));
  producer.set_state(GST_STATE_PLAYING);
  std::string first = producer.await_error();
  producer.set_state(GST_STATE_NULL);
  // Upstream adds its own, about the stream that has stopped.
  while (producer.count(GST_MESSAGE_ERROR) > 0)
    producer.await_error();
  return first;
}

std::string error_from_a_consumer(const char* sink) {
  Link link("lossless=true", sink);
  link.sender.push_stamps(1, 1);
  std::string error = link.receiver.await_error();
  link.sender.await_clients(0);
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  link.sender.push_stamps(2, 20);
  return error;
}

void expect_to_end_the_wait_for_memory(void (*interrupt)(Sender&)) {
  limit_slots_to(3);
  LargeLink link("lossless=true io-mode=import", "stall-timeout=0");
  link.sender.push_stamps(0, 2);
  const Ref<GstBuffer> last = link.sender.frame();
  auto acquired = std::async(std::launch::async, [&] {
    GstBuffer* buffer = nullptr;
    return gst_buffer_pool_acquire_buffer(last->pool, &buffer, nullptr);
  });
  CHECK(acquired.wait_for(100ms) == std::future_status::timeout);
  interrupt(link.sender);
  CHECK(acquired.wait_for(10s) == std::future_status::ready);
  CHECK_EQ(acquired.get(), GST_FLOW_FLUSHING);
}

}  // namespace

TEST_ON(gpu, a_gpu_that_cannot_create_pools_is_an_error) {
  refuse<CUDA_ERROR_NOT_SUPPORTED>(cuda::driver().pool_create);
  CHECK_SAYS(error_from_a_producer("pool-type=mempool"),
             "cuMemPoolCreate failed with CUDA_ERROR_NOT_SUPPORTED");
}

TEST_ON(gpu, a_gpu_that_cannot_export_pools_is_an_error) {
  refuse<CUDA_ERROR_NOT_SUPPORTED>(cuda::driver().pool_export);
  CHECK_SAYS(error_from_a_producer("pool-type=mempool"),
             "cannot export memory pools; use pool-type=auto or vmm");
  refuse<CUDA_ERROR_NOT_SUPPORTED>(cuda::driver().block_export);
  CHECK_SAYS(error_from_a_producer(),
             "cannot export VMM blocks; use pool-type=mempool, or backend=host");
}

TEST_ON(gpu, auto_falls_back_to_vmm_where_a_memory_pool_cannot_be_exported) {
  g_unsetenv("CUDAIPC_POOL_TYPE");
  refuse<CUDA_ERROR_NOT_SUPPORTED>(cuda::driver().pool_export);
  Link link;
  link.sender.push_stamps(0, 3);
  link.receiver.expect_stamps(0, 3);
  CHECK(fetch_status(address(), 10s).pool_type == PoolType::vmm);
}

TEST_ON(gpu, a_refused_block_import_fails_that_consumer_only) {
  refuse<CUDA_ERROR_INVALID_VALUE>(cuda::driver().block_import);
  CHECK_SAYS(error_from_a_consumer("pool-type=vmm"), "cuMemImportFromShareableHandle failed");
}

TEST_ON(gpu, downloads_work_where_host_memory_cannot_be_pinned) {
  refuse<CUDA_ERROR_NOT_SUPPORTED>(cuda::driver().host_register);
  Link link("lossless=true backend=host");
  link.sender.push_stamps(0, 3);
  link.receiver.expect_stamps(0, 3);
}

TEST_ON(gpu, no_memory_for_a_single_slot_is_an_error) {
  limit_slots_to(0);
  CHECK_SAYS(error_from_a_producer(), "out of GPU memory");
}

TEST_ON(gpu, a_refused_pool_import_fails_that_consumer_only) {
  refuse<CUDA_ERROR_INVALID_VALUE>(cuda::driver().pool_import);
  CHECK_SAYS(error_from_a_consumer("pool-type=mempool"),
             "cuMemPoolImportFromShareableHandle failed with CUDA_ERROR_INVALID_VALUE");
}

TEST_ON(gpu, a_refused_slot_import_fails_that_consumer_only) {
  refuse<CUDA_ERROR_OUT_OF_MEMORY>(cuda::driver().pointer_import);
  CHECK_SAYS(error_from_a_consumer("pool-type=mempool"),
             "out of GPU memory: cuMemPoolImportPointer");
}

TEST_ON(gpu, lossy_holds_that_leave_no_memory_drop_frames_and_the_producer_goes_on) {
  limit_slots_to(3);
  LargeLink link("io-mode=import buffer-size=7");
  link.sender.push_stamps(0, 50);
  CHECK(link.sender.stat("sink", "skipped") >= 47);
  link.receiver.expect_stamps(0, 50 - link.sender.stat("sink", "skipped"));
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  link.sender.push_stamps(50, 1);
  link.receiver.expect_stamps(50, 1);
}

TEST_ON(gpu, an_upstream_that_keeps_its_last_buffer_goes_on_too) {
  limit_slots_to(5);
  LargeLink link("io-mode=import buffer-size=7");
  Ref<GstBuffer> previous;
  for (uint32_t stamp = 0; stamp < 50; ++stamp) {
    previous = link.sender.stamped(stamp);
    CHECK_EQ(link.sender.push(adopt(gst_buffer_ref(previous.get()))), GST_FLOW_OK);
  }
  link.receiver.expect_stamps(0, 3);
}

TEST_ON(gpu, a_lossless_consumer_that_holds_all_the_memory_is_skipped_as_stalled) {
  limit_slots_to(3);
  LargeLink link("lossless=true io-mode=import", "stall-timeout=0.3");
  CHECK(time_of([&] { link.sender.push_stamps(0, 30); }) < 3s);
  CHECK_SAYS(link.sender.await_warning(), "is skipped");
  link.receiver.expect_stamps(0, 2);
}

TEST_ON(cuda_memory, a_failure_in_the_proposed_pool_is_no_eos_for_consumers) {
  limit_slots_to(100);
  LargeLink link;
  refuse<CUDA_ERROR_LAUNCH_FAILED>(cuda::driver().allocate);
  refuse<CUDA_ERROR_LAUNCH_FAILED>(cuda::driver().block_create);
  CHECK(!link.sender.frame());
  CHECK_SAYS(link.sender.await_error(), "CUDA_ERROR_LAUNCH_FAILED");
  link.sender.set_state(GST_STATE_NULL);
  CHECK_SAYS(link.receiver.await_warning(), "CUDA_ERROR_LAUNCH_FAILED");
}

TEST_ON(gpu, a_lossless_consumer_loses_nothing_when_memory_is_short) {
  limit_slots_to(2);
  LargeLink link;
  std::jthread producer([&] { link.sender.push_stamps(0, 40); });
  link.receiver.expect_stamps(0, 40);
}

TEST_ON(cuda_memory, a_flush_ends_upstreams_wait_for_memory) {
  expect_to_end_the_wait_for_memory([](Sender& s) { s.send(gst_event_new_flush_start()); });
}

TEST_ON(cuda_memory, a_stop_ends_upstreams_wait_for_memory_with_no_error) {
  expect_to_end_the_wait_for_memory([](Sender& s) { s.set_state(GST_STATE_READY); });
}

TEST_ON(gpu, a_failed_release_fence_never_releases) {
  Sender sender("min-clients=1");
  sender.set_caps(stamp_caps());
  Consumer consumer({.address = address(), .lossless = true});
  sender.push_stamps(1, 1);
  Consumer::Delivery delivery;
  while (!delivery.frame)
    delivery = consumer.receive(never);
  delivery.frame.import(Machine::get().device());
  delivery.frame.work = Work::in_context();

  refuse<CUDA_ERROR_LAUNCH_FAILED>(cuda::driver().context_record_event);
  delivery.frame = {};
  try {
    consumer.receive(never);
    CHECK(false);
  } catch (const Error& error) {
    CHECK_SAYS(error.what(), "CUDA_ERROR_LAUNCH_FAILED");
  }
  sender.await_clients(0);
  CHECK_EQ(sender.stat("sink", "held"), 1);
  // The hold, and with it both sockets, last as long as the process.
  _exit(0);
}

TEST_ON(cuda_memory, a_failed_publish_fence_announces_no_frame_and_no_eos) {
  Link link;
  cuda::driver().context_record_event = nullptr;
  refuse<CUDA_ERROR_LAUNCH_FAILED>(cuda::driver().context_synchronize);
  link.sender.push_stamps(1, 1);
  CHECK_SAYS(link.sender.await_error(), "CUDA_ERROR_LAUNCH_FAILED");
  link.sender.send(gst_event_new_eos());
  CHECK_SAYS(link.receiver.await_warning(), "lost the producer");
  CHECK_EQ(link.receiver.stat("src", "frames"), 0);
}

#ifdef HAVE_GSTCUDA

namespace {

void expect_one_copy_of(GstMemory* memory) {
  Link link;
  CHECK(memory);
  Ref<GstBuffer> buffer(gst_buffer_new());
  gst_buffer_append_memory(buffer.get(), memory);
  write_stamp(buffer.get(), 5);
  link.sender.push(std::move(buffer));
  link.receiver.expect_stamps(5, 1);
  CHECK_EQ(link.sender.stat("sink", "copied"), 1);
}

GstVideoInfo stamp_info() {
  GstVideoInfo info;
  gst_video_info_from_caps(&info, adopt(gst_caps_from_string(stamp_caps().c_str())).get());
  return info;
}

GstCudaContext* own_context() {
  return GST_CUDA_CONTEXT(Machine::get().context());
}

}  // namespace

TEST_ON(gpu, input_from_cuda_malloc_takes_one_copy) {
  const GstVideoInfo info = stamp_info();
  const std::shared_ptr<uint8_t> bytes = Machine::get().device().allocate(info.size);
  expect_one_copy_of(gst_cuda_allocator_alloc_wrapped(nullptr, own_context(), nullptr, &info,
                                                      reinterpret_cast<CUdeviceptr>(bytes.get()),
                                                      nullptr, [](gpointer) {}));
}

TEST_ON(gpu, input_from_another_context_takes_one_copy) {
  const GstVideoInfo info = stamp_info();
  const Ref<GstCudaContext> other(gst_cuda_context_new(0));
  expect_one_copy_of(gst_cuda_allocator_alloc(nullptr, other.get(), nullptr, &info));
}

TEST_ON(two_gpus, input_from_another_gpu_takes_one_copy) {
  const GstVideoInfo info = stamp_info();
  const Ref<GstCudaContext> other(gst_cuda_context_new(1));
  expect_one_copy_of(gst_cuda_allocator_alloc(nullptr, other.get(), nullptr, &info));
}

TEST_ON(hardware, input_from_cu_mem_create_takes_one_copy) {
  const GstVideoInfo info = stamp_info();
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  expect_one_copy_of(gst_cuda_allocator_virtual_alloc(
      nullptr, own_context(), nullptr, &info, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
}

#endif

}  // namespace cudaipc::test::driver_suite
