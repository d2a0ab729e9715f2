// SPDX-License-Identifier: LGPL-2.1-or-later
// The socket file, and who gets in.

#include <sys/stat.h>

#include <barrier>
#include <filesystem>
#include <fstream>

#include "check/pipelines.h"
#include "os/socket.h"

namespace cudaipc::test::admission_suite {

namespace {

std::string only_error_of(const std::string& description) {
  Pipeline pipeline(description);
  pipeline.set_state(GST_STATE_PLAYING);
  std::string error = pipeline.await_error();
  CHECK_EQ(pipeline.count(GST_MESSAGE_EOS), 0);
  return error;
}

std::string sink_error(const std::string& properties) {
  return only_error_of("fakesrc ! " + sink(properties));
}

std::string src_error(const std::string& properties) {
  return only_error_of(src(properties) + "! fakesink");
}

Fd bound_socket(int type) {
  const Address where(address());
  Fd made(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  CHECK_EQ(bind(made.get(), where.raw(), where.raw_size()), 0);
  CHECK_EQ(listen(made.get(), 8), 0);
  return made;
}

void expect_a_working_link(const std::string& where = "") {
  Link link("lossless=true " + where, where);
  link.sender.push_stamps(1, 1);
  link.receiver.expect_stamps(1, 1);
}

}  // namespace

TEST(a_stale_socket_file_is_reclaimed_and_nothing_is_left_behind) {
  bound_socket(SOCK_SEQPACKET);
  std::ofstream(address() + ".lock").flush();
  expect_a_working_link();
  CHECK(std::filesystem::is_empty(address("")));
}

TEST(a_live_sinks_address_is_never_taken) {
  Link link;
  CHECK_SAYS(sink_error(""), "in use by another producer");
  std::filesystem::remove(address() + ".lock");
  CHECK_SAYS(sink_error(""), "in use by another producer");
  Receiver late;
  link.sender.await_clients(2);
  link.sender.push_stamps(1, 1);
  late.expect_stamps(1, 1);
}

TEST(a_file_that_is_not_a_socket_is_never_removed) {
  std::ofstream(address()) << "precious";
  std::ofstream(address() + ".lock") << "also precious";
  CHECK_SAYS(sink_error(""), "is not a socket");
  CHECK_SAYS(src_error(""), "is not a socket");
  CHECK_EQ(std::filesystem::file_size(address()), 8);
  CHECK_EQ(std::filesystem::file_size(address() + ".lock"), 13);
}

TEST(sinks_that_race_for_a_path_leave_one_winner) {
  for (int round = 0; round < 30; ++round) {
    bound_socket(SOCK_SEQPACKET);
    std::barrier line(4);
    std::atomic<int> winners = 0;
    const auto race = [&] {
      Pipeline pipeline(sink());
      line.arrive_and_wait();
      if (pipeline.set_state(GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE)
        CHECK_SAYS(pipeline.await_error(), "in use");
      else
        ++winners;
      line.arrive_and_wait();
    };
    {
      const std::array racers{std::jthread(race), std::jthread(race), std::jthread(race),
                              std::jthread(race)};
    }
    CHECK_EQ(winners.load(), 1);
  }
}

TEST(perms_holds_from_the_first_instant_whatever_the_umask) {
  umask(0);
  std::atomic<mode_t> widest = 0;
  const std::string path = address();
  const std::jthread watcher([&](const std::stop_token& stop) {
    for (struct stat status{}; !stop.stop_requested();)
      widest |= stat(path.c_str(), &status) == 0 ? status.st_mode & 0777U : 0;
  });
  for (int round = 0; round < 200; ++round)
    Pipeline(sink("perms=0600")).set_state(GST_STATE_PAUSED);
  const Sender strict("perms=0600");
  EVENTUALLY(widest != 0);
  CHECK_EQ(widest.load(), 0600);

  umask(0077);
  const Sender open("perms=0660 address=" + address("open"));
  CHECK(std::filesystem::status(address("open")).permissions() == std::filesystem::perms{0660});
}

TEST(by_default_the_group_gets_in_only_in_a_setgid_directory) {
  namespace fs = std::filesystem;
  const auto mode_in = [](int directory) {
    fs::permissions(address(""), static_cast<fs::perms>(directory));
    const Sender sender;
    return static_cast<int>(fs::status(address()).permissions());
  };
  CHECK_EQ(mode_in(0775), 0600);
  CHECK_EQ(mode_in(02750), 0660);
}

TEST(perms_without_its_zero_is_that_mode_or_an_error) {
  for (const auto& [typed, wanted] :
       {std::pair("600", 0600), {"666", 0666}, {"0400", 0400}, {"0644", 0644}}) {
    const Sender sender(cat("perms=", typed));
    CHECK_EQ(static_cast<int>(std::filesystem::status(address()).permissions()), wanted);
  }
  for (const char* doubtful : {"400", "440", "444", "60", "690", "02660", "0602"})
    CHECK_SAYS(sink_error(cat("perms=", doubtful)), "the unlikely mode");
}

TEST(both_ends_move_to_another_address_while_they_play) {
  Link link;
  Sender other("address=" + address("other"));
  other.set_caps(stamp_caps());
  g_object_set(link.sender.element("sink"), "address", address("moved").c_str(), nullptr);
  EVENTUALLY(!std::filesystem::exists(address()));
  Receiver late("lossless=true address=" + address("moved"));
  link.sender.await_clients(2);
  link.sender.push_stamps(1, 1);
  link.receiver.expect_stamps(1, 1);
  late.expect_stamps(1, 1);

  g_object_set(link.receiver.element("src"), "address", address("other").c_str(), nullptr);
  other.await_clients();
  link.sender.await_clients(1);
  other.push_stamps(7, 1);
  link.receiver.expect_stamps(7, 1);
}

TEST(a_value_that_cannot_take_effect_while_playing_is_refused_and_does_not_read_back) {
  Link link;
  guint number = 0;
  g_object_set(link.receiver.element("src"), "buffer-size", 1, nullptr);
  g_object_get(link.receiver.element("src"), "buffer-size", &number, nullptr);
  CHECK_EQ(number, 3U);
  CHECK_SAYS(link.receiver.await_warning(), "buffer-size keeps its value");

  char* kept = nullptr;
  g_object_set(link.sender.element("sink"), "address", address("missing/link").c_str(), nullptr);
  g_object_get(link.sender.element("sink"), "address", &kept, nullptr);
  CHECK_EQ(take_string(kept), address());
  CHECK_SAYS(link.sender.await_warning(), "missing' does not exist");
  link.sender.push_stamps(1, 1);
  link.receiver.expect_stamps(1, 1);
}

TEST(a_sink_whose_socket_file_is_removed_listens_there_again_within_5_s) {
  Link link;
  std::filesystem::remove(address());
  CHECK(time_of([&] { CHECK_SAYS(link.sender.await_warning(), "listens there again"); }) < 5s);
  Receiver late;
  link.sender.await_clients(2);
  link.sender.push_stamps(1, 1);
  link.receiver.expect_stamps(1, 1);
  late.expect_stamps(1, 1);
}

TEST(a_bus_error_names_where_it_arose_and_the_address) {
  Pipeline pipeline("fakesrc ! " + sink("address=" + address("missing/link")));
  pipeline.set_state(GST_STATE_PLAYING);
  char* debug = nullptr;
  gst_message_parse_error(pipeline.await(GST_MESSAGE_ERROR).get(), nullptr, &debug);
  const std::string text = take_string(debug);
  CHECK_SAYS(text, "lib/os/socket_file.cpp(");
  CHECK_SAYS(text, "missing/link', error of kind address");
}

TEST(an_abstract_address_is_free_as_soon_as_its_sink_has_stopped) {
  const std::string where = cat("address=@", address());
  Pipeline producer(sink(where + " async=false"));
  Receiver receiver(where + " forward-eos=false");
  for (int i = 0; i < 100; ++i) {
    producer.play();
    EVENTUALLY(producer.clients() == 1);
    producer.set_state(GST_STATE_READY);
  }
}

TEST(an_abstract_address_works) {
  expect_a_working_link("address=@" + address());
  CHECK(std::filesystem::is_empty(address("")));
}

TEST(refusals_reach_the_consumer_with_their_reason) {
  Link link("", "max-clients=1 allow-lossless=false");
  CHECK_SAYS(src_error(""), "max-clients=1");
  CHECK_SAYS(src_error("lossless=true"), "allow-lossless");
  link.sender.push_stamps(1, 1);
  link.receiver.expect_stamps(1, 1);

  link.receiver.stop();
  Receiver("").await_element_message("cudaipc-connected");
}

TEST(an_unusable_address_or_setting_gives_one_clear_error) {
  const std::string too_long = "address=" + address(std::string(120, 'x'));
  CHECK_SAYS(sink_error(too_long), "is too long");
  CHECK_SAYS(src_error(too_long), "the kernel allows 107");
  CHECK_SAYS(sink_error("address=\"\""), "the address is empty");
  CHECK_SAYS(sink_error("address=" + address("missing/link")), "missing' does not exist");
  CHECK_SAYS(src_error("connection-timeout=1 address=" + address("missing/link")),
             "missing' does not exist");
  CHECK_SAYS(sink_error("allowed-uids=1000,video"), "'video', which is not a numeric uid");
  CHECK_SAYS(sink_error("min-clients=3 max-clients=2"), "can never be reached");
}

TEST(no_producer_within_the_timeout_gives_one_clear_error) {
  const Duration took =
      time_of([] { CHECK_SAYS(src_error("connection-timeout=1"), "no producer at"); });
  CHECK(took >= 1s && took < 4s);
  const Fd deaf = bound_socket(SOCK_SEQPACKET);
  CHECK_SAYS(src_error("connection-timeout=1"), "does not answer");
}

TEST(a_source_that_reaches_nvcodecs_sink_says_so) {
  const Fd theirs = bound_socket(SOCK_STREAM);
  CHECK_SAYS(src_error(""), "nvcodec's cudaipcsink");
  CHECK_SAYS(src_error(""), "GST_TRACERS=cudaipc");
  CHECK_SAYS(sink_error(""), "in use");
}

TEST(limits_are_refused_by_name) {
  const auto error_after = [](const std::function<void(Sender&)>& act) {
    Link link;
    act(link.sender);
    CHECK_SAYS(link.receiver.await_warning(), "lost the producer");
    return link.sender.await_error();
  };
  CHECK_SAYS(error_after([](Sender& s) { s.set_caps("a/b,c=" + std::string(1U << 20U, 'x')); }),
             "limit of 1 MiB");
  CHECK_SAYS(error_after([](Sender& s) {
               s.send(gst_event_new_caps(
                   adopt(gst_caps_from_string(stamp_caps(40000, 40000).c_str())).get()));
             }),
             "limit of 4 GiB");
  CHECK_SAYS(error_after([](Sender& s) {
               static char never_read = 0;
               s.set_caps("a/b");
               s.push(adopt(gst_buffer_new_wrapped_full({}, &never_read, 5ULL << 30U, 0,
                                                        5ULL << 30U, nullptr, nullptr)));
             }),
             "limit of 4 GiB");
  CHECK_SAYS(error_after([](Sender& s) {
               Ref<GstBuffer> frame = s.stamped(1);
               const std::vector<guint8> text(17U << 20U);
               gst_buffer_add_video_caption_meta(frame.get(), GST_VIDEO_CAPTION_TYPE_CEA708_RAW,
                                                 text.data(), text.size());
               s.push(std::move(frame));
             }),
             "limit of 16 MiB");
  CHECK_SAYS(error_after([](Sender& s) { s.push(random_bytes(100)); }),
             "100 bytes cannot hold a 64x48 RGBA");
}

}  // namespace cudaipc::test::admission_suite
