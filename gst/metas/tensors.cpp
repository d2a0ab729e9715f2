// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/tensors.h"

#include <algorithm>
#include <array>

#include "common/report.h"
#include "metas/codec.h"
#include "metas/labels.h"
#include "metas/own_meta.h"

#ifdef HAVE_TENSOR_META
#include <gst/analytics/analytics.h>
#endif

namespace cudaipc::gst {
namespace {

BufferTensor share(const BufferTensor& tensor) {
  return {tensor.description, adopt(gst_buffer_ref(tensor.data.get()))};
}

struct Carried : BufferTensors {
  static constexpr const char* name = "GstCUDAIpcTensorsMeta";

  void copy_to(GstBuffer* buffer) const {
    BufferTensors copies;
    std::ranges::transform(*this, std::back_inserter(copies), share);
    carry_tensors(buffer, std::move(copies));
  }
};
using Carrier = OwnMeta<Carried>;

// Why the tensor cannot go with the others, or null.
const char* objection_to(const BufferTensor& tensor, const BufferTensors& others) try {
  const std::string& name = tensor.description.name;
  const uint64_t size = tensor.description.size();
  const gsize there = tensor.data ? gst_buffer_get_size(tensor.data.get()) : 0;
  if (!tensor.data || there < size || (size == 0 && there > 0))
    return "its buffer does not match its shape";
  if (name.empty() || name.size() > wire::max_name_size)
    return "its name is empty, or exceeds the limit of 256 bytes";
  if (std::ranges::any_of(others,
                          [&](const auto& other) { return other.description.name == name; }))
    return "the frame has another of that name";
  return others.size() < wire::max_tensors ? nullptr : "the frame has reached the limit of 16";
} catch (const Error&) {
  return "it exceeds the limit of 8 dimensions or 4 GiB";
}

void add(BufferTensor tensor, BufferTensors& tensors) {
  if (const char* objection = objection_to(tensor, tensors))
    throw Error(Errc::limit, "the tensor ", quote(tensor.description.name),
                " cannot cross the link, since ", objection);
  tensors.push_back(std::move(tensor));
}

#ifdef HAVE_TENSOR_META
using Type = wire::DataType;
using TypePair = std::pair<GstTensorDataType, Type>;

constexpr auto types = std::to_array<TypePair>({
  {GST_TENSOR_DATA_TYPE_INT4, {Type::signed_integer, 4}},
      {GST_TENSOR_DATA_TYPE_INT8, {Type::signed_integer, 8}},
      {GST_TENSOR_DATA_TYPE_INT16, {Type::signed_integer, 16}},
      {GST_TENSOR_DATA_TYPE_INT32, {Type::signed_integer, 32}},
      {GST_TENSOR_DATA_TYPE_INT64, {Type::signed_integer, 64}},
      {GST_TENSOR_DATA_TYPE_UINT4, {Type::unsigned_integer, 4}},
      {GST_TENSOR_DATA_TYPE_UINT8, {Type::unsigned_integer, 8}},
      {GST_TENSOR_DATA_TYPE_UINT16, {Type::unsigned_integer, 16}},
      {GST_TENSOR_DATA_TYPE_UINT32, {Type::unsigned_integer, 32}},
      {GST_TENSOR_DATA_TYPE_UINT64, {Type::unsigned_integer, 64}},
      {GST_TENSOR_DATA_TYPE_FLOAT16, {Type::floating, 16}},
      {GST_TENSOR_DATA_TYPE_FLOAT32, {Type::floating, 32}},
      {GST_TENSOR_DATA_TYPE_FLOAT64, {Type::floating, 64}},
      {GST_TENSOR_DATA_TYPE_BFLOAT16, {Type::bfloat, 16}},
#if GST_CHECK_VERSION(1, 28, 0)
      {GST_TENSOR_DATA_TYPE_BOOL, {Type::boolean, 8}},
      {GST_TENSOR_DATA_TYPE_COMPLEX64, {Type::complex, 64}},
      {GST_TENSOR_DATA_TYPE_COMPLEX128, {Type::complex, 128}},
      {GST_TENSOR_DATA_TYPE_FLOAT8E4M3FN, {Type::float8_e4m3fn, 8}},
      {GST_TENSOR_DATA_TYPE_FLOAT8E4M3FNUZ, {Type::float8_e4m3fnuz, 8}},
      {GST_TENSOR_DATA_TYPE_FLOAT8E5M2, {Type::float8_e5m2, 8}},
      {GST_TENSOR_DATA_TYPE_FLOAT8E5M2FNUZ, {Type::float8_e5m2fnuz, 8}},
#endif
});

bool is_tensor_meta(const GstMeta* meta) {
  return meta->info->api == GST_TENSOR_META_API_TYPE;
}

void collect_theirs(GstMeta* raw, BufferTensors& tensors, Omissions& omissions) {
  const auto& meta = as<GstTensorMeta>(raw);
  for (const GstTensor* tensor : std::span(meta.tensors, meta.num_tensors)) {
    const auto* type = std::ranges::find(types, tensor->data_type, &TypePair::first);
    if (type == types.end()) {
      omissions.note("tensor", label_of(tensor->id), "DLPack does not have its type");
      continue;
    }
    add({{.name = label_of(tensor->id),
          .type = type->second,
          .shape = {tensor->dims, tensor->dims + tensor->num_dims},
          .is_column_major = tensor->dims_order == GST_TENSOR_DIM_ORDER_COL_MAJOR},
         adopt(tensor->data ? gst_buffer_ref(tensor->data) : nullptr)},
        tensors);
  }
}

// Takes those that it can from `tensors`.
void add_theirs(GstBuffer* buffer, BufferTensors& tensors) {
  GPtrArray* shown = g_ptr_array_new();
  for (BufferTensor& ours : tensors) {
    const wire::Tensor& description = ours.description;
    const auto* type = std::ranges::find(types, description.type, &TypePair::second);
    if (type == types.end())
      continue;
    GstTensor* tensor = gst_tensor_alloc(description.shape.size());
    tensor->id = quark_of(description.name);
    tensor->layout = GST_TENSOR_LAYOUT_CONTIGUOUS;
    tensor->data_type = type->first;
    tensor->data = ours.data.release();
    tensor->dims_order = description.is_column_major ? GST_TENSOR_DIM_ORDER_COL_MAJOR
                                                     : GST_TENSOR_DIM_ORDER_ROW_MAJOR;
    std::ranges::copy(description.shape, tensor->dims);
    g_ptr_array_add(shown, tensor);
  }
  const guint count = shown->len;
  auto** all = reinterpret_cast<GstTensor**>(g_ptr_array_free(shown, count == 0));
  if (count > 0)
    gst_tensor_meta_set(gst_buffer_add_tensor_meta(buffer), count, all);
}
#else
bool is_tensor_meta(const GstMeta* /*meta*/) {
  return false;
}

void collect_theirs(GstMeta* /*meta*/, BufferTensors& /*tensors*/, Omissions& /*omissions*/) {}
void add_theirs(GstBuffer* /*buffer*/, BufferTensors& /*tensors*/) {}
#endif

}  // namespace

bool holds_tensors(const GstMeta* meta) {
  return meta->info == Carrier::info() || is_tensor_meta(meta);
}

void collect_tensors(GstMeta* meta, BufferTensors& tensors, Omissions& omissions) {
  if (meta->info != Carrier::info())
    return collect_theirs(meta, tensors, omissions);
  for (const BufferTensor& tensor : *Carrier::in(meta))
    add(share(tensor), tensors);
}

void carry_tensors(GstBuffer* buffer, BufferTensors tensors) {
  if (Carried* carried = Carrier::add(buffer))
    carried->swap(tensors);
}

BufferTensors* carried_tensors(GstBuffer* buffer) {
  return Carrier::of(buffer);
}

void show_tensors(GstBuffer* buffer) {
  GstMeta* meta = gst_buffer_get_meta(buffer, Carrier::info()->api);
  BufferTensors& tensors = *Carrier::in(meta);
  const auto is_taken = [](const BufferTensor& tensor) { return !tensor.data; };
  std::erase_if(tensors, is_taken);
  add_theirs(buffer, tensors);
  std::erase_if(tensors, is_taken);
  if (tensors.empty())
    gst_buffer_remove_meta(buffer, meta);
}

}  // namespace cudaipc::gst
