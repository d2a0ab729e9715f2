// SPDX-License-Identifier: LGPL-2.1-or-later
// The elements fit where nvcodec's did, and among GStreamer's own.

#include <fstream>
#include <map>
#include <regex>

#include "check/pipelines.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

namespace cudaipc::test::fit_suite {

namespace {

Ref<GstElement> make(const char* factory) {
  return adopt(GST_ELEMENT(gst_object_ref_sink(gst_element_factory_make(factory, nullptr))));
}

// Name to "type | default", for the properties that the element itself adds.
std::map<std::string, std::string> real_properties(const char* factory) {
  const Ref<GstElement> element = make(factory);
  std::map<std::string, std::string> found;
  guint count = 0;
  GParamSpec** specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(element.get()), &count);
  for (GParamSpec* spec : std::span(specs, count)) {
    if (!std::string_view(g_type_name(spec->owner_type)).starts_with("GstCUDAIpc") &&
        !g_str_equal(spec->name, "stats"))
      continue;
    const GValue* initial = g_param_spec_get_default_value(spec);
    std::string type = G_IS_PARAM_SPEC_ENUM(spec) ? "enum" : g_type_name(spec->value_type);
    std::string value = !(spec->flags & G_PARAM_WRITABLE) ? "read-only"
                        : G_VALUE_HOLDS_STRING(initial)   ? cat(g_value_get_string(initial) ?: "")
                                                        : take_string(gst_value_serialize(initial));
    if (g_str_equal(spec->name, "perms"))
      value = cat('0', std::oct, g_value_get_uint(initial));
    found[spec->name] = cat(type, " | ", value);
  }
  g_free(specs);
  return found;
}

std::map<std::string, std::string> documented_properties(const std::string& heading) {
  std::ifstream page(environment("CUDAIPC_SOURCE_DIR") + "/docs/elements.md");
  CHECK(page.good());
  const std::regex row(R"(\| `([a-z-]+)` \| (\w+) \| `?([^`|]*?)`? ?\|.*)");
  std::map<std::string, std::string> found;
  bool is_inside = false;
  std::smatch match;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with('#'))
      is_inside = line == "## " + heading;
    else if (is_inside && std::regex_match(line, match, row))
      found[match[1]] = cat(match[2], " | ", match[3]);
  }
  return found;
}

std::string string_property(gpointer object, const char* name) {
  char* value = nullptr;
  g_object_get(object, name, &value, nullptr);
  return take_string(value);
}

}  // namespace

TEST_ON(host, the_reference_lists_the_real_properties) {
  for (const char* factory : {"cudapoolsink", "cudapoolsrc"}) {
    auto documented = documented_properties(factory);
    for (const auto& [name, description] : real_properties(factory)) {
      set_case(cat(factory, ' ', name));
      CHECK_EQ(documented[name], description);
      documented.erase(name);
    }
    CHECK(documented.empty());
  }
}

TEST_ON(host, nvcodecs_properties_keep_their_names_and_types) {
  auto sinks = real_properties("cudaipcsink");
  auto sources = real_properties("cudaipcsrc");
  for (auto* properties : {&sinks, &sources}) {
    CHECK_EQ(properties->at("address"), "gchararray | /tmp/gst.cuda.ipc");
    CHECK_EQ(properties->at("cuda-device-id"), "gint | -1");
  }
  CHECK_EQ(sinks["ipc-mode"], "enum | legacy");
  CHECK_EQ(sources["buffer-size"], "guint | 3");
  CHECK_EQ(sources["connection-timeout"], "guint | 5");
  CHECK_EQ(sources["processing-deadline"], "guint64 | 20000000");
  for (const auto& [nick, number] :
       {std::pair("copy", 0), std::pair("import", 1), std::pair("auto", 2)}) {
    int mode = -1;
    g_object_get(Pipeline(src(cat("io-mode=", nick))).element("src"), "io-mode", &mode, nullptr);
    CHECK_EQ(mode, number);
  }
}

TEST_ON(host, uris_map_to_addresses_and_back) {
  for (const auto& [uri, where] :
       {std::pair("cudaipc:///tmp/cam", "/tmp/cam"),
        std::pair("cudaipc:///tmp/front%20door%3F%25%C3%A9", "/tmp/front door?%\xc3\xa9"),
        std::pair("cudaipc://%40cam", "@cam")}) {
    const Ref<GstElement> source(GST_ELEMENT(
        gst_object_ref_sink(gst_element_make_from_uri(GST_URI_SRC, uri, nullptr, nullptr))));
    CHECK_EQ(string_property(source.get(), "address"), where);
    CHECK_EQ(take_string(gst_uri_handler_get_uri(GST_URI_HANDLER(source.get()))), uri);
  }
  for (const char* uri :
       {"cudaipc://host/cam", "cudaipc:///a%zz", "cudaipc:///a%00b", "cudaipc:///a?window=3"}) {
    GError* error = nullptr;
    CHECK(!gst_uri_handler_set_uri(GST_URI_HANDLER(make("cudaipcsrc").get()), uri, &error));
    CHECK_SAYS(error->message, "cudaipc:///absolute/path");
    g_error_free(error);
  }
}

