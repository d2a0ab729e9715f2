// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/tensor_exporter.h"

#include "buffers/device_memory.h"

namespace cudaipc::gst {
namespace {

bool is_on_gpu(GstBuffer* data) {
  GstMemory* memory = gst_buffer_n_memory(data) > 0 ? gst_buffer_peek_memory(data, 0) : nullptr;
  return memory && (gstcuda::context_of(memory) || device_of(memory));
}

}  // namespace

[[gnu::hot]] TensorExporter::TensorExporter(BufferTensors tensors, wire::Frame& frame,
                                            const Frame* origin)
    : tensors_(std::move(tensors)), origin_(origin), may_choose_origin_(frame.size == 0) {
  frame.tensors.clear();
  for (const BufferTensor& tensor : tensors_)
    frame.tensors.push_back(tensor.description);
  placed_.reserve(tensors_.size());  // slots_ points into it.
}

[[gnu::hot]] bool TensorExporter::place(Producer& producer, BufferExporter& exporter,
                                        const Arena::GiveUp& give_up) {
  while (slots_.size() < tensors_.size()) {
    const BufferTensor& tensor = tensors_[slots_.size()];
    const ElementDevice& where = exporter.device_for_tensor(is_on_gpu(tensor.data.get()));
    const ReceivedPart part = received_part_of(tensor.data.get());
    if (part.frame && part.ref.view().device->location() == where.device->location() &&
        (origin_ ? origin_->has_same_hold(*part.frame) : may_choose_origin_)) {
      origin_ = origin_ ? origin_ : part.frame;
      slots_.push_back(&std::get<ForeignRef>(placed_.emplace_back(part.ref)));
      continue;
    }
    const uint64_t size = tensor.description.size();
    Loan loan = producer.side_arena(*where.device).acquire_bytes(size, Arena::Spare::none, give_up);
    if (!loan)
      return false;
    exporter.copy_bytes(tensor.data.get(), size, where, loan.data());
    has_copied_ = true;
    slots_.push_back(&std::get<Loan>(placed_.emplace_back(std::move(loan))));
  }
  return true;
}

}  // namespace cudaipc::gst
