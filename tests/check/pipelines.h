// SPDX-License-Identifier: LGPL-2.1-or-later
// Pipelines that a test drives by hand.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "check/check.h"
#include "support/stamp.h"

namespace cudaipc::test {

// cudaipcsink and cudaipcsrc, named "sink" and "src", on the test's address and backend. They
// treat any stream as they would a live one.
std::string sink(const std::string& properties = "");
std::string src(const std::string& properties = "");

// Fails the test if it is destroyed with an error on its bus that nobody has asked for.
class Pipeline {
 public:
  explicit Pipeline(const std::string& description);
  Pipeline(const Pipeline&) = delete;
  virtual ~Pipeline();

  GstElement* get() const { return pipeline_.get(); }
  GstElement* element(const char* name) const;

  // Without waiting for preroll.
  GstStateChangeReturn set_state(GstState state);
  Pipeline& play();

  // These wait for such a message, and take it.
  Ref<GstMessage> await(GstMessageType type);
  std::string await_error();
  std::string await_warning();
  Ref<GstStructure> await_element_message(const char* name);
  size_t count(GstMessageType type);
  // Also shows each message to `handler`, on the thread that posts it.
  void handle_messages_with(std::function<void(GstMessage*)> handler);

  Ref<GstStructure> stats(const char* element_name) const;
  uint64_t stat(const char* element_name, const char* field) const;
  guint clients(const char* element_name = "sink") const;

 private:
  Ref<GstMessage> take(const std::function<bool(GstMessage*)>& matches);

  std::string description_;
  Ref<GstElement> pipeline_;
  std::mutex mutex_;  // Guards what follows.
  std::deque<Ref<GstMessage>> messages_;
  std::function<void(GstMessage*)> handler_ = [](GstMessage*) {};
};

// A playing cudaipcsink, into which the test pushes on its own thread.
class Sender : public Pipeline {
 public:
  explicit Sender(const std::string& properties = "");
  ~Sender() override;

  GstPad* pad() const { return pad_.get(); }
  void await_clients(guint count = 1) { EVENTUALLY(clients() == count); }

  // Also sends a segment, the first time, and takes the pool that the sink proposes.
  bool set_caps(const std::string& caps);
  bool send(GstEvent* event) { return gst_pad_push_event(pad(), event); }
  GstFlowReturn push(Ref<GstBuffer> buffer) { return gst_pad_push(pad(), buffer.release()); }

  // From the sink's pool, or else of system memory. Has a GstVideoMeta.
  Ref<GstBuffer> frame();
  Ref<GstBuffer> stamped(uint32_t stamp);
  void push_stamps(uint32_t first, uint32_t count);

  Ref<GstEvent> await_upstream_event();
  void answer_latency(GstClockTime latency) { latency_ = latency; }

 private:
  Ref<GstPad> pad_;
  Ref<GstBufferPool> pool_;
  GstVideoInfo info_{};
  bool has_segment_ = false;
  GstClockTime latency_ = GST_CLOCK_TIME_NONE;
  std::mutex mutex_;  // Guards upstream_.
  std::deque<Ref<GstEvent>> upstream_;
};

struct Downstream {
  std::string caps = "ANY";
  bool takes_video_meta = true;
  std::function<void(GstQuery*)> allocation;
  std::function<void(GstElement*)> prepare;
  GstContext* context = nullptr;  // Its answer to a context query.
};

// A playing cudaipcsrc. It hands over one buffer at a time, and waits until the test takes it.
class Receiver : public Pipeline {
 public:
  explicit Receiver(const std::string& properties = "lossless=true", Downstream downstream = {});
  ~Receiver() override;

  GstPad* pad() const { return pad_.get(); }
  Ref<GstBuffer> pull();
  bool has_buffer();
  // The next event of this type. Fails if a buffer comes first.
  Ref<GstEvent> pull_event(GstEventType type);
  // Of the buffer that was pulled last.
  GstCaps* caps() const { return caps_.get(); }
  const GstSegment& segment() const { return segment_; }
  // Pulls frames with these stamps.
  void expect_stamps(uint32_t first, uint32_t count);
  void stop();

 private:
  Ref<GstMiniObject> next();
  GstFlowReturn chain(GstBuffer* buffer);
  bool query(GstQuery* query) const;

  Downstream downstream_;
  Ref<GstPad> pad_;
  Ref<GstCaps> caps_;
  GstSegment segment_{};
  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::deque<Ref<GstMiniObject>> arrived_;
  bool holds_buffer_ = false;
  bool is_stopping_ = false;
};

// A sender with stamp caps, and a receiver that has joined it.
struct Link {
  explicit Link(const std::string& source = "lossless=true", const std::string& sink = "",
                Downstream downstream = {});

  Sender sender;
  Receiver receiver;
};

Ref<GstBuffer> random_bytes(size_t size);
Ref<GstBuffer> buffer_of(std::string_view text);

// Times a call.
Duration time_of(const std::function<void()>& call);

}  // namespace cudaipc::test
