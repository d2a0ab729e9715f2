// SPDX-License-Identifier: LGPL-2.1-or-later
// Every meta of GStreamer's core and base libraries crosses, and a peer's cannot do harm.

#include <gst/audio/audio.h>
#include <gst/net/net.h>
#include <gst/rtp/rtp.h>

#include "check/mocks.h"
#include "check/pipelines.h"

#ifdef HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

namespace cudaipc::test::stock_metas_suite {

namespace {

Ref<GstBuffer> through_the_link(const std::function<void(GstBuffer*)>& annotate) {
  Link link;
  link.sender.set_caps("application/x-test");
  Ref<GstBuffer> buffer = random_bytes(64);
  annotate(buffer.get());
  CHECK_EQ(link.sender.push(std::move(buffer)), GST_FLOW_OK);
  return link.receiver.pull();
}

template <class Meta>
Meta& meta_in(const Ref<GstBuffer>& buffer, GType api) {
  GstMeta* meta = gst_buffer_get_meta(buffer.get(), api);
  CHECK(meta);
  return *reinterpret_cast<Meta*>(meta);
}

// A producer whose frames of 4096 bytes carry one record each.
class MetaSender {
 public:
  explicit MetaSender(const SocketFile& listener) : peer_(listener) {
    const Location location = Machine::get().device().location();
    peer_.greet(wire::Welcome{});
    peer_.send(wire::Stream{.location = location, .caps = "application/x-test"});
    peer_.send(wire::Pool{77, location}, pool_->fd());
    peer_.send(wire::Slot{77, 1, 4096, pool_->allocate(4096).export_data});
  }

  template <class... Fields>
  static wire::Bytes bytes(const Fields&... fields) {
    wire::Bytes all;
    wire::Writer{all}(fields...);
    return all;
  }

  void send(uint8_t kind, const wire::Bytes& body, std::vector<wire::Region> regions = {}) {
    peer_.send(wire::Frame{.sequence = ++sequence_,
                           .slot = 1,
                           .size = 4096,
                           .regions = std::move(regions),
                           .metas = kind ? bytes(kind, std::string("Sent"), body) : wire::Bytes()});
  }

 private:
  MockProducer peer_;
  std::unique_ptr<ExportedPool> pool_ =
      Machine::get().device().create_pool({.slot_size = 4096, .most_bytes = 48U << 20U});
  wire::Sequence sequence_ = 0;
};

void add_overlay(GstBuffer* buffer, const Ref<GstBuffer>& pixels, guint width, guint height) {
  gst_buffer_add_video_meta(pixels.get(), {}, GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_RGB, width,
                            height);
  auto* rectangle = gst_video_overlay_rectangle_new_raw(pixels.get(), -3, 4, 50, 60,
                                                        GST_VIDEO_OVERLAY_FORMAT_FLAG_GLOBAL_ALPHA);
  gst_video_overlay_rectangle_set_global_alpha(rectangle, 0.5);
  auto* overlay = gst_video_overlay_composition_new(rectangle);
  gst_buffer_add_video_overlay_composition_meta(buffer, overlay);
  gst_video_overlay_composition_unref(overlay);
  gst_video_overlay_rectangle_unref(rectangle);
}

}  // namespace

TEST(audio_clipping_level_and_downmix_cross) {
  const std::array from{GST_AUDIO_CHANNEL_POSITION_FRONT_LEFT, GST_AUDIO_CHANNEL_POSITION_LFE1,
                        GST_AUDIO_CHANNEL_POSITION_SURROUND_RIGHT};
  const std::array to{GST_AUDIO_CHANNEL_POSITION_MONO, GST_AUDIO_CHANNEL_POSITION_NONE};
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    const std::array<gfloat, 6> matrix{1, 2, 3, 4, 5, 6};
    std::array rows{&matrix.at(0), &matrix.at(3)};
    gst_buffer_add_audio_clipping_meta(buffer, GST_FORMAT_DEFAULT, 312, 504);
    gst_buffer_add_audio_level_meta(buffer, 99, TRUE);
    gst_buffer_add_audio_downmix_meta(buffer, from.data(), 3, to.data(), 2, rows.data());
  });
  const auto& clip = meta_in<GstAudioClippingMeta>(got, GST_AUDIO_CLIPPING_META_API_TYPE);
  CHECK(clip.format == GST_FORMAT_DEFAULT && clip.start == 312 && clip.end == 504);
  const auto& level = meta_in<GstAudioLevelMeta>(got, GST_AUDIO_LEVEL_META_API_TYPE);
  CHECK(level.level == 99 && level.voice_activity);
  const auto& mix = meta_in<GstAudioDownmixMeta>(got, GST_AUDIO_DOWNMIX_META_API_TYPE);
  CHECK(std::ranges::equal(std::span(mix.from_position, mix.from_channels), from));
  CHECK(std::ranges::equal(std::span(mix.to_position, mix.to_channels), to));
  CHECK(mix.matrix[0][2] == 3 && mix.matrix[1][0] == 4);
}

