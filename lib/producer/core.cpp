// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/core.h"

#include <strings.h>

namespace cudaipc {
namespace {

// How long a consumer that restarts may take to release the frames of its last connection.
constexpr Duration restart_grace = std::chrono::seconds(1);

// The environment has its say only where the program has left the choice open.
PoolType pool_type_for(PoolType chosen) {
  const char* name = std::getenv("CUDAIPC_POOL_TYPE");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != PoolType::automatic || !name || !*name)
    return chosen;
  for (const PoolType type : {PoolType::automatic, PoolType::mempool, PoolType::vmm}) {
    if (strcasecmp(name, name_of(type)) == 0)
      return type;
  }
  throw Error(Errc::invalid, "CUDAIPC_POOL_TYPE is ", quote(name), "; use auto, mempool or vmm");
}

}  // namespace

[[gnu::hot]] void ProducerCore::Lock::unlock() {
  if (core_.is_settled())
    return core_.mutex_.unlock();
  const Remains remains = core_.settle();
  core_.mutex_.unlock();
  try {
    for (const wire::Event& event : remains.events_for_upstream)
      core_.upstreams.send(event);
  } catch (const std::bad_alloc&) {
    CUDAIPC_LOG(core_.notifier.log(), warning, "no memory to pass an event upstream");
  }
}

void ProducerCore::Lock::wait_for(std::span<pollfd> fds, Time deadline) {
  unlocked([&] { cudaipc::wait_for(fds, deadline); });
}

ProducerCore::ProducerCore(ProducerOptions options)
    : keeps_frames(options.keep_last || options.history > Duration::zero()),
      min_clients(options.min_clients),
      notifier(std::move(options.observer), options.log),
      admission(options.admission, Identity::of_this_process()),
      slots(options.log, pool_type_for(options.pool_type)),
      sessions{
          slots, notifier, options.stall_timeout.value_or(usual_stall_timeout),
          [this](ClientSession& session, const wire::Hello& hello) { answer(session, hello); }},
      clients(sessions),
      output(sessions, fences, download_fences, options.expected_location, options.keep_last,
             options.history) {
  sessions.allows_lossless = options.admission.allow_lossless;
  sessions.is_patient_with_files = !options.stall_timeout;
  sessions.terms.is_live = options.is_live;
  if (options.passes_events_upstream)
    sessions.events_for_upstream.emplace();
  listen_at(Address(options.address));
}

void ProducerCore::listen_at(const Address& address) {
  auto made = std::make_unique<Listener>(address, admission.rules());
  admission.set_socket(made->readers(), !address.is_abstract());
  listener = std::move(made);
  CUDAIPC_LOG(notifier.log(), info, "listening on ", quote(address.text()));
  notifier.service().set();
  update_terms();
}

void ProducerCore::update_terms() {
  if (std::ranges::any_of(clients, &ClientSession::awaits_results))
    sessions.set_awaited();
  if (listener)
    sessions.terms.readers = listener->able_to_reach(admission.readers());
  for (const SharedSession& session : clients) {
    if (const auto objection = admission.objection_to(session->uid());
        objection && session->is_joined())
      session->dismiss_as_refused(*objection);
    session->update_terms();
  }
  sessions.has_new_terms = false;
}

void ProducerCore::answer(ClientSession& session, const wire::Hello& hello) {
  if (!listener || (is_suspended && !hello.status_only))
    return session.close();

  size_t lingering = 0;
  size_t leaving = 0;
  for (const SharedSession& other : clients) {
    if (const std::optional<Time> since = other->lingering_since())
      ++(Clock::now() < *since + restart_grace ? leaving : lingering);
  }
  const size_t joined = clients.count(&ClientSession::is_joined);
  if (const auto refusal = admission.objection_to(session.uid()))
    session.refuse(*refusal);
  else if (const auto objection = admission.objection_to(hello, joined, lingering))
    session.refuse(*objection);
  else if (admission.objection_to(hello, joined, lingering + leaving))
    session.close();
  else if (hello.status_only)
    session.inform(status());
  else
    output.subscribe(clients.find(session.id()), hello);
}

// False if there was one already.
bool ProducerCore::note_failure(const Error& error) {
  listener.reset();
  notifier.service().set();
  notifier.wake_publisher();
  return !std::exchange(failure, failure.value_or(error));
}

void ProducerCore::fail(const Error& error) {
  if (!note_failure(error))
    return;
  for (const SharedSession& session : clients)
    session->dismiss(error.what());
}

void ProducerCore::fail_on_fence(const Error& error) noexcept {
  const bool is_news = note_failure(error);
  try {
    for (const SharedSession& session : clients)
      session->dismiss_without_backlog(error);
    if (is_news) {
      notifier.notify(
          {.kind = ProducerNotice::Kind::failure, .text = error.what(), .origin = error.origin()});
    }
  } catch (const std::bad_alloc&) {
    for (const SharedSession& session : clients)
      session->end_output();
  }
}

bool ProducerCore::has_holders() const {
  return clients.count(&ClientSession::may_hold_frames) > 0 || !sessions.leases.running().empty();
}

void ProducerCore::count_copy(const char* why) {
  copied.fetch_add(1, std::memory_order_relaxed);
  CUDAIPC_LOG(notifier.log(), debug, "a frame was copied into its slot: ", why);
}

void ProducerCore::pool_has_gone(const ForeignPool& pool) {
  const Lock lock(*this);
  slots.disown(pool);
}

wire::Status ProducerCore::status() const {
  wire::Status status{.skipped = sessions.skipped,
                      .copied = copied.load(std::memory_order_relaxed),
                      .held = static_cast<uint32_t>(slots.ledger().held_slots()),
                      .slots = static_cast<uint32_t>(slots.store().slot_count()),
                      .pool_bytes = slots.store().bytes(),
                      .pool_type = slots.pool_type(),
                      .release = CUDAIPC_VERSION,
                      .upstreams = upstreams.names()};
  output.describe(status);
  for (const SharedSession& session : clients) {
    if (session->is_joined())
      status.consumers.push_back(session->status());
  }
  return status;
}

[[gnu::hot]] bool ProducerCore::is_settled() const {
  return !slots.is_unsettled() && !sessions.has_closed_session && !sessions.has_new_terms &&
         !slots.ledger().has_garbage() && !output.has_spent_newest() &&
         (!sessions.events_for_upstream || sessions.events_for_upstream->empty()) &&
         std::ranges::all_of(clients, [](const SharedSession& s) { return s->is_settled(); });
}

ProducerCore::Remains ProducerCore::settle() noexcept {
  Allocator::Settlement settlement;
  try {
    if (sessions.has_new_terms)
      update_terms();
    if (output.has_spent_newest())
      output.forget_newest();
    if (slots.is_unsettled())
      settlement = slots.settle();
    for (const auto& [consumer, pool] : settlement.retirements) {
      // One that has closed lets go when its lease ends.
      if (const auto session = std::ranges::find(clients, consumer, &ClientSession::id);
          session != clients.end())
        (*session)->send_retire(pool);
    }
    for (const SharedSession& session : clients)
      session->settle();
  } catch (const std::bad_alloc&) {
    // The next Lock tries again. At worst a pool stays until its consumers close.
    slots.unsettle();
  }
  if (std::exchange(sessions.has_closed_session, false)) {
    clients.prune();
    output.prune();
  }
  Remains remains{std::move(settlement.dead), slots.ledger().take_garbage()};
  if (sessions.events_for_upstream)
    remains.events_for_upstream.swap(*sessions.events_for_upstream);
  return remains;
}

}  // namespace cudaipc
