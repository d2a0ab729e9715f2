// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/meta_records.h"

namespace cudaipc::wire {

PlainMetas read_plain_metas(ByteView metas) {
  PlainMetas plain;
  for (Reader records(metas); !records.done();) {
    const auto record = records.next<MetaRecord>();
    if (record.kind == MetaRecord::custom_kind)
      plain.custom.push_back(unpack<CustomMeta>(record.body));
    else if (record.kind == MetaRecord::reference_time_kind)
      plain.reference_times.push_back(unpack<ReferenceTime>(record.body));
  }
  return plain;
}

std::array<uint32_t, 4> clipped_box(const Region& region) {
  const auto clip = [](int64_t number) {
    return static_cast<uint32_t>(std::max<int64_t>(number, 0));
  };
  return {clip(region.x), clip(region.y), clip(int64_t{region.width} + std::min(region.x, 0)),
          clip(int64_t{region.height} + std::min(region.y, 0))};
}

}  // namespace cudaipc::wire