TEST(active_format_bars_and_transformations_cross) {
  const Ref<GstBuffer> got = through_the_link([](GstBuffer* buffer) {
    gst_buffer_add_video_afd_meta(buffer, 1, GST_VIDEO_AFD_SPEC_ATSC_A53,
                                  GST_VIDEO_AFD_16_9_LETTER_4_3_CENTER);
    gst_buffer_add_video_bar_meta(buffer, 1, TRUE, 20, 700);
    gst_buffer_add_video_affine_transformation_meta(buffer)->matrix[13] = 0.25;
  });
  const auto& afd = meta_in<GstVideoAFDMeta>(got, GST_VIDEO_AFD_META_API_TYPE);
  CHECK(afd.field == 1 && afd.spec == GST_VIDEO_AFD_SPEC_ATSC_A53 &&
        afd.afd == GST_VIDEO_AFD_16_9_LETTER_4_3_CENTER);
  const auto& bar = meta_in<GstVideoBarMeta>(got, GST_VIDEO_BAR_META_API_TYPE);
  CHECK(bar.field == 1 && bar.is_letterbox && bar.bar_data1 == 20 && bar.bar_data2 == 700);
  CHECK_EQ(gst_buffer_get_video_affine_transformation_meta(got.get())->matrix[13], 0.25);
}

TEST(alpha_and_overlays_cross_with_their_pictures) {
  const Ref<GstBuffer> pixels = random_bytes(5 * 6 * 4);
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    Ref<GstBuffer> alpha = buffer_of("alpha");
    alpha->pts = 7;
    gst_buffer_add_video_codec_alpha_meta(buffer, alpha.release());
    add_overlay(buffer, pixels, 5, 6);
  });
  GstBuffer* alpha = gst_buffer_get_video_codec_alpha_meta(got.get())->buffer;
  CHECK(alpha->pts == 7 && gst_buffer_memcmp(alpha, 0, "alpha", 5) == 0);
  auto* rectangle = gst_video_overlay_composition_get_rectangle(
      gst_buffer_get_video_overlay_composition_meta(got.get())->overlay, 0);
  std::array<gint, 2> at{};
  std::array<guint, 2> size{};
  gst_video_overlay_rectangle_get_render_rectangle(rectangle, &at.at(0), &at.at(1), &size.at(0),
                                                   &size.at(1));
  CHECK(at == std::array{-3, 4} && size == std::array{50U, 60U});
  CHECK_EQ(gst_video_overlay_rectangle_get_global_alpha(rectangle), 0.5);
  CHECK(bytes_of(gst_video_overlay_rectangle_get_pixels_unscaled_raw(
            rectangle, GST_VIDEO_OVERLAY_FORMAT_FLAG_GLOBAL_ALPHA)) == bytes_of(pixels.get()));
}

TEST(an_overlay_beyond_the_limit_is_left_out_with_a_warning) {
  Link link;
  Ref<GstBuffer> buffer = link.sender.stamped(1);
  add_overlay(buffer.get(), random_bytes(size_t{3840} * 2160 * 4), 3840, 2160);
  CHECK_EQ(link.sender.push(std::move(buffer)), GST_FLOW_OK);
  link.receiver.expect_stamps(1, 1);
  CHECK_SAYS(link.sender.await_warning(), "'GstVideoOverlayCompositionMeta' cannot cross");
}

