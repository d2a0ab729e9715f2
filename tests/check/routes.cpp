// SPDX-License-Identifier: LGPL-2.1-or-later
// The question about a GPU, the upload that can follow it, and the contexts that we make.

#include "check/mocks.h"
#include "check/pipelines.h"
#include "consumer/consumer.h"
#include "memory/cuda/cuda.h"
#include "memory/cuda/driver.h"
#include "status/survey.h"

namespace cudaipc::test::routes_suite {

namespace {

// From now on the driver lists its GPUs under other UUIDs, as in a container with a GPU of its own.
void pretend_to_have_another_gpu() {
  static const auto uuid_of = cuda::driver().device_uuid;
  cuda::driver().device_uuid = [](CUuuid* uuid, CUdevice device) {
    const CUresult result = uuid_of(uuid, device);
    uuid->bytes[15] = static_cast<char>(~uuid->bytes[15]);
    return result;
  };
}

size_t stack_size_in(void* context) {
  const cuda::Scope scope(static_cast<CUcontext>(context));
  size_t size = 0;
  call_driver("cuCtxGetLimit", &size, CU_LIMIT_STACK_SIZE);
  return size;
}

// Fills 2 KiB of its stack, and adds it up in an order that the compiler cannot know.
constexpr const char* stack_kernel = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry sum(.param .u64 out, .param .u32 step) {
  .local .align 4 .b8 numbers[2048];
  .reg .u64 %base, %at;
  .reg .u32 %i, %n, %total, %step;
  .reg .pred %more;
  mov.u64 %base, numbers;
  ld.param.u32 %step, [step];
  mov.u32 %i, 0;
fill:
  mad.wide.u32 %at, %i, 4, %base;
  st.local.u32 [%at], %i;
  add.u32 %i, %i, 1;
  setp.lt.u32 %more, %i, 512;
  @%more bra fill;
  mov.u32 %total, 0;
add_up:
  mul.lo.u32 %n, %i, %step;
  and.b32 %n, %n, 511;
  mad.wide.u32 %at, %n, 4, %base;
  ld.local.u32 %n, [%at];
  add.u32 %total, %total, %n;
  sub.u32 %i, %i, 1;
  setp.gt.u32 %more, %i, 0;
  @%more bra add_up;
  ld.param.u64 %at, [out];
  st.global.u32 [%at], %total;
  ret;
})";

uint32_t run_stack_kernel_in(void* context) {
  const std::shared_ptr<Device> device = cuda::device_in(context);
  const std::shared_ptr<uint8_t> result = device->allocate(sizeof(uint32_t));
  const cuda::Scope scope(static_cast<CUcontext>(context));
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  cuda::check(cuda::driver().module_load(&module, stack_kernel), "cuModuleLoadData");
  cuda::check(cuda::driver().module_function(&kernel, module, "sum"), "cuModuleGetFunction");
  uint8_t* out = result.get();
  uint32_t step = 7;
  std::array<void*, 2> arguments{&out, &step};
  cuda::check(
      cuda::driver().launch(kernel, 1024, 1, 1, 256, 1, 1, 0, nullptr, arguments.data(), nullptr),
      "cuLaunchKernel");
  device->finish(Work::in_context());
  uint32_t total = 0;
  device->copy(std::array{Copy::bytes(reinterpret_cast<Pointer>(&total), Backend::host, out,
                                      Backend::cuda, sizeof total)});
  return total;
}

// The CUcontext of a source whose pipeline was given none, and which `source` keeps alive.
void* context_made_by(const Ref<GstElement>& source) {
  Ref<GstContext> context;
  EVENTUALLY((context = adopt(gst_element_get_context(source.get(), "gst.cuda.context"))) !=
             nullptr);
  gpointer object = g_value_get_object(
      gst_structure_get_value(gst_context_get_structure(context.get()), "gst.cuda.context"));
  const auto handle_of =
      reinterpret_cast<void* (*)(void*)>(dlsym(RTLD_DEFAULT, "gst_cuda_context_get_handle"));
  return handle_of(object);
}

}  // namespace

