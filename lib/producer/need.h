// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer needs room for, in its backlog and its window, to be sent a message.
#pragma once

#include "wire/messages.h"

namespace cudaipc {

struct Need {
  // More than the fields of any message take, apart from its text, lists and bytes.
  static constexpr size_t fixed_bytes = 512;

  static Need of(const wire::Stream& stream) { return {fixed_bytes + wire::size_of(stream)}; }
  static Need of(const wire::Event& event) { return {fixed_bytes + event.payload.size()}; }
  static Need of(const wire::Frame& frame) {
    return {fixed_bytes * (1 + frame.tensors.size()) + frame.metas.size() + frame.region_bytes(),
            &frame};
  }

  size_t bytes = 0;                    // Of the message.
  const wire::Frame* frame = nullptr;  // Null for any other message.
  bool is_unplaced = false;  // It is still to be downloaded, to a slot that it may not share.
};

}  // namespace cudaipc
