// SPDX-License-Identifier: LGPL-2.1-or-later
// fence=stream tears no frame and waits for no other stream, and the default suggests it only where
// it would help.

#include <gst/cuda/gstcuda.h>

#include "check/tearing.h"
#include "memory/cuda/driver.h"

namespace cudaipc::test::stream_fences_suite {

namespace {

void take_stream_fences_out() {
  cuda::driver().stream_query = [](CUstream) { return CUDA_SUCCESS; };
  cuda::driver().event_record = [](CUevent, CUstream) { return CUDA_SUCCESS; };
}

GpuStream stream_of(GstBuffer* buffer) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  return gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(GST_CUDA_MEMORY_CAST(memory)));
}

// So that no later stream can have its address.
Ref<GstMiniObject> hold_stream_of(GstBuffer* buffer) {
  GstCudaStream* stream =
      gst_cuda_memory_get_stream(GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer, 0)));
  CHECK(stream);
  return adopt(gst_mini_object_ref(GST_MINI_OBJECT_CAST(stream)));
}

bool slow_writer_tears_a_frame(bool from_own_memory) {
  Link link("lossless=true", "fence=stream");
  Ref<GstBuffer> buffer = link.sender.frame();
  if (from_own_memory)
    buffer.reset(gst_buffer_copy_deep(buffer.get()));
  CHECK(stream_of(buffer.get()));
  SlowStream stream(Machine::get().raw_context(), stream_of(buffer.get()));
  const bool is_torn = writer_tears(link, buffer.get(), stream);
  CHECK_EQ(link.sender.stat("sink", "copied"), int{from_own_memory});
  return is_torn;
}

// What comes after the source.
enum class Reader {
  application,    // It takes the stream that it finds in the memory.
  element,        // Its pool names its stream, as that of cudaconvert does.
  behind_a_tee,   // The same, but the tee drops the pool.
  other_context,  // Its pool names a stream that the memory cannot have.
};

// A link whose consumer has a context of its own.
class ReaderLink {
 public:
  ReaderLink(Reader reader, const std::string& properties)
      : stream_(GST_MINI_OBJECT_CAST(gst_cuda_stream_new(
            reader == Reader::other_context ? GST_CUDA_CONTEXT(Machine::get().context())
                                            : context_.get()))),
        receiver("lossless=true window=1 " + properties, downstream(reader)) {
    sender.set_caps(unpadded_caps);
  }

  void* context() const { return gst_cuda_context_get_handle(context_.get()); }
  GpuStream named_stream() const { return gst_cuda_stream_get_handle(stream()); }

 private:
  GstCudaStream* stream() const { return GST_CUDA_STREAM(stream_.get()); }

  void propose_pool(GstQuery* query) const {
    GstCaps* caps = nullptr;
    gst_query_parse_allocation(query, &caps, nullptr);
    const Ref<GstBufferPool> pool(gst_cuda_buffer_pool_new(stream()->context));
    GstStructure* config = gst_buffer_pool_get_config(pool.get());
    gst_buffer_pool_config_set_params(config, caps, 0, 0, 0);
    gst_buffer_pool_config_set_cuda_stream(config, stream());
    CHECK(gst_buffer_pool_set_config(pool.get(), config));
    gst_query_add_allocation_pool(query, pool.get(), 0, 0, 0);
  }

  Downstream downstream(Reader reader) const {
    return {.caps = "video/x-raw(memory:CUDAMemory)",
            .allocation =
                [=, this](GstQuery* query) {
                  if (reader == Reader::element || reader == Reader::other_context)
                    propose_pool(query);
                },
            .prepare = [this](GstElement* top) { gst_element_set_context(top, shared_.get()); },
            .context = reader == Reader::application ? nullptr : shared_.get()};
  }

  const Ref<GstCudaContext> context_{gst_cuda_context_new(0)};
  const Ref<GstContext> shared_{gst_context_new_cuda_context(context_.get())};
  const Ref<GstMiniObject> stream_;

