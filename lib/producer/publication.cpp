// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/publication.h"

#include "slots/frame_thinner.h"
#include "wire/codec.h"

namespace cudaipc {

[[gnu::hot]] Publication::Publication(wire::Frame& frame, const Parts& parts) : parts_(parts) {
  for (size_t i = 0; i < count(); ++i) {
    const SlotRef::View& view = part(i).view();
    if ((i == 0 ? frame.size : frame.tensors.at(i - 1).size()) > view.size)
      throw Error(Errc::invalid, "a frame that is larger than its slot");
    place(frame, i, part(i));
    outgoing_.is_last_slot |= view.is_last;
    if (!view.is_on_gpu())
      continue;
    const Location location = view.device->location();
    if (outgoing_.gpu.value_or(location) != location)
      throw Error(Errc::invalid, "a frame and its tensors must not be on two GPUs");
    outgoing_.gpu = location;
  }
  wire::check(frame);
  (parts.origin ? outgoing_.forwarded : outgoing_.own) = &frame;
  outgoing_.time = FrameThinner::time_of(frame);
}

[[gnu::hot]] void place(wire::Frame& frame, size_t index, const SlotRef& part) {
  if (index > 0) {
    frame.tensors[index - 1].slot = part.slot_id();
    frame.tensors[index - 1].start = part.view().start;
    frame.tensors[index - 1].is_downloaded = false;
    return;
  }
  frame.slot = part.slot_id();
  frame.start = part.view().start;
  frame.is_packet = part.view().is_packet && frame.may_be_packet();
}

Sources Publication::sources(bool of_copy) const {
  Sources views;
  auto copy = copies_.begin();
  for (size_t i = 0; i < count(); ++i)
    views.push_back(of_copy && part(i).view().foreign ? (copy++)->view() : part(i).view());
  return views;
}

[[gnu::hot]] Device* Publication::own_device() const {
  Device* device = nullptr;
  for (size_t i = 0; i < count(); ++i) {
    if (part(i) && !part(i).view().foreign && (!device || part(i).view().is_on_gpu()))
      device = part(i).view().device;
  }
  return device;
}

Garbage Publication::keep() const {
  Garbage kept;
  for (size_t i = 0; i < count(); ++i) {
    if (part(i))
      kept.push_back(part(i).keep());
  }
  for (const Loan& loan : copies_)
    kept.push_back(loan.keep());
  return kept;
}

[[gnu::hot]] void Publication::mark_published() const {
  for (size_t i = 0; i < count(); ++i)
    part(i).mark_published();
}

[[gnu::hot]] void Publication::adopt(Allocator& slots,
                                     const std::weak_ptr<ForeignPool::Follower>& follower) {
  wire::Frame& frame = *outgoing_.forwarded;
  for (size_t i = 0; !outgoing_.origin && i < count(); ++i) {
    const SlotRef::View& view = part(i).view();
    if (!view.foreign)
      continue;
    if (!slots.may_adopt(*view.foreign))
      return;
    (i == 0 ? frame.slot : frame.tensors[i - 1].slot) =
        slots.adopt(*view.foreign, *view.slot, follower);
  }
  outgoing_.origin = parts_.origin;
  outgoing_.leaves_room = parts_.origin->leaves_room();
}

void Publication::copy(const Lend& lend) {
  wire::Frame frame = *outgoing_.forwarded;
  std::vector<Loan> loans;
  for (size_t i = 0; i < count(); ++i) {
    const SlotRef::View& from = part(i).view();
    if (!from.foreign)
      continue;
    const uint64_t size = i == 0 ? frame.size : from.size;
    Loan loan = lend(*from.device, size, i == 0 && frame.layout.plane_count > 0);
    if (!loan)
      return;
    const Backend memory = from.device->location().backend;
    from.device->copy(std::array{Copy::bytes(loan.data(), memory, from.data, memory, size)});
    place(frame, i, loans.emplace_back(std::move(loan)));
  }
  copies_ = std::move(loans);
  outgoing_.is_last_slot |=
      std::ranges::any_of(copies_, [](const Loan& loan) { return loan.view().is_last; });
  outgoing_.own = &copy_.emplace(std::move(frame));
}

}  // namespace cudaipc
