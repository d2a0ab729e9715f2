// SPDX-License-Identifier: LGPL-2.1-or-later
#include "check/pipelines.h"

#include <algorithm>
#include <random>

namespace cudaipc::test {
namespace {

std::string text_of(GstMessage* message) {
  GError* error = nullptr;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    gst_message_parse_error(message, &error, nullptr);
  else
    gst_message_parse_warning(message, &error, nullptr);
  std::string text = error->message;
  g_error_free(error);
  return text;
}

Ref<GstPad> pad_linked_to(GstElement* element, GstPadDirection direction, gpointer owner) {
  Ref<GstPad> pad(GST_PAD(gst_object_ref_sink(gst_pad_new("test", direction))));
  gst_pad_set_element_private(pad.get(), owner);
  const bool is_source = direction == GST_PAD_SRC;
  const Ref<GstPad> theirs(gst_element_get_static_pad(element, is_source ? "sink" : "src"));
  gst_pad_link_full((is_source ? pad : theirs).get(), (is_source ? theirs : pad).get(),
                    GST_PAD_LINK_CHECK_NOTHING);
  return pad;
}

template <class Owner>
Owner& owner_of(GstPad* pad) {
  return *static_cast<Owner*>(gst_pad_get_element_private(pad));
}

// Versions of GStreamer disagree on which of two settings of a property wins.
std::string with_defaults(const std::string& properties,
                          std::initializer_list<std::string> defaults) {
  std::string all = ' ' + properties;
  for (const std::string& setting : defaults) {
    if (all.find(' ' + setting.substr(0, setting.find('=') + 1)) == std::string::npos)
      all += ' ' + setting;
  }
  return all + ' ';
}

}  // namespace

std::string sink(const std::string& properties) {
  return "cudaipcsink" + with_defaults(properties, {"name=sink", "address=" + address(),
                                                    on_gpu() ? "backend=cuda" : "backend=host",
                                                    "min-clients=0", "stall-timeout=5"});
}

std::string src(const std::string& properties) {
  return "cudaipcsrc" + with_defaults(properties, {"name=src", "address=" + address(),
                                                   "connection-timeout=15", "lossless=false"});
}

Pipeline::Pipeline(const std::string& description) : description_(description) {
  GError* error = nullptr;
  GstElement* parsed = gst_parse_launch(description.c_str(), &error);
  if (error)
    fail_at(__FILE__, __LINE__, cat(description, ": ", error->message));
  if (!GST_IS_PIPELINE(parsed)) {
    GstElement* lone = std::exchange(parsed, gst_pipeline_new(nullptr));
    gst_bin_add(GST_BIN(parsed), lone);
  }
  pipeline_.reset(GST_ELEMENT(gst_object_ref_sink(parsed)));
  Machine::get().share_context_with(get());

  const auto keep = [](GstBus*, GstMessage* message, gpointer data) {
    auto& self = *static_cast<Pipeline*>(data);
    std::unique_lock lock(self.mutex_);
    const auto handler = self.handler_;
    lock.unlock();
    handler(message);
    lock.lock();
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
      char* debug = nullptr;
      gst_message_parse_error(message, nullptr, &debug);
      g_printerr("on the bus: %s\n%s\n", text_of(message).c_str(), take_string(debug).c_str());
    }
    self.messages_.emplace_back(gst_message_ref(message));
    // The sink watches for these.
    if (GST_MESSAGE_TYPE(message) & (GST_MESSAGE_ERROR | GST_MESSAGE_STATE_CHANGED))
      return GST_BUS_PASS;
    gst_message_unref(message);
    return GST_BUS_DROP;
  };
  gst_bus_set_sync_handler(adopt(gst_element_get_bus(get())).get(), keep, this, nullptr);
}

Pipeline::~Pipeline() {
  set_state(GST_STATE_NULL);
  gst_bus_set_sync_handler(adopt(gst_element_get_bus(get())).get(), nullptr, nullptr, nullptr);
  gst_bus_set_flushing(adopt(gst_element_get_bus(get())).get(), TRUE);
  if (count(GST_MESSAGE_ERROR) > 0)
    fail_at(__FILE__, __LINE__, "an error on the bus: " + await_error());
}