TEST(playbin3_and_uridecodebin_play_the_source) {
  need_elements({"playbin3", "uridecodebin"});
  const std::string uri = " uri=cudaipc://" + address("a%20b");
  for (const bool is_playbin : {false, true}) {
    set_case(is_playbin ? "playbin3" : "uridecodebin");
    Pipeline producer("videotestsrc is-live=true ! video/x-raw,format=I420 ! " +
                      sink("address=\"" + address("a b") + '"'));
    Pipeline player(is_playbin ? "playbin3" + uri : "uridecodebin" + uri + " ! fakesink name=end");
    if (is_playbin)
      g_object_set(player.get(), "video-sink", gst_element_factory_make("fakesink", "end"),
                   nullptr);
    producer.play();
    player.play();
    EVENTUALLY(adopt(gst_bin_get_by_name(GST_BIN(player.get()), "end")) &&
               player.stat("end", "rendered") >= 5);
    producer.set_state(GST_STATE_NULL);
    const Ref<GstMessage> news = player.await(GST_MESSAGE_ELEMENT);
    const Ref<GstPad> importer(gst_element_get_static_pad(GST_ELEMENT(news->src), "src"));
    EVENTUALLY(adopt(gst_pad_get_sticky_event(importer.get(), GST_EVENT_EOS, 0)) != nullptr);
    // The experimental playbin3 of 1.20 does not pass that EOS on.
    if (!is_playbin || GST_CHECK_VERSION(1, 22, 0))
      player.await(GST_MESSAGE_EOS);
  }
}

TEST(fakevideosink_takes_the_source_with_no_critical) {
  need_elements({"fakevideosink"});
  Pipeline consumer(src() + "! fakevideosink");
  consumer.play();
  Pipeline producer("videotestsrc num-buffers=3 ! " + sink("min-clients=1"));
  producer.play();
  consumer.await(GST_MESSAGE_EOS);
}

TEST(memory_that_the_sink_cannot_read_is_an_error_that_names_the_element_to_add) {
  for (const auto& [memory, element] :
       {std::pair("GLMemory", "add gldownload"), std::pair("DMABuf", "add vapostproc"),
        std::pair("NVMM", "add nvvideoconvert")}) {
    set_case(memory);
    const std::string caps = cat("video/x-raw(memory:", memory, "),format=RGBA,width=64,height=48");
    Pipeline producer(cat("fakesrc ! ", caps, " ! queue ! ", sink()));
    producer.set_state(GST_STATE_PLAYING);
    CHECK_SAYS(producer.await_error(), element);
    producer.set_state(GST_STATE_NULL);
    while (producer.count(GST_MESSAGE_ERROR) > 0)
      producer.await_error();

    // An upstream that has a choice is still steered to system memory.
    const Sender sender;
    const Ref<GstCaps> both(gst_caps_from_string((caps + "; video/x-raw").c_str()));
    CHECK_EQ(take_string(gst_caps_to_string(
                 adopt(gst_pad_peer_query_caps(sender.pad(), both.get())).get())),
             "video/x-raw");
  }
}

#ifdef HAVE_GSTCUDA

namespace {

GstCudaContext* context_of(const Ref<GstBuffer>& buffer) {
  return GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer.get(), 0))->context;
}

Downstream in_context(GstCudaContext* context) {
  return {.prepare = [context](GstElement* pipeline) {
    gst_element_set_context(pipeline, adopt(gst_context_new_cuda_context(context)).get());
  }};
}

}  // namespace

TEST_ON(gpu, both_elements_use_the_context_that_the_application_sets_and_answer_queries_with_it) {
  const Ref<GstCudaContext> own(gst_cuda_context_new(0));
  Link link("lossless=true", "", in_context(own.get()));
  CHECK(GST_OBJECT(context_of(link.sender.frame())) == Machine::get().context());
  link.sender.push_stamps(1, 1);
  CHECK(context_of(link.receiver.pull()) == own.get());

  for (const auto& [pad, expected] : {std::pair(link.sender.pad(), Machine::get().context()),
                                      std::pair(link.receiver.pad(), GST_OBJECT(own.get()))}) {
    const Ref<GstQuery> query(gst_query_new_context(GST_CUDA_CONTEXT_TYPE));
    GstContext* answer = nullptr;
    CHECK(gst_pad_peer_query(pad, query.get()));
    gst_query_parse_context(query.get(), &answer);
    CHECK(g_value_get_object(gst_structure_get_value(gst_context_get_structure(answer),
                                                     GST_CUDA_CONTEXT_TYPE)) == expected);
  }
}

TEST_ON(two_gpus, a_source_whose_pipeline_is_on_another_gpu_uses_its_own_context) {
  const Ref<GstCudaContext> elsewhere(gst_cuda_context_new(1));
  Link link("lossless=true", "", in_context(elsewhere.get()));
  link.sender.push_stamps(1, 1);
  const Ref<GstBuffer> got = link.receiver.pull();
  guint ordinal = 9;
  g_object_get(context_of(got), "cuda-device-id", &ordinal, nullptr);
  CHECK_EQ(ordinal, 0);
  CHECK_EQ(read_stamp(got.get()), 1U);
}

TEST_ON(gpu, the_sink_proposes_a_pool_only_in_upstreams_context) {
  // The simulated driver has a second GPU.
  const Ref<GstCudaContext> elsewhere(gst_cuda_context_new(target() == "simulated" ? 1 : 0));
  for (GstCudaContext* upstreams : {elsewhere.get(), GST_CUDA_CONTEXT(Machine::get().context())}) {
    Sender sender("cuda-device-id=0");
    gst_pad_add_probe(
        sender.pad(), GST_PAD_PROBE_TYPE_QUERY_UPSTREAM,
        [](GstPad*, GstPadProbeInfo* info, gpointer context) {
          GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
          if (GST_QUERY_TYPE(query) != GST_QUERY_CONTEXT)
            return GST_PAD_PROBE_OK;
          gst_query_set_context(
              query, adopt(gst_context_new_cuda_context(GST_CUDA_CONTEXT(context))).get());
          return GST_PAD_PROBE_HANDLED;
        },
        upstreams, nullptr);
    sender.set_caps(stamp_caps());
    CHECK_EQ(sender.frame()->pool != nullptr, upstreams != elsewhere.get());
  }
}

#endif

}  // namespace cudaipc::test::fit_suite