TEST_ON(cuda_memory, a_source_with_another_gpu_uploads_the_download) {
  Sender sender("min-clients=1");
  sender.set_caps(stamp_caps(1920, 1080));
  EVENTUALLY(fetch_status(address(), 10s).stream.width == 1920);
  pretend_to_have_another_gpu();
  Receiver receiver("lossless=true", {.caps = "video/x-raw(memory:CUDAMemory)"});
  std::jthread producer([&] { sender.push_stamps(0, 40); });
  receiver.expect_stamps(0, 40);
  producer.join();
  CHECK_SAYS(receiver.await_warning(), "which this process does not have");
  CHECK(fetch_status(address(), 10s).consumers.at(0).route == Route::upload);
  CHECK_EQ(receiver.stat("src", "copied"), 40);
  CHECK_EQ(sender.stat("sink", "copied"), 40);
}

TEST_ON(gpu, a_download_needs_no_second_copy_for_a_reader_that_assumes_the_usual_strides) {
  Sender sender("min-clients=1");
  sender.set_caps(stamp_caps(100, 50));
  Receiver receiver("lossless=true backend=host", {.takes_video_meta = false});
  sender.push_stamps(0, 3);
  receiver.expect_stamps(0, 3);
  CHECK_EQ(receiver.stat("src", "copied"), 3);
}

TEST_ON(cuda_memory, a_failed_download_costs_only_those_who_needed_it) {
  static std::atomic<bool> fails = false;
  static const auto copy = cuda::driver().copy;
  static const auto copy_2d = cuda::driver().copy_2d;
  cuda::driver().copy = [](CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return fails ? CUDA_ERROR_INVALID_VALUE : copy(to, from, size, stream);
  };
  cuda::driver().copy_2d = [](const CUDA_MEMCPY2D* rows, CUstream stream) {
    return fails ? CUDA_ERROR_INVALID_VALUE : copy_2d(rows, stream);
  };
  Sender sender("min-clients=2");
  sender.set_caps(stamp_caps());
  Receiver in_place;
  Receiver downloader("lossless=true backend=host");
  sender.push_stamps(0, 1);
  downloader.expect_stamps(0, 1);

  Ref<GstBuffer> spoilt = sender.stamped(1);
  fails = true;
  CHECK_EQ(sender.push(std::move(spoilt)), GST_FLOW_OK);
  CHECK_SAYS(sender.await_warning(), "a download failed");
  fails = false;
  sender.push_stamps(2, 1);
  in_place.expect_stamps(0, 3);
  // After a failure on the fence thread it is dismissed, and connects again.
  uint32_t stamp = 3;
  in_place.stop();
  EVENTUALLY(sender.push_stamps(stamp++, 1), downloader.has_buffer());
  const Ref<GstBuffer> next = downloader.pull();
  CHECK(read_stamp(next.get()) >= 2U && GST_BUFFER_IS_DISCONT(next.get()));
}

TEST_ON(cuda_memory, a_context_of_our_own_reserves_no_stack_and_the_applications_is_left_alone) {
  const size_t before = stack_size_in(Machine::get().raw_context());
  Link link;
  const Ref<GstElement> pipeline(GST_ELEMENT(gst_object_ref_sink(gst_parse_launch(
      cat("cudapoolsrc name=src address=", address(), " ! fakesink async=false").c_str(),
      nullptr))));
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  link.sender.await_clients(2);
  link.sender.push_stamps(0, 2);
  link.receiver.expect_stamps(0, 2);
  void* ours = context_made_by(adopt(gst_bin_get_by_name(GST_BIN(pipeline.get()), "src")));
  CHECK(ours != Machine::get().raw_context());
  CHECK(before >= 1024 && stack_size_in(ours) < 64);
  CHECK_EQ(stack_size_in(Machine::get().raw_context()), before);
  if (target() == "cuda")
    CHECK_EQ(run_stack_kernel_in(ours), 511 * 512 / 2);
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
}

TEST_ON(gpu, a_lossy_consumer_that_never_answers_delays_no_frame) {
  Link link;
  link.sender.push_stamps(0, 1);
  MockConsumer silent;
  silent.greet(wire::Hello{.wants_questions = true});
  link.sender.await_clients(2);
  CHECK(time_of([&] { link.sender.push_stamps(1, 3); }) < 2s);
  link.receiver.expect_stamps(0, 4);
}

}  // namespace cudaipc::test::routes_suite