GstElement* Pipeline::element(const char* name) const {
  GstElement* found = gst_bin_get_by_name(GST_BIN(get()), name);
  CHECK(found);
  gst_object_unref(found);  // The pipeline keeps it.
  return found;
}

GstStateChangeReturn Pipeline::set_state(
    GstState state) {  // NOLINT(readability-make-member-function-const)
  return gst_element_set_state(get(), state);
}

Pipeline& Pipeline::play() {
  if (set_state(GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE)
    fail_at(__FILE__, __LINE__, "cannot play: " + await_error());
  return *this;
}

Ref<GstMessage> Pipeline::take(const std::function<bool(GstMessage*)>& matches) {
  Ref<GstMessage> taken;
  const bool came = eventually(
      [&] {
        const std::lock_guard lock(mutex_);
        const auto found =
            std::ranges::find_if(messages_, [&](auto& m) { return matches(m.get()); });
        if (found != messages_.end()) {
          taken = std::move(*found);
          messages_.erase(found);
        }
        return taken != nullptr;
      },
      30s);
  if (!came) {
    fail_at(__FILE__, __LINE__,
            cat("no such message came from ", description_, "; ",
                count(GST_MESSAGE_ERROR) > 0 ? await_error() : "no error"));
  }
  return taken;
}

Ref<GstMessage> Pipeline::await(GstMessageType type) {
  return take([type](GstMessage* message) { return GST_MESSAGE_TYPE(message) == type; });
}

std::string Pipeline::await_error() {
  return text_of(await(GST_MESSAGE_ERROR).get());
}

std::string Pipeline::await_warning() {
  return text_of(await(GST_MESSAGE_WARNING).get());
}

Ref<GstStructure> Pipeline::await_element_message(const char* name) {
  const Ref<GstMessage> found =
      take([name](GstMessage* m) { return gst_message_has_name(m, name); });
  return adopt(gst_structure_copy(gst_message_get_structure(found.get())));
}

size_t Pipeline::count(GstMessageType type) {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(messages_, type,
                            [](const auto& m) { return GST_MESSAGE_TYPE(m.get()); });
}

void Pipeline::handle_messages_with(std::function<void(GstMessage*)> handler) {
  const std::lock_guard lock(mutex_);
  handler_ = std::move(handler);
}

Ref<GstStructure> Pipeline::stats(const char* element_name) const {
  GstStructure* fields = nullptr;
  g_object_get(element(element_name), "stats", &fields, nullptr);
  return adopt(fields);
}

uint64_t Pipeline::stat(const char* element_name, const char* field) const {
  guint64 value = 0;
  CHECK(gst_structure_get_uint64(stats(element_name).get(), field, &value));
  return value;
}

guint Pipeline::clients(const char* element_name) const {
  guint count = 0;
  g_object_get(element(element_name), "num-clients", &count, nullptr);
  return count;
}

Sender::Sender(const std::string& properties)
    : Pipeline(sink("sync=false async=false " + properties)),
      pad_(pad_linked_to(element("sink"), GST_PAD_SRC, this)) {
  gst_pad_set_event_function(pad(), [](GstPad* own, GstObject*, GstEvent* event) -> gboolean {
    auto& self = owner_of<Sender>(own);
    Ref<GstEvent> owned(event);
    const std::lock_guard lock(self.mutex_);
    if (GST_EVENT_TYPE(event) >= GST_EVENT_CUSTOM_UPSTREAM)
      self.upstream_.push_back(std::move(owned));
    return TRUE;
  });
  gst_pad_set_query_function(pad(), [](GstPad* own, GstObject*, GstQuery* query) -> gboolean {
    const GstClockTime latency = owner_of<Sender>(own).latency_;
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY || !GST_CLOCK_TIME_IS_VALID(latency))
      return FALSE;
    gst_query_set_latency(query, TRUE, latency, GST_CLOCK_TIME_NONE);
    return TRUE;
  });
  gst_pad_set_active(pad(), TRUE);
  play();
  send(gst_event_new_stream_start("test"));
}

Sender::~Sender() {
  set_state(GST_STATE_NULL);
  gst_pad_set_active(pad(), FALSE);
  if (pool_)
    gst_buffer_pool_set_active(pool_.get(), FALSE);
}