TEST(protection_addresses_and_rtp_sources_cross) {
  const Ref<GstStructure> info(
      gst_structure_from_string("application/x-cenc,iv=(buffer)0102,encrypted=true", nullptr));
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    const std::array<guint32, 3> sources{5, 6, 7};
    GSocketAddress* sender = g_inet_socket_address_new_from_string("2001:db8::1", 5004);
    gst_buffer_add_net_address_meta(buffer, sender);
    g_object_unref(sender);
    gst_buffer_add_rtp_source_meta(buffer, &sources.at(0), &sources.at(1), 2);
    gst_buffer_add_protection_meta(buffer, gst_structure_copy(info.get()));
  });
  CHECK(gst_structure_is_equal(gst_buffer_get_protection_meta(got.get())->info, info.get()));
  CHECK_EQ(take_string(g_socket_connectable_to_string(
               G_SOCKET_CONNECTABLE(gst_buffer_get_net_address_meta(got.get())->addr))),
           "[2001:db8::1]:5004");
  const GstRTPSourceMeta* rtp = gst_buffer_get_rtp_source_meta(got.get());
  CHECK(rtp->ssrc_valid && rtp->ssrc == 5 && rtp->csrc_count == 2 && rtp->csrc[1] == 7);
}

TEST(a_video_metas_flags_cross_beside_the_layout) {
  Link link;
  Ref<GstBuffer> buffer = link.sender.stamped(1);
  gst_buffer_get_video_meta(buffer.get())->flags = GST_VIDEO_FRAME_FLAG_TFF;
  link.sender.push(std::move(buffer));
  CHECK_EQ(gst_buffer_get_video_meta(link.receiver.pull().get())->flags, GST_VIDEO_FRAME_FLAG_TFF);
}

#if GST_CHECK_VERSION(1, 22, 0)
TEST(unregistered_sei_crosses) {
  std::array<guint8, 16> uuid{1, 2, 3};
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, uuid.data(), &uuid.at(1), 2);
  });
  const auto& sei = *gst_buffer_get_video_sei_user_data_unregistered_meta(got.get());
  CHECK(std::ranges::equal(sei.uuid, uuid) && sei.size == 2 && sei.data[1] == 3);
}
#endif

#if GST_CHECK_VERSION(1, 24, 0)
TEST(ancillary_data_and_dsd_planes_cross) {
  const Ref<GstBuffer> got = through_the_link([](GstBuffer* buffer) {
    const std::array<guint16, 2> words{0x2aa, 0x155};
    GstAncillaryMeta& a = *gst_buffer_add_ancillary_meta(buffer);
    a.field = GST_ANCILLARY_META_FIELD_INTERLACED_SECOND;
    std::tie(a.line, a.DID, a.data_count, a.checksum) = std::tuple(9, 0x161, 0x102, 0x1ff);
    a.data = static_cast<guint16*>(g_memdup2(words.data(), sizeof words));
    std::array<gsize, 2> offsets{40, 8};
    gst_buffer_add_dsd_plane_offset_meta(buffer, 2, 16, offsets.data());
  });
  const auto& a = meta_in<GstAncillaryMeta>(got, GST_ANCILLARY_META_API_TYPE);
  CHECK(a.field == GST_ANCILLARY_META_FIELD_INTERLACED_SECOND && a.line == 9 && a.DID == 0x161 &&
        a.data_count == 0x102 && a.data[1] == 0x155 && a.checksum == 0x1ff);
  const auto& dsd = *gst_buffer_get_dsd_plane_offset_meta(got.get());
  CHECK(dsd.num_channels == 2 && dsd.num_bytes_per_channel == 16 && dsd.offsets[0] == 40);
}
#endif

TEST(a_video_meta_whose_rows_overrun_the_buffer_is_refused) {
  const SocketFile listener(Address(address()), 0600);
  using Case = std::tuple<std::string, uint32_t, std::array<uint64_t, 4>, std::array<int32_t, 4>>;
  const auto body = [](const Case& c) {
    const auto& [format, height, offsets, strides] = c;
    return MetaSender::bytes(format, std::array<uint32_t, 4>{0, 0, 16, height}, offsets, strides);
  };
  for (const Case& overrun :
       {Case{"GRAY8", 257, {}, {16}}, Case{"GRAY8", 16, {}, {300}}, Case{"RGBA", 2, {}, {16}},
        Case{"NV12", 16, {0, 4000}, {16, 16}}, Case{"RGB8P", 16, {0, 3500}, {16, 4}},
        Case{"NV12_4L4",
             16,
             {0, 256},
             {GST_VIDEO_TILE_MAKE_STRIDE(400, 4), GST_VIDEO_TILE_MAKE_STRIDE(4, 2)}}}) {
    set_case(std::get<0>(overrun));
    Receiver receiver;
    MetaSender sender(listener);
    sender.send(7, body({"GRAY8", 256, {}, {16}}));
    CHECK(gst_buffer_get_video_meta(receiver.pull().get()));
    sender.send(7, body(overrun));
    CHECK_SAYS(receiver.await_error(), "a video layout that reaches beyond its frame");
  }
}