 public:
  Sender sender{"min-clients=1"};
  Receiver receiver;
};

bool slow_reader_tears_a_frame(Reader reader, const std::string& io_mode) {
  set_case(cat("reader ", static_cast<int>(reader), ", io-mode=", io_mode));
  ReaderLink link(reader, "fence=stream io-mode=" + io_mode);
  const bool is_torn =
      reader_tears(link.sender, link.receiver, link.context(), [&](GstBuffer* buffer) {
        CHECK(stream_of(buffer));
        return reader == Reader::element ? link.named_stream() : stream_of(buffer);
      });
  CHECK_EQ(link.receiver.count(GST_MESSAGE_WARNING), 0);
  return is_torn;
}

// Whether a frame arrives while another stream of the producer's context is still at work.
bool frame_overtakes_other_work(const std::string& fence, bool from_own_memory) {
  Link link("lossless=true", "fence=" + fence);
  SlowStream other(Machine::get().raw_context());
  const auto next = [&] {
    Ref<GstBuffer> buffer = link.sender.stamped(1);
    return from_own_memory ? adopt(gst_buffer_copy_deep(buffer.get())) : std::move(buffer);
  };
  // The driver may wait for all its work to allocate or free, so both come before or after.
  const Ref<GstBuffer> first = next();
  const Ref<GstBuffer> second = next();
  device_bytes(second.get(), GST_MAP_WRITE);
  link.sender.push(adopt(gst_buffer_ref(first.get())));
  link.receiver.pull();

  other.delay(1s);
  link.sender.push(adopt(gst_buffer_ref(second.get())));
  link.receiver.pull();
  return other.is_busy();
}

bool release_overtakes_other_work(ReaderLink& link, bool maps_for_cuda = true) {
  SlowStream other(link.context());
  link.sender.push_stamps(1, 1);
  Ref<GstBuffer> buffer = link.receiver.pull();
  if (maps_for_cuda)
    device_bytes(buffer.get(), GST_MAP_READ);
  other.delay(1s);
  buffer.reset();
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  return other.is_busy();
}

// Sends frames, and starts a job on one of the producer's streams before every `period`th.
void send_beside_jobs(Link& link, int frames, int period, bool on_own_stream) {
  const Ref<GstBuffer> sample = link.sender.frame();
  SlowStream stream(Machine::get().raw_context(),
                    on_own_stream ? stream_of(sample.get()) : nullptr);
  for (int i = 0; i < frames; ++i) {
    Ref<GstBuffer> buffer = link.sender.frame();
    device_bytes(buffer.get(), GST_MAP_WRITE);
    if (i % period == 0)
      stream.delay(20ms);
    link.sender.push(std::move(buffer));
    link.receiver.pull();
  }
  // Once it has stopped, it has posted every message.
  link.sender.set_state(GST_STATE_READY);
}

}  // namespace

TEST_ON(cuda_memory, a_slow_writer_on_the_memorys_stream_tears_no_frame) {
  CHECK(!slow_writer_tears_a_frame(false));
  CHECK(!slow_writer_tears_a_frame(true));
}

TEST_ON(cuda_memory, a_slow_writer_on_the_memorys_stream_tears_one_without_the_fence) {
  take_stream_fences_out();
  CHECK(slow_writer_tears_a_frame(false));
  CHECK(slow_writer_tears_a_frame(true));
}

TEST_ON(cuda_memory, slow_work_on_the_legacy_default_stream_tears_no_frame) {
  Link link("lossless=true", "fence=stream");
  SlowStream legacy(Machine::get().raw_context(), CU_STREAM_LEGACY);
  CHECK(!writer_tears(link, link.sender.frame().get(), legacy));
  link.receiver.stop();
  link.sender.set_state(GST_STATE_NULL);

  ReaderLink reader(Reader::application, "fence=stream io-mode=import");
  CHECK(!reader_tears(reader.sender, reader.receiver, reader.context(),
                      [](GstBuffer*) -> GpuStream { return CU_STREAM_LEGACY; }));
}