bool Sender::set_caps(const std::string& caps) {
  const Ref<GstCaps> parsed(gst_caps_from_string(caps.c_str()));
  if (!caps.empty())
    send(gst_event_new_caps(parsed.get()));
  if (!std::exchange(has_segment_, true)) {
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    send(gst_event_new_segment(&segment));
  }
  if (pool_)
    gst_buffer_pool_set_active(pool_.get(), FALSE);
  pool_.reset();
  if (!caps.starts_with("video/x-raw") || !gst_video_info_from_caps(&info_, parsed.get()))
    return count(GST_MESSAGE_ERROR) == 0;

  const Ref<GstQuery> query(gst_query_new_allocation(parsed.get(), TRUE));
  GstBufferPool* proposed = nullptr;
  if (gst_pad_peer_query(pad(), query.get()) && gst_query_get_n_allocation_pools(query.get()) > 0)
    gst_query_parse_nth_allocation_pool(query.get(), 0, &proposed, nullptr, nullptr, nullptr);
  pool_.reset(proposed);
  return pool_ ? gst_buffer_pool_set_active(pool_.get(), TRUE) : count(GST_MESSAGE_ERROR) == 0;
}

Ref<GstBuffer> Sender::frame() {
  GstBuffer* buffer = nullptr;
  if (pool_) {
    gst_buffer_pool_acquire_buffer(pool_.get(), &buffer, nullptr);
  } else {
    buffer = gst_buffer_new_allocate(nullptr, info_.size, nullptr);
    gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_INFO_FORMAT(&info_),
                                   info_.width, info_.height, info_.finfo->n_planes, info_.offset,
                                   info_.stride);
  }
  return adopt(buffer);
}

Ref<GstBuffer> Sender::stamped(uint32_t stamp) {
  Ref<GstBuffer> buffer = frame();
  if (!buffer)
    fail_at(__FILE__, __LINE__, "no buffer: " + await_error());
  write_stamp(buffer.get(), stamp);
  GST_BUFFER_PTS(buffer.get()) = stamp * GST_MSECOND;
  return buffer;
}

void Sender::push_stamps(uint32_t first, uint32_t count) {
  for (uint32_t stamp = first; stamp < first + count; ++stamp)
    CHECK_EQ(push(stamped(stamp)), GST_FLOW_OK);
}

Ref<GstEvent> Sender::await_upstream_event() {
  EVENTUALLY(static_cast<void>(std::lock_guard(mutex_)), !upstream_.empty());
  const std::lock_guard lock(mutex_);
  Ref<GstEvent> event = std::move(upstream_.front());
  upstream_.pop_front();
  return event;
}

Receiver::Receiver(const std::string& properties, Downstream downstream)
    : Pipeline(src(properties)),
      downstream_(std::move(downstream)),
      pad_(pad_linked_to(element("src"), GST_PAD_SINK, this)) {
  gst_pad_set_chain_function(pad(), [](GstPad* own, GstObject*, GstBuffer* buffer) {
    return owner_of<Receiver>(own).chain(buffer);
  });
  gst_pad_set_event_function(pad(), [](GstPad* own, GstObject*, GstEvent* event) -> gboolean {
    auto& self = owner_of<Receiver>(own);
    const std::lock_guard lock(self.mutex_);
    self.arrived_.emplace_back(GST_MINI_OBJECT_CAST(event));
    self.changed_.notify_all();
    return TRUE;
  });
  gst_pad_set_query_function(pad(), [](GstPad* own, GstObject*, GstQuery* asked) -> gboolean {
    return owner_of<Receiver>(own).query(asked);
  });
  gst_pad_set_active(pad(), TRUE);
  if (downstream_.prepare)
    downstream_.prepare(get());
  play();
}

Receiver::~Receiver() {
  stop();
  gst_pad_set_active(pad(), FALSE);
}

void Receiver::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    changed_.notify_all();
  }
  set_state(GST_STATE_NULL);
  const std::lock_guard lock(mutex_);
  arrived_.clear();
}

