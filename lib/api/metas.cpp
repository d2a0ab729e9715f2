// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame's custom and reference timestamp metas, for C.

#include "api/frame.h"
#include "wire/meta_records.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

class Metas : public cudaipc_metas {
 public:
  explicit Metas(wire::ByteView metas) : cudaipc_metas{}, plain_(wire::read_plain_metas(metas)) {
    for (const wire::Structure& meta : plain_.custom) {
      std::vector<cudaipc_field>& fields = fields_.emplace_back();
      for (const wire::Field& field : meta.fields)
        fields.push_back({field.name.c_str(), field.type.c_str(), field.value.c_str()});
      custom_.push_back({meta.name.c_str(), fields.size(), fields.data()});
    }
    for (const wire::ReferenceTime& time : plain_.reference_times)
      times_.push_back({time.reference.c_str(), time_of(time.timestamp), time_of(time.duration)});
    static_cast<cudaipc_metas&>(*this) = {sizeof(cudaipc_metas), custom_.size(), custom_.data(),
                                          times_.size(), times_.data()};
  }

 private:
  wire::PlainMetas plain_;
  std::deque<std::vector<cudaipc_field>> fields_;
  std::vector<cudaipc_custom_meta> custom_;
  std::vector<cudaipc_reference_time> times_;
};

}  // namespace

cudaipc_result cudaipc_frame_get_metas(cudaipc_frame* frame, const cudaipc_metas** metas) {
  return guarded([&] {
    required(metas, "metas") = nullptr;
    required(frame, "frame").fork_guard.check();
    const auto read = std::make_shared<Metas>(frame->description.metas);
    std::call_once(frame->reads_metas, [&] { frame->metas = read; });
    *metas = frame->metas.get();
    return CUDAIPC_OK;
  });
}