TEST_ON(cuda_memory, a_frame_that_was_never_mapped_for_cuda_waits_for_no_work) {
  ReaderLink link(Reader::application, "io-mode=import");
  CHECK(release_overtakes_other_work(link, false));
}

TEST_ON(cuda_memory, a_graph_capture_is_spoilt_only_by_a_frame_on_the_gpu_and_the_stream_goes_on) {
  ReaderLink link(Reader::application, "io-mode=import");
  const auto capture_survives = [&](bool maps_for_cuda) {
    link.sender.push_stamps(1, 1);
    Ref<GstBuffer> buffer = link.receiver.pull();
    if (maps_for_cuda)
      device_bytes(buffer.get(), GST_MAP_READ);
    const CurrentContext current(link.context());
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    call_driver("cuStreamCreate", &stream, unsigned{CU_STREAM_NON_BLOCKING});
    call_driver("cuStreamBeginCapture_v2", stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    buffer.reset();
    std::this_thread::sleep_for(200ms);
    const bool survives = try_driver("cuStreamEndCapture", stream, &graph) == CUDA_SUCCESS;
    call_driver("cuStreamDestroy_v2", stream);
    EVENTUALLY(link.sender.stat("sink", "held") == 0);
    return survives;
  };
  CHECK(capture_survives(false));
  CHECK_EQ(link.receiver.count(GST_MESSAGE_WARNING), 0);
  CHECK(!capture_survives(true));
  link.sender.push_stamps(2, 1);
  link.receiver.expect_stamps(2, 1);
  CHECK_SAYS(link.receiver.await_warning(), "graph capture in this process was invalidated");
}

TEST_ON(cuda_memory, a_slow_reader_on_the_memorys_stream_sees_no_torn_frame) {
  for (const char* io_mode : {"import", "copy"}) {
    CHECK(!slow_reader_tears_a_frame(Reader::application, io_mode));
    CHECK(!slow_reader_tears_a_frame(Reader::element, io_mode));
  }
}

TEST_ON(cuda_memory, a_slow_reader_on_the_memorys_stream_sees_one_without_the_fence) {
  take_stream_fences_out();
  for (const char* io_mode : {"import", "copy"}) {
    CHECK(slow_reader_tears_a_frame(Reader::application, io_mode));
    CHECK(slow_reader_tears_a_frame(Reader::element, io_mode));
  }
}

TEST_ON(cuda_memory, elements_whose_stream_is_unknown_get_the_contexts_fence_and_one_warning) {
  for (const Reader reader : {Reader::behind_a_tee, Reader::other_context}) {
    ReaderLink link(reader, "fence=stream io-mode=import");
    CHECK(!reader_tears(link.sender, link.receiver, link.context()));
    link.receiver.stop();
    CHECK_EQ(link.receiver.count(GST_MESSAGE_WARNING), 1);
    CHECK_SAYS(link.receiver.await_warning(), "frames wait for the whole CUDA context");
  }
}

TEST_ON(cuda_memory, only_the_contexts_fence_keeps_a_frame_waiting_for_another_stream) {
  for (const bool from_own_memory : {false, true}) {
    CHECK(frame_overtakes_other_work("stream", from_own_memory));
    CHECK(!frame_overtakes_other_work("context", from_own_memory));
  }
}

TEST_ON(cuda_memory, only_the_contexts_fence_keeps_a_release_waiting_for_another_stream) {
  for (const Reader reader : {Reader::application, Reader::element}) {
    for (const std::string fence : {"stream", "context"}) {
      ReaderLink link(reader, "io-mode=import fence=" + fence);
      CHECK_EQ(release_overtakes_other_work(link), fence == "stream");
    }
  }
}

TEST_ON(cuda_memory, a_frame_under_way_when_downstream_changes_its_stream_is_not_torn) {
  for (const Reader reader : {Reader::application, Reader::element}) {
    ReaderLink link(reader, "fence=stream io-mode=import");
    CHECK(!reader_tears(link.sender, link.receiver, link.context(), [&](GstBuffer*) -> GpuStream {
      gst_pad_push_event(link.receiver.pad(), gst_event_new_reconfigure());
      return nullptr;
    }));
    // Once the source has negotiated again, it waits for the stream alone.
    CHECK(release_overtakes_other_work(link));
  }
}

TEST_ON(cuda_memory, an_application_keeps_its_stream_through_a_negotiation) {
  ReaderLink link(Reader::application, "fence=stream io-mode=import");
  link.sender.push_stamps(1, 1);
  const Ref<GstMiniObject> first = hold_stream_of(link.receiver.pull().get());
  link.sender.set_caps("video/x-raw,format=RGBA,width=256,height=48");
  link.sender.push_stamps(2, 1);
  CHECK(hold_stream_of(link.receiver.pull().get()) == first);
}

TEST_ON(cuda_memory, every_pool_of_a_sink_has_the_same_stream) {
  Link link;
  const Ref<GstMiniObject> first = hold_stream_of(link.sender.frame().get());
  link.sender.set_caps("video/x-raw(memory:CUDAMemory),format=RGBA,width=256,height=48");
  CHECK(hold_stream_of(link.sender.frame().get()) == first);
}

TEST_ON(cuda_memory, by_default_the_sources_memory_stays_on_the_default_stream) {
  ReaderLink link(Reader::element, "");
  link.sender.push_stamps(1, 1);
  CHECK(!stream_of(link.receiver.pull().get()));
}

TEST_ON(cuda_memory, a_sink_that_often_waits_for_other_streams_names_the_property_once) {
  Link link("lossless=true fence=stream");
  send_beside_jobs(link, 60, 1, false);
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING), 1);
  CHECK_SAYS(link.sender.await_warning(), "set fence=stream");
}

