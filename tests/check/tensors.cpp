// SPDX-License-Identifier: LGPL-2.1-or-later
// Results between GStreamer and a program without it: tensors, masks, regions and custom metas.

#include "check/pipelines.h"
#include "cudaipc.h"

#ifdef HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

namespace cudaipc::test::tensors_suite {

namespace {

using ApiFrame = std::shared_ptr<cudaipc_frame>;

ApiFrame owned(cudaipc_frame* frame) {
  return {frame, [](cudaipc_frame* ended) { cudaipc_frame_release(ended, nullptr); }};
}

// A sink, and a program that reads it.
struct ToProgram {
  ToProgram() {
    sender.set_caps(stamp_caps());
    CHECK_EQ(cudaipc_consumer_open(address().c_str(), nullptr, &consumer), CUDAIPC_OK);
    sender.await_clients();
  }
  ToProgram(const ToProgram&) = delete;
  ~ToProgram() { cudaipc_consumer_close(consumer); }

  // A copy in host memory.
  ApiFrame pass(const std::function<void(GstBuffer*)>& annotate) {
    Ref<GstBuffer> buffer = sender.stamped(1);
    annotate(buffer.get());
    CHECK_EQ(sender.push(std::move(buffer)), GST_FLOW_OK);
    cudaipc_frame* frame = nullptr;
    CHECK_EQ(cudaipc_consumer_receive(consumer, 20'000, &frame), CUDAIPC_OK);
    CHECK_EQ(cudaipc_frame_copy(owned(frame).get(), CUDAIPC_BACKEND_HOST, &frame), CUDAIPC_OK);
    return owned(frame);
  }

  Sender sender;
  cudaipc_consumer* consumer = nullptr;
};

// A program, and a source that reads it.
struct FromProgram {
  FromProgram() {
    cudaipc_producer_options options = CUDAIPC_PRODUCER_OPTIONS_INIT;
    options.backend = on_gpu() ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST;
    CHECK_EQ(cudaipc_producer_open(address().c_str(), &options, &producer), CUDAIPC_OK);
    CHECK_EQ(cudaipc_producer_wait_for_consumers(producer, 1, 20'000), CUDAIPC_OK);
  }
  FromProgram(const FromProgram&) = delete;
  ~FromProgram() { cudaipc_producer_close(producer, nullptr); }

  ApiFrame tensor(cudaipc_data_type type, std::vector<int64_t> shape, const char* bytes) const {
    cudaipc_frame* made = nullptr;
    CHECK_EQ(cudaipc_producer_borrow_tensor(producer, type, shape.size(), shape.data(),
                                            CUDAIPC_BACKEND_AUTO, 0, &made),
             CUDAIPC_OK);
    CHECK_EQ(cudaipc_frame_write(made, 0, bytes, 0, CUDAIPC_BACKEND_HOST, nullptr), CUDAIPC_OK);
    return owned(made);
  }

  Ref<GstBuffer> pass(const cudaipc_metadata& metadata) {
    cudaipc_format format = CUDAIPC_FORMAT_INIT;
    format.name = "RGBA";
    format.width = 64;
    format.height = 48;
    cudaipc_frame* frame = nullptr;
    CHECK_EQ(cudaipc_producer_borrow(producer, &format, 0, &frame), CUDAIPC_OK);
    CHECK_EQ(cudaipc_producer_publish(producer, &frame, &metadata, nullptr, 20'000), CUDAIPC_OK);
    return receiver.pull();
  }

  Receiver receiver;
  cudaipc_producer* producer = nullptr;
};

}  // namespace

TEST(a_program_reads_custom_and_reference_timestamp_metas) {
  ToProgram link;
  const ApiFrame frame = link.pass([](GstBuffer* buffer) {
    std::array<const char*, 1> tags{};
    gst_meta_register_custom("TheirMeta", tags.data(), nullptr, nullptr, nullptr);
    GstStructure* fields =
        gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, "TheirMeta"));
    const Ref<GstStructure> nested(gst_structure_from_string("in,list=<1,2>", nullptr));
    gst_structure_set(fields, "n", G_TYPE_UINT, 3, "text", G_TYPE_STRING, "a, \"b\"; \xc3\xa9\n",
                      "nested", GST_TYPE_STRUCTURE, nested.get(), "last", G_TYPE_BOOLEAN, TRUE,
                      nullptr);
    gst_buffer_add_reference_timestamp_meta(
        buffer, adopt(gst_caps_from_string("timestamp/x-ntp")).get(), 7, GST_CLOCK_TIME_NONE);
  });
  const cudaipc_metas* metas = nullptr;
  CHECK_EQ(cudaipc_frame_get_metas(frame.get(), &metas), CUDAIPC_OK);
  CHECK(metas->custom_count == 1 && metas->reference_time_count == 1);
  CHECK_EQ(std::string(metas->custom->name), "TheirMeta");
  std::string fields;
  for (const cudaipc_field& field : std::span(metas->custom->fields, metas->custom->field_count))
    fields += cat(field.name, '|', field.type, '|', field.value, '|');
  CHECK_SAYS(fields, "n|uint|3|text|string|a, \"b\"; \xc3\xa9\n|nested|structure|");
  CHECK(fields.ends_with("|last|boolean|true|"));
  CHECK_EQ(std::string(metas->reference_times->reference), "timestamp/x-ntp");
  CHECK(metas->reference_times->timestamp == 7 &&
        metas->reference_times->duration == CUDAIPC_NO_TIME);
}

TEST(a_programs_meta_is_a_custom_meta_and_its_regions_are_detections_too) {
  FromProgram link;
  const std::array<cudaipc_field, 2> fields{
      {{"count", "int", "3"}, {"door", "string", "in, \"a\""}}};
  const std::array<cudaipc_region, 2> regions{
      {{-1, 2, 3, 4, 0.5F, 9, "cat"}, {5, 6, 7, 8, -1, CUDAIPC_NO_TRACK, nullptr}}};
  cudaipc_metadata metadata = CUDAIPC_METADATA_INIT;
  metadata.fields = fields.data();
  metadata.regions = regions.data();
  metadata.field_count = metadata.region_count = 2;
  const Ref<GstBuffer> buffer = link.pass(metadata);

  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer.get(), CUDAIPC_APP_META);
  CHECK(meta != nullptr);
  int count = 0;
  CHECK(gst_structure_get_int(gst_custom_meta_get_structure(meta), "count", &count) && count == 3);
  CHECK_EQ(std::string(gst_structure_get_string(gst_custom_meta_get_structure(meta), "door")),
           fields[1].value);
  CHECK_EQ(gst_buffer_get_n_meta(buffer.get(), GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), 2);
#ifdef HAVE_ANALYTICS
  GstAnalyticsRelationMeta* analytics = gst_buffer_get_analytics_relation_meta(buffer.get());
  CHECK_EQ(gst_analytics_relation_get_length(analytics), 3);
  GstAnalyticsODMtd found{};
  GstAnalyticsMtd track{};
  CHECK(gst_analytics_relation_meta_get_od_mtd(analytics, 0, &found));
  std::array<gint, 4> box{};
  float confidence = 0;
  gst_analytics_od_mtd_get_location(&found, box.data(), &box[1], &box[2], &box[3], &confidence);
  CHECK(box == std::array{-1, 2, 3, 4} && confidence == 0.5F);
  CHECK_EQ(gst_analytics_od_mtd_get_obj_type(&found), g_quark_from_string("cat"));
  CHECK(gst_analytics_relation_meta_get_direct_related(
      analytics, found.id, GST_ANALYTICS_REL_TYPE_ANY, gst_analytics_tracking_mtd_get_mtd_type(),
      nullptr, &track));
#endif
}

TEST(a_regions_details_cross_between_c_and_the_elements) {
  const std::array<cudaipc_region, 2> regions{
      {{1, 2, 30, 40, 0.5F, 9, "car"}, {5, 6, 7, 8, -1, CUDAIPC_NO_TRACK, "plate"}}};
  const cudaipc_field text{"text", "string", "AB 12"};
  const std::array<cudaipc_region_details, 2> details{{{.id = 3}, {0, 3, 1, &text}}};
  cudaipc_metadata metadata = CUDAIPC_METADATA_INIT;
  metadata.regions = regions.data();
  metadata.region_details = details.data();
  metadata.region_count = 2;
  const Ref<GstBuffer> metas_only(gst_buffer_new());
  gst_buffer_copy_into(metas_only.get(), FromProgram().pass(metadata).get(), GST_BUFFER_COPY_META,
                       0, -1);
  CHECK_EQ(gst_buffer_get_video_region_of_interest_meta_id(metas_only.get(), 3)->w, 30);

  ToProgram link;
  const ApiFrame frame = link.pass([&](GstBuffer* buffer) {
    gst_buffer_copy_into(buffer, metas_only.get(), GST_BUFFER_COPY_META, 0, -1);
  });
  const cudaipc_metas* metas = nullptr;
  CHECK_EQ(cudaipc_frame_get_metas(frame.get(), &metas), CUDAIPC_OK);
  CHECK_EQ(cudaipc_frame_get_info(frame.get())->region_count, 2);
  const cudaipc_region_details& plate = metas->region_details[1];
  CHECK(metas->region_details[0].id == 3 && plate.id > 3 && plate.parent == 3 &&
        plate.attribute_count == 1);
  CHECK_EQ(cat(plate.attributes->name, '=', plate.attributes->value), "text=AB 12");
}

TEST(a_c_consumer_joins_results_and_reads_their_ages) {
  ToProgram model;
  const std::string results = address() + ".results";
  const char* const name = results.c_str();
  cudaipc_producer_options host = CUDAIPC_PRODUCER_OPTIONS_INIT;
  host.backend = CUDAIPC_BACKEND_HOST;
  cudaipc_producer* stage = nullptr;
  CHECK_EQ(cudaipc_producer_open(name, &host, &stage), CUDAIPC_OK);
  cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
  options.results = &name;
  options.result_count = 1;
  options.results_wait = CUDAIPC_FOREVER;
  cudaipc_consumer* join = nullptr;
  CHECK_EQ(cudaipc_consumer_open(address().c_str(), &options, &join), CUDAIPC_OK);
  model.sender.await_clients(2);
  CHECK_EQ(cudaipc_producer_wait_for_consumers(stage, 1, 20'000), CUDAIPC_OK);

  const ApiFrame seen = model.pass([](GstBuffer*) {});
  const cudaipc_region found{1, 2, 3, 4, 0.5F, CUDAIPC_NO_TRACK, "cat"};
  cudaipc_metadata metadata = CUDAIPC_METADATA_INIT;
  metadata.like = seen.get();
  metadata.regions = &found;
  metadata.region_count = 1;
  CHECK_EQ(cudaipc_producer_publish_tensors(stage, nullptr, &metadata, CUDAIPC_NO_STREAM, 0),
           CUDAIPC_OK);
  cudaipc_frame* joined = nullptr;
  CHECK_EQ(cudaipc_consumer_receive(join, 20'000, &joined), CUDAIPC_OK);
  const ApiFrame frame = owned(joined);
  const cudaipc_metas* metas = nullptr;
  CHECK_EQ(cudaipc_frame_get_metas(joined, &metas), CUDAIPC_OK);
  CHECK(metas->result_count == 1 && metas->results->address == results && metas->results->age == 0);
  CHECK_EQ(std::string(cudaipc_frame_get_info(joined)->regions->label), "cat");
  cudaipc_consumer_close(join);
  cudaipc_producer_close(stage, nullptr);
}

#ifdef HAVE_TENSOR_META
namespace {

std::string text_of(const cudaipc_tensor& tensor) {
  return {static_cast<const char*>(tensor.data), tensor.size};
}

std::string text_of(GstBuffer* buffer) {
  const std::vector<uint8_t> bytes = bytes_of(buffer);
  return {bytes.begin(), bytes.end()};
}

struct GivenTensor {
  std::string name;
  GstTensorDataType type;
  std::vector<gsize> shape;
  std::string bytes;
  GstTensorDimOrder order = GST_TENSOR_DIM_ORDER_ROW_MAJOR;
};

void add_tensors(GstBuffer* buffer, const std::vector<GivenTensor>& given) {
  auto** tensors = g_new(GstTensor*, given.size());
  for (size_t i = 0; const GivenTensor& one : given) {
    GstTensor* tensor = tensors[i++] = gst_tensor_alloc(one.shape.size());
    tensor->id = g_quark_from_string(one.name.c_str());
    tensor->data_type = one.type;
    tensor->dims_order = one.order;
    tensor->data = buffer_of(one.bytes).release();
    std::ranges::copy(one.shape, tensor->dims);
  }
  gst_tensor_meta_set(gst_buffer_add_tensor_meta(buffer), given.size(), tensors);
}  // NOLINT(clang-analyzer-unix.Malloc): the meta has taken the array.

// Two rows of three samples, four bytes apart.
void add_mask(GstBuffer* buffer, int number) {
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  meta = meta ? meta : gst_buffer_add_analytics_relation_meta(buffer);
  GstBuffer* mask = buffer_of(cat("abc.de", char('a' + number), '.')).release();
  gst_buffer_add_video_meta(mask, {}, GST_VIDEO_FORMAT_GRAY8, 3, 2);
  std::array<guint, 2> ids{7, 9};
  GstAnalyticsSegmentationMtd mtd{};
  CHECK(gst_analytics_relation_meta_add_segmentation_mtd(
      meta, mask, GST_SEGMENTATION_TYPE_INSTANCE, ids.size(), ids.data(), number, 2, 30, 20, &mtd));
}

// Its place, its size, its last region and its samples.
std::string mask_in(GstBuffer* buffer, guint id) {
  GstAnalyticsSegmentationMtd mtd{};
  CHECK(gst_analytics_relation_meta_get_segmentation_mtd(
      gst_buffer_get_analytics_relation_meta(buffer), id, &mtd));
  gint x = 0;
  gint y = 0;
  guint width = 0;
  guint height = 0;
  const Ref<GstBuffer> mask(gst_analytics_segmentation_mtd_get_mask(&mtd, &x, &y, &width, &height));
  const GstVideoMeta* layout = gst_buffer_get_video_meta(mask.get());
  const gsize last = gst_analytics_segmentation_mtd_get_region_count(&mtd) - 1;
  return cat(x, ',', y, ' ', width, 'x', height, ' ', layout->width, 'x', layout->height, ' ',
             gst_analytics_segmentation_mtd_get_region_id(&mtd, last), ' ', text_of(mask.get()));
}

}  // namespace

TEST(a_tensor_meta_and_a_mask_are_a_programs_tensors) {
  ToProgram link;
  const ApiFrame frame = link.pass([](GstBuffer* buffer) {
    add_mask(buffer, 5);
    add_tensors(
        buffer,
        {{"boxes", GST_TENSOR_DATA_TYPE_FLOAT16, {1, 3}, "aabbcc"},
         {"small", GST_TENSOR_DATA_TYPE_INT4, {3, 1}, "ab", GST_TENSOR_DIM_ORDER_COL_MAJOR}});
  });
  const cudaipc_frame_info& info = *cudaipc_frame_get_info(frame.get());
  std::string seen;
  for (const cudaipc_tensor& t : std::span(info.tensors, info.tensor_count)) {
    seen += cat(t.name, ' ', +t.type.code, '/', +t.type.bits, ' ', t.shape[0], 'x', t.shape[1],
                t.column_major ? " by columns " : " ", text_of(t), ';');
  }
  CHECK_EQ(seen, "boxes 2/16 1x3 aabbcc;small 0/4 3x1 by columns ab;mask.0 1/8 2x3 abcdef;");
  CHECK_EQ(link.sender.stat("sink", "copied"), has_cuda_memory() || !on_gpu() ? 0 : 1);
}

TEST(a_programs_tensors_are_a_tensor_meta_and_a_mask_that_hold_the_frame) {
  FromProgram link;
  const std::array tensors{link.tensor({4, 16, 1}, {2, 1}, "abcd"),
                           link.tensor({1, 8, 1}, {1, 2}, "ef")};
  const std::array<cudaipc_attachment, 2> attachments{
      {{"scores", tensors[0].get()}, {"mask.people", tensors[1].get()}}};
  cudaipc_metadata metadata = CUDAIPC_METADATA_INIT;
  metadata.tensors = attachments.data();
  metadata.tensor_count = attachments.size();
  Ref<GstBuffer> buffer = link.pass(metadata);

  GstTensorMeta* meta = gst_buffer_get_tensor_meta(buffer.get());
  CHECK(meta && meta->num_tensors == 1);
  const GstTensor& scores = *meta->tensors[0];
  CHECK_EQ(scores.id, g_quark_from_string("scores"));
  CHECK(scores.data_type == GST_TENSOR_DATA_TYPE_BFLOAT16 && scores.num_dims == 2);
  CHECK(scores.dims[0] == 2 && scores.dims[1] == 1);
  CHECK_EQ(is_on_device(gst_buffer_peek_memory(scores.data, 0)), on_gpu());
  CHECK_EQ(mask_in(buffer.get(), 0), "0,0 64x48 2x1 255 ef");

  Ref<GstBuffer> data(gst_buffer_ref(scores.data));
  buffer.reset();
  CHECK_EQ(link.receiver.stat("src", "held"), 1);
  CHECK_EQ(text_of(data.get()), "abcd");
  data.reset();
  EVENTUALLY(link.receiver.stat("src", "held") == 0);
}

TEST(more_masks_than_a_frame_has_tensors_all_cross) {
  Link link;
  Ref<GstBuffer> sent = link.sender.stamped(1);
  for (int number = 0; number < 20; ++number)
    add_mask(sent.get(), number);
  CHECK_EQ(link.sender.push(std::move(sent)), GST_FLOW_OK);
  const Ref<GstBuffer> got = link.receiver.pull();
  for (int number = 0; number < 20; ++number)
    CHECK_EQ(mask_in(got.get(), number), cat(number, ",2 30x20 3x2 9 abcde", char('a' + number)));
  CHECK(!gst_buffer_get_tensor_meta(got.get()));
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING) + link.receiver.count(GST_MESSAGE_WARNING), 0);
}

TEST(a_tensor_beyond_the_limits_is_an_error) {
  const auto error_for = [](const std::vector<GivenTensor>& given) {
    Link link;
    Ref<GstBuffer> sent = link.sender.stamped(1);
    add_tensors(sent.get(), given);
    CHECK_EQ(link.sender.push(std::move(sent)), GST_FLOW_ERROR);
    CHECK_SAYS(link.receiver.await_warning(), "lost the producer");
    return link.sender.await_error();
  };
  constexpr auto type = GST_TENSOR_DATA_TYPE_INT8;
  CHECK_SAYS(error_for({{"deep", type, std::vector<gsize>(9, 1), "a"}}), "8 dimensions");
  CHECK_SAYS(error_for({{"short", type, {2}, "a"}}), "match its shape");
  CHECK_SAYS(error_for({{"0", type, {1}, "a"}, {"0", type, {1}, "b"}}), "another of that name");
  std::vector<GivenTensor> many(17, {"", type, {1}, "a"});
  for (size_t i = 0; i < many.size(); ++i)
    many[i].name = cat(i);
  CHECK_SAYS(error_for(many), "limit of 16");
}
#endif

}  // namespace cudaipc::test::tensors_suite
