// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/tensor.h"

#include <algorithm>

namespace cudaipc::wire {

uint64_t Tensor::size() const {
  if (shape.size() > max_dimensions) {
    throw Error(Errc::limit, "a tensor of ", shape.size(), " dimensions exceeds the limit of ",
                max_dimensions);
  }
  if (type.bits == 0 || type.lanes == 0)
    throw Error(Errc::invalid, "a tensor whose type has no bits or no lanes");
  // An empty tensor's other lengths count too, since its strides must not overflow.
  uint64_t bits = uint64_t{type.bits} * type.lanes;
  for (const int64_t length : shape) {
    if (length < 0)
      throw Error(Errc::invalid, "a tensor with a negative length, ", length);
    if (__builtin_mul_overflow(bits, std::max<int64_t>(length, 1), &bits) ||
        bits > 8 * max_frame_size)
      throw Error(Errc::limit, "a tensor's shape exceeds the limit of 4 GiB");
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : (bits + 7) / 8;
}

[[gnu::hot]] void check_names(const std::vector<Tensor>& tensors) {
  if (tensors.size() > max_tensors) {
    throw Error(Errc::limit, "a frame with ", tensors.size(), " tensors exceeds the limit of ",
                max_tensors);
  }
  for (const Tensor& tensor : tensors) {
    if (tensor.name.empty())
      throw Error(Errc::invalid, "a tensor without a name");
    check_limit("a tensor's name", tensor.name.size(), max_name_size, "256 bytes");
    if (std::ranges::count(tensors, tensor.name, &Tensor::name) > 1)
      throw Error(Errc::invalid, "two tensors named ", quote(tensor.name));
  }
}

}  // namespace cudaipc::wire
