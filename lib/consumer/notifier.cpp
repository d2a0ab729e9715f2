// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/notifier.h"

namespace cudaipc {

ConsumerNotifier::ConsumerNotifier(Observer observer, Log log)
    : observer_(std::move(observer)), log_(std::move(log)) {
  receiver_poller_.watch(receiver_wakeup_.fd());
}

void ConsumerNotifier::notify(ConsumerNotice::Kind kind, std::string text, Origin origin) const {
  if (kind == ConsumerNotice::Kind::warning)
    CUDAIPC_LOG(log_, warning, text);
  if (observer_)
    observer_({kind, std::move(text), origin});
}

void ConsumerNotifier::watch(int socket) {
  receiver_poller_.watch_exclusively(socket);
  service_poller_.watch_exclusively(socket);
}

void ConsumerNotifier::forget(int socket) {
  receiver_poller_.forget(socket);
  service_poller_.forget(socket);
}

[[gnu::hot]] void ConsumerNotifier::receiver_has_woken() {
  receiver_.reset();
  receiver_is_called_.store(false, std::memory_order_relaxed);
  receiver_wakeup_.clear();
}

void ConsumerNotifier::wake_receiver() {
  if (receiver_ == Way::polls)
    receiver_is_called_.store(true, std::memory_order_relaxed);
  else if (receiver_)
    receiver_wakeup_.set();
}

[[gnu::hot]] void ConsumerNotifier::announce(bool has_news) {
  if (has_news)
    wake_receiver();
  if (ready_ && has_news)
    ready_->set();
  else if (ready_)
    ready_->clear();
}

int ConsumerNotifier::ready_fd() {
  if (!ready_)
    ready_.emplace();
  return ready_->fd();
}

}  // namespace cudaipc
