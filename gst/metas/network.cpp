// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of gstreamer-net and gstreamer-rtp.

#include <gst/net/gstnetaddressmeta.h>
#include <gst/rtp/rtp.h>
#include <sys/socket.h>

#include <array>

#include "metas/codec.h"

namespace cudaipc::gst {
namespace {

bool encode_address(GstMeta* meta, MetaOutput& out) {
  GSocketAddress* address = as<GstNetAddressMeta>(meta).addr;
  wire::Bytes native(std::max<gssize>(g_socket_address_get_native_size(address), 0));
  if (native.empty() || !g_socket_address_to_native(address, native.data(), native.size(), nullptr))
    return false;
  out.write(native);
  return true;
}

bool decode_address(GstBuffer* buffer, wire::Reader& read) {
  const auto native = read.next<wire::Bytes>();
  sockaddr_storage storage{};
  if (native.size() >= sizeof storage)
    return false;
  std::ranges::copy(native, reinterpret_cast<uint8_t*>(&storage));
  GSocketAddress* address = g_socket_address_new_from_native(&storage, native.size());
  if (!address)
    return false;
  gst_buffer_add_net_address_meta(buffer, address);
  g_object_unref(address);
  return true;
}

bool encode_sources(GstMeta* meta, MetaOutput& out) {
  const auto& rtp = as<GstRTPSourceMeta>(meta);
  out.write(rtp.ssrc_valid != FALSE, rtp.ssrc,
            std::vector<uint32_t>(rtp.csrc, rtp.csrc + rtp.csrc_count));
  return true;
}

bool decode_sources(GstBuffer* buffer, wire::Reader& read) {
  const bool has_ssrc = read.next<bool>();
  const auto ssrc = read.next<uint32_t>();
  const auto contributors = read.next<std::vector<uint32_t>>();
  return contributors.size() <= GST_RTP_SOURCE_META_MAX_CSRC_COUNT &&
         gst_buffer_add_rtp_source_meta(buffer, has_ssrc ? &ssrc : nullptr, contributors.data(),
                                        static_cast<guint>(contributors.size()));
}

}  // namespace

std::span<const MetaCodec> network_codecs() {
  static const auto codecs = std::to_array<MetaCodec>({
      {24, has_api<gst_net_address_meta_api_get_type>, encode_address, decode_address},
      {25, has_api<gst_rtp_source_meta_api_get_type>, encode_sources, decode_sources},
  });
  return codecs;
}

}  // namespace cudaipc::gst