GstFlowReturn Receiver::chain(GstBuffer* buffer) {
  std::unique_lock lock(mutex_);
  arrived_.emplace_back(GST_MINI_OBJECT_CAST(buffer));
  holds_buffer_ = true;
  changed_.notify_all();
  changed_.wait(lock, [this] { return !holds_buffer_ || is_stopping_; });
  return is_stopping_ ? GST_FLOW_FLUSHING : GST_FLOW_OK;
}

bool Receiver::query(GstQuery* query) const {
  const Ref<GstCaps> taken(gst_caps_from_string(downstream_.caps.c_str()));
  GstCaps* asked = nullptr;
  switch (GST_QUERY_TYPE(query)) {
    case GST_QUERY_CAPS:
      gst_query_set_caps_result(query, taken.get());
      return true;
    case GST_QUERY_ACCEPT_CAPS:
      gst_query_parse_accept_caps(query, &asked);
      gst_query_set_accept_caps_result(query, gst_caps_can_intersect(asked, taken.get()));
      return true;
    case GST_QUERY_ALLOCATION:
      if (downstream_.takes_video_meta)
        gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
      if (downstream_.allocation)
        downstream_.allocation(query);
      return true;
    case GST_QUERY_CONTEXT:
      if (downstream_.context)
        gst_query_set_context(query, downstream_.context);
      return downstream_.context != nullptr;
    default:
      return false;
  }
}

Ref<GstMiniObject> Receiver::next() {
  std::unique_lock lock(mutex_);
  for (int waited = 0; !changed_.wait_for(lock, 100ms, [this] { return !arrived_.empty(); });) {
    if (count(GST_MESSAGE_ERROR) > 0 || ++waited > 200)
      fail_at(__FILE__, __LINE__, "nothing came; " + (waited > 200 ? "no error" : await_error()));
  }
  Ref<GstMiniObject> item = std::move(arrived_.front());
  arrived_.pop_front();
  auto* event = GST_IS_EVENT(item.get()) ? GST_EVENT_CAST(item.get()) : nullptr;
  if (!event) {
    holds_buffer_ = false;
    changed_.notify_all();
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    gst_event_copy_segment(event, &segment_);
  } else if (GstCaps* caps = nullptr; GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    gst_event_parse_caps(event, &caps);
    caps_.reset(gst_caps_ref(caps));
  }
  return item;
}

Ref<GstBuffer> Receiver::pull() {
  for (;;) {
    Ref<GstMiniObject> item = next();
    if (GST_IS_BUFFER(item.get()))
      return adopt(GST_BUFFER_CAST(item.release()));
    CHECK(GST_EVENT_TYPE(item.get()) != GST_EVENT_EOS);
  }
}

bool Receiver::has_buffer() {
  const std::lock_guard lock(mutex_);
  return holds_buffer_;
}

Ref<GstEvent> Receiver::pull_event(GstEventType type) {
  for (;;) {
    Ref<GstMiniObject> item = next();
    CHECK(GST_IS_EVENT(item.get()));
    if (GST_EVENT_TYPE(item.get()) == type)
      return adopt(GST_EVENT_CAST(item.release()));
  }
}

void Receiver::expect_stamps(uint32_t first, uint32_t count) {
  for (uint32_t stamp = first; stamp < first + count; ++stamp)
    CHECK_EQ(read_stamp(pull().get()), stamp);
}

Link::Link(const std::string& source, const std::string& sink, Downstream downstream)
    : sender(sink + " min-clients=1"), receiver(source, std::move(downstream)) {
  CHECK(sender.set_caps(stamp_caps()));
  sender.await_clients();
}

Ref<GstBuffer> random_bytes(size_t size) {
  static std::mt19937_64 random(size);
  auto* words = g_new(uint64_t, size / 8 + 1);
  std::generate_n(words, size / 8 + 1, std::ref(random));
  return adopt(gst_buffer_new_wrapped(words, size));
}

Ref<GstBuffer> buffer_of(std::string_view text) {
  return adopt(gst_buffer_new_memdup(text.data(), text.size()));
}

Duration time_of(const std::function<void()>& call) {
  const Time start = Clock::now();
  call();
  return Clock::now() - start;
}

}  // namespace cudaipc::test