TEST_ON(cuda_memory, a_sink_that_seldom_waits_for_other_streams_says_nothing) {
  Link link("lossless=true fence=stream");
  send_beside_jobs(link, 400, 16, false);
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING), 0);
}

TEST_ON(cuda_memory, a_sink_that_waits_for_the_frames_own_work_says_nothing) {
  Link link("lossless=true fence=stream");
  send_beside_jobs(link, 60, 1, true);
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING), 0);
}

TEST_ON(cuda_memory, an_old_driver_does_not_blame_other_streams_for_the_next_frames_work) {
  cuda::driver().context_record_event = nullptr;
  Link link("lossless=true window=64 fence=stream");
  SlowStream own(Machine::get().raw_context(), stream_of(link.sender.frame().get()));
  for (int i = 0; i < 60; ++i) {
    Ref<GstBuffer> buffer = link.sender.frame();
    device_bytes(buffer.get(), GST_MAP_WRITE);
    own.delay(20ms);
    link.sender.push(std::move(buffer));
  }
  link.sender.set_state(GST_STATE_READY);
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING), 0);
}

TEST_ON(cuda_memory, a_source_that_often_waits_for_other_streams_names_the_property_once) {
  ReaderLink link(Reader::element, "io-mode=import");
  SlowStream other(link.context());
  for (uint32_t i = 0; i < 60; ++i) {
    link.sender.push_stamps(i, 1);
    const Ref<GstBuffer> buffer = link.receiver.pull();
    device_bytes(buffer.get(), GST_MAP_READ);
    other.delay(20ms);
  }
  link.receiver.stop();
  CHECK_EQ(link.receiver.count(GST_MESSAGE_WARNING), 1);
  CHECK_SAYS(link.receiver.await_warning(), "set fence=stream");
}

}  // namespace cudaipc::test::stream_fences_suite
