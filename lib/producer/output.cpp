// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/output.h"

namespace cudaipc {

void Output::subscribe(SharedSession session, const wire::Hello& hello) {
  ClientSession& subscriber = *subscribers_.emplace_back(std::move(session));
  subscriber.open_gate(gates_.last_opened());
  subscriber.join(hello, state_, frames_.last());
  if (has_ended_)
    subscriber.send_end(frames_.last());
}

void Output::prune() {
  std::erase_if(subscribers_, [](const SharedSession& session) { return session->is_closed(); });
}

[[gnu::hot]] Output::Blocker Output::find_blocker(const ClientSession::Need& need) {
  Blocker blocker;
  for (const SharedSession& session : subscribers_) {
    if (const std::optional<Time> limit = session->blocks_until(need))
      blocker = {session, std::min(blocker.until, *limit)};
  }
  return blocker;
}

void Output::set_stream(const wire::Stream& stream) {
  if (!state_.set_stream(stream))
    return;
  CUDAIPC_LOG(context_.notifier.log(), info, "the stream is now ",
              quote(stream.caps.empty() ? stream.format : stream.caps), ", in ",
              name_of(stream.location.backend), " memory");
  for (const SharedSession& session : subscribers_)
    session->send_stream();
}

[[gnu::hot]] void Output::publish(wire::Frame& frame, const SlotRef& slot) {
  has_ended_ = false;
  // Counted first: if memory runs out halfway, the next frame must not repeat the number.
  frames_.count(Clock::now());
  frame.sequence = frames_.last();
  CUDAIPC_LOG(context_.notifier.log(), trace, "frame ", frame.sequence,
              " is published: ", frame.size, " bytes in slot ", frame.slot);
  for (wire::Bytes& encoded : encoded_)
    encoded.clear();

  const auto need = ClientSession::Need::of(frame, slot);
  for (const SharedSession& session : subscribers_) {
    if (!session->is_joined())
      continue;
    if (const char* objection = session->objection_to(need, slot)) {
      session->count_drop(objection);
      continue;
    }
    const wire::Version version = session->transport().version();
    wire::Bytes& encoded = encoded_.at(version - 1);
    if (encoded.empty())
      wire::encode(frame, version, encoded);
    session->send_frame(frame, encoded, slot, gates_.newest());
  }
}

void Output::skip(const char* why, bool is_a_drop) {
  frames_.count(Clock::now());
  CUDAIPC_LOG(context_.notifier.log(), debug, "frame ", frames_.last(), " goes to nobody: ", why);
  const uint64_t before = context_.skipped;
  for (const SharedSession& session : subscribers_) {
    if (session->is_joined())
      session->count_drop(why);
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

void Output::send_event(const wire::Event& event) {
  if (event.sticky && !state_.keep(event))
    context_.notifier.warn("over 256 sticky events; late joiners miss the rest");
  for (const SharedSession& session : subscribers_)
    session->send_event(event);
}

void Output::end() {
  has_ended_ = true;
  for (const SharedSession& session : subscribers_)
    session->send_end(frames_.last());
}

}  // namespace cudaipc
