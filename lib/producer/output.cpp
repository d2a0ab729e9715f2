// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/output.h"

namespace cudaipc {

void Output::subscribe(SharedSession session, const wire::Hello& hello) {
  ClientSession& subscriber = *subscribers_.emplace_back(std::move(session));
  subscriber.open_gate(gates_.last_opened());
  subscriber.open_download_gate(download_gates_.last_opened());
  subscriber.join(hello, state_, frames_.last(), newest_location_);
  if (has_ended_)
    subscriber.send_end(frames_.last());
}

void Output::describe(wire::Status& status) const {
  status.stream = state_.stream() ? *state_.stream() : wire::Stream{};
  status.fence_waits = gates_.waits();
  status.downloads = download_gates_.waits();
  frames_.describe(status, Clock::now());
}

void Output::prune() {
  std::erase_if(subscribers_, [](const SharedSession& session) { return session->is_closed(); });
}

bool Output::needs_copy(const Outgoing& frame) const {
  return std::ranges::any_of(
      subscribers_, [&](const SharedSession& session) { return session->needs_copy(frame); });
}

[[gnu::hot]] Output::Blocker Output::ask_about(const Location& gpu) {
  newest_location_ = gpu;
  Blocker blocker;
  for (const SharedSession& session : subscribers_) {
    session->ask_about(gpu);
    if (!session->is_waited_for())
      continue;
    // The kept frame must be on its way before the next one replaces it.
    const auto limit = session->awaits_kept_download() ? never : session->answers_by();
    if (limit && Clock::now() < *limit)
      blocker = {session, std::min(blocker.until, *limit)};
  }
  return blocker;
}

void Output::set_stream(const wire::Stream& stream) {
  if (!state_.set_stream(stream))
    return;
  forget_last_frame();
  ask_about(stream.location);
  CUDAIPC_LOG(context_.notifier.log(), info, "the stream is now ",
              quote(stream.caps.empty() ? stream.format : stream.caps), ", in ",
              name_of(stream.location.backend), " memory");
  for (const SharedSession& session : subscribers_)
    session->send_stream();
}

[[gnu::hot]] void Output::publish(const Outgoing& frame, std::optional<Memory> memory) {
  has_ended_ = false;
  forget_last_frame();
  // Counted first: if memory runs out halfway, the next frame must not repeat the number.
  frames_.count(Clock::now());
  for (wire::Frame* form : {frame.own, frame.forwarded}) {
    if (form)
      form->sequence = frames_.last();
  }
  CUDAIPC_LOG(context_.notifier.log(), trace, "frame ", frames_.last(),
              " is published: ", frame.any().size, " bytes in slot ", frame.any().slot);
  if (memory)
    keep(frame, std::move(*memory));
  for (EncodedFrame& encoded : encodings_)
    encoded.forget();
  for (const SharedSession& session : subscribers_) {
    if (session->is_joined())
      session->offer(frame, encodings_, gates_.newest(), state_.last_frame != nullptr);
  }
}

void Output::send_download(const wire::Frame& frame, bool is_last_slot) {
  EncodedFrame encoded;
  for (const SharedSession& session : subscribers_)
    session->offer_download(frame, is_last_slot, encoded, download_gates_.newest());
}

void Output::drop_download(Sequence sequence) {
  for (const SharedSession& session : subscribers_)
    session->drop_download(sequence);
}

void Output::keep(const Outgoing& frame, Memory memory) {
  // The last slot that there is memory for is needed for the next frame.
  if (!state_.stream()->is_raw() || frame.is_last_slot || !(frame.leaves_room || frame.own))
    return;
  state_.last_frame = std::make_shared<LastFrame>(
      LastFrame{.frame = frame.leaves_room ? *frame.forwarded : *frame.own,
                .origin = frame.leaves_room ? std::optional(*frame.origin) : std::nullopt,
                .loans = std::move(memory.loans),
                .gate = gates_.newest(),
                .published_at = monotonic_ns(),
                .gpu = frame.gpu,
                .sources = std::move(memory.sources),
                .written = std::move(memory.written)});
}

[[gnu::hot]] void Output::forget_last_frame() {
  if (!state_.last_frame)
    return;
  context_.garbage.push_back(std::move(state_.last_frame));
}

void Output::skip(const char* why, bool is_a_drop) {
  forget_last_frame();
  frames_.count(Clock::now());
  CUDAIPC_LOG(context_.notifier.log(), debug, "frame ", frames_.last(), " goes to nobody: ", why);
  const uint64_t before = context_.skipped;
  for (const SharedSession& session : subscribers_) {
    if (!session->is_joined())
      continue;
    session->forget_debt();
    session->count_drop(why, !is_a_drop);
  }
  if (is_a_drop && context_.skipped == before)
    ++context_.skipped;
}

void Output::open_gate(Gate gate) {
  gates_.open(gate);
  CUDAIPC_LOG(context_.notifier.log(), trace, "the GPU work behind gate ", gate, " is complete");
  for (const SharedSession& session : subscribers_)
    session->open_gate(gate);
  context_.notifier.wake_publisher();
}

void Output::open_download_gate(Gate gate) {
  download_gates_.open(gate);
  for (const SharedSession& session : subscribers_)
    session->open_download_gate(gate);
  context_.notifier.wake_publisher();
}

void Output::send_event(const wire::Event& event) {
  if (event.sticky && !state_.keep(event))
    context_.notifier.warn("over 256 sticky events; late joiners miss the rest");
  for (const SharedSession& session : subscribers_)
    session->send_event(event);
}

void Output::end() {
  has_ended_ = true;
  for (const SharedSession& session : subscribers_) {
    session->forget_debt_if_paused();
    session->send_end(frames_.last());
  }
}

}  // namespace cudaipc