TEST(a_meta_that_the_consumer_cannot_rebuild_is_one_warning) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MetaSender sender(listener);
  for (int i = 0; i < 3; ++i) {
    sender.send(250, {});
    receiver.pull();
  }
  receiver.stop();
  CHECK_SAYS(receiver.await_warning(), "the meta 'Sent' cannot cross");
  CHECK_EQ(receiver.count(GST_MESSAGE_WARNING), 0);
}

TEST(detections_arrive_in_every_build) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MetaSender sender(listener);
  const wire::Bytes detection = MetaSender::bytes(uint64_t{99}, uint64_t{55});
  const wire::Bytes track = MetaSender::bytes(std::array<uint64_t, 3>{55, 0, 0}, 0);
  sender.send(9,
              MetaSender::bytes(wire::Affine(), 2U, uint8_t{1}, detection, uint8_t{3}, track, 1U,
                                1U, 0U, uint8_t{8}),
              {{1, 2, 3, 4, 0.5, 55, "cat", 5, 0, 99}});
  const Ref<GstBuffer> got = receiver.pull();
#ifdef HAVE_ANALYTICS
  CHECK_EQ(gst_analytics_relation_get_length(gst_buffer_get_analytics_relation_meta(got.get())), 2);
#else
  auto& roi =
      meta_in<GstVideoRegionOfInterestMeta>(got, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);
  CHECK(roi.roi_type == g_quark_from_string("cat") && roi.x == 1 && roi.h == 4);
  CHECK_EQ(take_string(gst_structure_to_string(
               gst_video_region_of_interest_meta_get_param(&roi, "detection"))),
           "detection, confidence=(double)0.5, track=(guint64)55;");
#endif
}

TEST(each_of_many_repeating_labels_stays_with_its_region) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MetaSender sender(listener);
  std::vector<wire::Region> regions(3000);
  for (size_t i = 0; i < regions.size(); ++i)
    regions[i] = {.x = static_cast<int32_t>(i), .label = cat("class ", i % 1000)};
  sender.send(0, {}, regions);

  const Ref<GstBuffer> buffer = receiver.pull();
  size_t count = 0;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer.get(), &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    const auto& region = *reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    CHECK_EQ(std::string(g_quark_to_string(region.roi_type)), regions.at(region.x).label);
    ++count;
  }
  CHECK_EQ(count, regions.size());
}

TEST(labels_that_never_repeat_stop_becoming_quarks) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MetaSender sender(listener);
  for (int frame = 0; frame < 7; ++frame) {
    std::vector<wire::Region> regions(10000);
    for (size_t i = 0; i < regions.size(); ++i)
      regions[i].label = cat("plate ", frame, ' ', i);
    sender.send(0, {}, regions);
    receiver.pull();
  }
#ifdef HAVE_ANALYTICS
  CHECK_SAYS(receiver.await_warning(), "over 1,024 regions");
#endif
  CHECK_SAYS(receiver.await_warning(), "arrive as 'unknown'");
  CHECK(g_quark_try_string("plate 6 5535") != 0);
  CHECK_EQ(g_quark_try_string("plate 6 5536"), 0);
}

TEST(metas_are_not_encoded_while_nobody_is_connected) {
  Sender sender;
  sender.set_caps(stamp_caps());
  Ref<GstBuffer> buffer = sender.stamped(1);
  // Encoding this would end the stream.
  const std::vector<guint8> text(17U << 20U);
  gst_buffer_add_video_caption_meta(buffer.get(), GST_VIDEO_CAPTION_TYPE_CEA708_RAW, text.data(),
                                    text.size());
  CHECK_EQ(sender.push(std::move(buffer)), GST_FLOW_OK);
  CHECK_EQ(sender.stat("sink", "frames"), 1);
}

}  // namespace cudaipc::test::stock_metas_suite
