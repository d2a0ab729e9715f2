// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link/producer.h"

#include "link/producer_core.h"
#include "os/thread.h"

namespace cudaipc {

Producer::Producer(Options options)
    : core_(std::make_shared<ProducerCore>(std::move(options))),
      service_(spawn("cudaipc-serve", [core = core_] { core->serve(); })) {}

Producer::~Producer() {
  if (core_->stop())
    service_.join();
  else
    service_.detach();
  core_->wait_until_address_is_free();
}

std::shared_ptr<Arena> Producer::make_arena(std::shared_ptr<Device> device) {
  return std::make_shared<Arena>(core_, std::move(device));
}

void Producer::set_stream(wire::Stream stream) {
  core_->set_stream(std::move(stream));
}

Producer::Outcome Producer::publish(wire::Frame& frame, const Loan& loan, const Work& work,
                                    Time deadline) {
  if (loan && !has_lent(loan))
    throw Error(Errc::invalid, "the slot was lent by another producer");
  if (loan.start_ == 0 || core_->may_share_slots())
    return core_->publish(&frame, loan, work, deadline);

  // A consumer without packets has joined since the loan was made.
  Device& device = loan.device();
  const Loan whole =
      Arena(core_, device.shared_from_this())
          .acquire(slot_size_for(loan.size()), Arena::Spare::none, [] { return true; });
  if (!whole)
    return core_->publish(&frame, loan, work, deadline);
  const Backend memory = device.location().backend;
  device.finish(work);
  device.copy(std::array{Copy::bytes(whole.data(), memory, loan.data(), memory, loan.size())});
  count_copy();
  return core_->publish(&frame, whole, {}, deadline);
}

Producer::Outcome Producer::pass_over(const Loan& loan, const Work& work) {
  return core_->publish(nullptr, loan, work, never);
}

void Producer::skip(bool is_a_drop) {
  core_->skip(is_a_drop);
}

void Producer::count_copy() {
  core_->count_copy();
}

Producer::Outcome Producer::send_event(const wire::Event& event, Time deadline) {
  return core_->send_event(event, deadline);
}

void Producer::send_event_now(const wire::Event& event) {
  core_->send_event(event, std::nullopt);
}

void Producer::suspend_stream(const std::string& reason) {
  core_->suspend_stream(reason);
}

void Producer::fail(const Error& error) {
  core_->fail(error);
}

void Producer::forget_events(std::string_view key_prefix) {
  core_->forget_events(key_prefix);
}

Producer::Outcome Producer::end_stream(std::string* warning) {
  return core_->end_stream(warning);
}

Producer::Outcome Producer::flush() {
  return core_->flush();
}

void Producer::resume_stream() {
  core_->resume_stream();
}

Producer::Outcome Producer::wait_for_consumers(size_t count, Time deadline) {
  return core_->wait_for_consumers(count, deadline);
}

void Producer::set_interrupted(bool interrupted) {
  core_->set_interrupted(interrupted);
}

size_t Producer::ready_consumers() {
  return core_->ready_consumers();
}

bool Producer::has_takers() {
  return core_->has_takers();
}

wire::Status Producer::status() {
  return core_->status();
}

}  // namespace cudaipc
