// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/pipeline_errors.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "os/clock.h"
#include "os/text.h"

namespace cudaipc::gst {

struct PostedError {
  std::shared_ptr<WeakRef<GstObject>> origin;
  const GstObject* address;  // To compare under the lock, where no last reference may be dropped.
  std::string text;
  Time when;
  // Set if its origin was on the way to PAUSED. A source's task can fail before that is announced.
  std::optional<std::thread::id> thread_while_starting;
};

namespace {

constexpr size_t most_errors = 256;
constexpr Duration outlived_after = std::chrono::seconds(1);

std::optional<std::thread::id> thread_if_starting(GstObject* origin) {
  if (!GST_IS_ELEMENT(origin))
    return std::nullopt;
  GST_OBJECT_LOCK(origin);
  const bool is_starting = GST_STATE(origin) == GST_STATE_READY;
  GST_OBJECT_UNLOCK(origin);
  return is_starting ? std::optional(std::this_thread::get_id()) : std::nullopt;
}

// Call it on the thread that announces that the entry's element has started.
bool is_from_an_earlier_run(PostedError& entry) {
  const auto thread = std::exchange(entry.thread_while_starting, std::nullopt);
  return !thread || thread == std::this_thread::get_id() ||
         Clock::now() > entry.when + outlived_after;
}

std::string text_of(GstMessage* message) {
  GError* error = nullptr;
  char* debug = nullptr;
  const bool is_error = GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
  (is_error ? gst_message_parse_error : gst_message_parse_warning)(message, &error, &debug);
  std::string text = cat(take_string(gst_object_get_name(message->src)), ": ", error->message);
  g_error_free(error);
  // The first line of the details is the place in the source code.
  const std::string details = take_string(debug);
  if (const size_t line = details.find('\n'); line != std::string::npos)
    text += cat(" (", details.substr(line + 1, 1000), ')');
  return text;
}

// rtspsrc only warns when a camera drops the connection, and then sends EOS.
bool is_failure(GstMessage* message) {
  return GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR ||
         (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING &&
          G_OBJECT_TYPE_NAME(message->src) == std::string_view("GstRTSPSrc") &&
          text_of(message).find("server closed the connection") != std::string::npos);
}

// Whether `origin` feeds `pad`, or is inside a bin that does. Ghost pads lead out of the sink's own
// bins, and a bin that is upstream counts as a whole.
bool feeds(GstObject* origin, GstPad* pad, std::set<GstObject*>& seen) {
  const Ref<GstPad> peer(gst_pad_get_peer(pad));
  const Ref<GstObject> owner(peer ? gst_pad_get_parent(peer.get()) : nullptr);
  if (!owner || !seen.insert(owner.get()).second)
    return false;
  if (GST_IS_PAD(owner.get()))
    return feeds(origin, GST_PAD_CAST(owner.get()), seen);
  if (gst_object_has_as_ancestor(origin, owner.get()))
    return true;

  std::vector<Ref<GstPad>> inputs;
  GST_OBJECT_LOCK(owner.get());
  for (const GList* item = GST_ELEMENT_CAST(owner.get())->sinkpads; item; item = item->next)
    inputs.emplace_back(GST_PAD_CAST(gst_object_ref(item->data)));
  GST_OBJECT_UNLOCK(owner.get());
  return std::ranges::any_of(inputs, [&](const auto& in) { return feeds(origin, in.get(), seen); });
}

}  // namespace

struct PipelineErrors::Log {
  void read(GstMessage* message) {
    if (!message->src)
      return;
    if (is_failure(message)) {
      PostedError entry{std::make_shared<WeakRef<GstObject>>(message->src), message->src,
                        text_of(message), Clock::now(), thread_if_starting(message->src)};
      const std::lock_guard lock(mutex);
      if (entries.size() == most_errors)
        entries.erase(entries.begin());
      entries.push_back(std::move(entry));
      has_entries = true;
    } else if (has_entries && GST_MESSAGE_TYPE(message) == GST_MESSAGE_STATE_CHANGED) {
      GstState before{};
      GstState now{};
      gst_message_parse_state_changed(message, &before, &now, nullptr);
      const std::lock_guard lock(mutex);
      if (before != GST_STATE_READY || now != GST_STATE_PAUSED)
        return;
      for (auto entry = entries.begin(); entry != entries.end();) {
        const bool is_over = entry->address == message->src && is_from_an_earlier_run(*entry);
        entry = is_over ? entries.erase(entry) : entry + 1;
      }
    }
  }

  std::vector<PostedError> copy() {
    const std::lock_guard lock(mutex);
    return entries;
  }

  std::atomic<bool> has_entries{false};
  std::atomic<Time> last_buffer{Time()};  // Kept only while there are entries.
  std::mutex mutex;                       // Guards `entries`. No other lock is taken under it.
  std::vector<PostedError> entries;       // The oldest first, which is the cause of the others.
};

PipelineErrors::PipelineErrors(GstPad* sink_pad) : pad_(sink_pad), log_(std::make_shared<Log>()) {
  bus_.reset(gst_element_get_bus(GST_ELEMENT_CAST(top_level_of(GST_PAD_PARENT(pad_)).get())));
  if (!bus_)
    return;
  using Shared = std::shared_ptr<Log>;
  const auto read = +[](GstBus*, GstMessage* message, Shared* log) { (*log)->read(message); };
  gst_bus_enable_sync_message_emission(bus_.get());
  handler_ =
      g_signal_connect_data(bus_.get(), "sync-message", G_CALLBACK(read), new Shared(log_),
                            [](gpointer log, GClosure*) { delete static_cast<Shared*>(log); }, {});
}

PipelineErrors::~PipelineErrors() {
  if (bus_) {
    g_signal_handler_disconnect(bus_.get(), handler_);
    gst_bus_disable_sync_message_emission(bus_.get());
  }
}

[[gnu::hot]] void PipelineErrors::note_buffer() {
  if (log_->has_entries.load(std::memory_order_relaxed))
    log_->last_buffer = Clock::now();
}

void PipelineErrors::forget() {
  const std::lock_guard lock(log_->mutex);
  log_->entries.clear();
}

std::optional<std::string> PipelineErrors::cause_of_eos() const {
  for (const PostedError& entry : log_->copy()) {
    std::set<GstObject*> seen;
    if (const Ref<GstObject> origin = entry.origin->get();
        origin && feeds(origin.get(), pad_, seen))
      return entry.text;
  }
  return std::nullopt;
}

std::optional<std::string> PipelineErrors::cause_of_stop() const {
  if (std::optional<std::string> cause = cause_of_eos())
    return cause;
  for (const PostedError& entry : log_->copy()) {
    if (log_->last_buffer.load() < entry.when + outlived_after)
      return entry.text;
  }
  return std::nullopt;
}

}  // namespace cudaipc::gst
