// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc publish: serves many cameras from one process and one CUDA context.

#include <sys/resource.h>
#include <array>
#include <csignal>

#include "camera.h"
#include "camera_list.h"
#include "commands.h"
#include "memory/cuda/cuda.h"
#include "os/address.h"

namespace cudaipc::command {
namespace {

// Three to a frame at 30 fps.
constexpr Duration usual_tick = Duration(std::chrono::seconds(1)) / 90;

enum PublishKey { from_key = first_key, tick_key, history_key };
constexpr std::array<argp_option, 4> publish_options{{
    {"from", from_key, "FILE", 0, "Also read NAME=URI lines from FILE, and again on SIGHUP."},
    {"tick", tick_key, "SECONDS", 0,
     "Decode live cameras together, this often. By default 0.011; 0 decodes each frame at once."},
    {"history", history_key, "SECONDS", 0,
     "Also serve each compressed stream at DIRECTORY/encoded/NAME, and keep so much of it."},
}};

class Roster {
 public:
  explicit Roster(const PublishSettings& settings) : settings_(settings) {}
  Roster(const Roster&) = delete;
  ~Roster() {
    for (auto& [name, camera] : cameras_)
      camera.stop(Camera::Parting::end);
  }

  // A camera that is not in the list may be on a bad line, unless the list `is_whole`.
  void follow(const CameraList& list, bool is_whole) {
    std::vector<std::string> leaving;
    for (auto& [name, camera] : cameras_) {
      const auto listed = list.uris.find(name);
      if (listed == list.uris.end()
              ? is_whole
              : listed->second != camera.uri() || camera.state() == Camera::State::failed) {
        camera.stop(listed == list.uris.end() ? Camera::Parting::end : Camera::Parting::loss);
        leaving.push_back(name);
      }
    }
    for (const std::string& name : leaving)
      cameras_.erase(name);
    for (const auto& [name, uri] : list.uris)
      cameras_.try_emplace(name, settings_, name, uri);
  }

  size_t size() const { return cameras_.size(); }
  bool has_any(Camera::State state) const {
    return std::ranges::any_of(cameras_,
                               [&](const auto& one) { return one.second.state() == state; });
  }

 private:
  const PublishSettings& settings_;
  std::map<std::string, Camera> cameras_;
};

bool finds_gpu() try {
  cuda::gpus();
  return true;
} catch (const Error& error) {
  say(cat("decoding in software, into host memory: ", error.what()));
  return false;
}

void write_debug_line(GstDebugCategory* category, GstDebugLevel level, const char* file,
                      const char* function, int line, GObject* object, GstDebugMessage* message,
                      gpointer /*data*/) {
  char* text = gst_debug_log_get_line(category, level, file, function, line, object, message);
  std::fputs(without_uris(gst::take_string(text)).c_str(), stderr);
}

void start_gstreamer() {
  // A camera takes some dozens of descriptors.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  gst_init(nullptr, nullptr);
  gst_debug_remove_log_function(gst_debug_log_default);
  gst_debug_add_log_function(write_debug_line, nullptr, nullptr);
  if (!Ref<GstElementFactory>(gst_element_factory_find("cudapoolsink")))
    throw Error(Errc::system, "this command needs the plugin, which cudaipc doctor checks");
}

void make_directories(const PublishSettings& settings) try {
  const std::filesystem::path directory = settings.directory;
  std::filesystem::create_directories(directory);
  if (settings.history > Duration::zero())
    std::filesystem::create_directory(directory / encoded_directory, directory);
} catch (const std::filesystem::filesystem_error& error) {
  throw Error(Errc::address, "cannot make the directory ", quote(error.path1().string()), ": ",
              describe_errno(error.code().value()));
}

int run_publish(const Arguments& arguments) try {
  const std::vector<std::string>& words = arguments.operands;
  const char* file = arguments.has(from_key) ? arguments.options.at(from_key) : nullptr;
  if (words.size() < (file ? 1U : 2U) || words[0].find('=') != std::string::npos)
    throw Error(Errc::invalid, "publish needs a directory, and then NAME=URI or --from FILE");
  PublishSettings settings{std::filesystem::absolute(plain_address(words[0])),
                           arguments.seconds(tick_key, 0).value_or(usual_tick),
                           arguments.seconds(history_key, 0).value_or(Duration())};
  if (settings.tick > std::chrono::seconds(1))
    throw Error(Errc::invalid, "--tick is ", seconds(settings.tick),
                "; give at most 1 second, such as 0.033");

  // Before there is any other thread.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, file ? SIGHUP : SIGTERM})
    sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  start_gstreamer();

  CameraList given;
  for (size_t i = 1; i < words.size(); ++i) {
    try {
      given.add(settings.directory, words[i]);
    } catch (const Error& error) {
      throw Error(Errc::invalid, "camera ", i, ": ", error.what());
    }
  }
  make_directories(settings);
  settings.has_gpu = finds_gpu();
  Roster roster(settings);
  const auto load = [&] {
    CameraList list = given;
    const std::vector<std::string> faults =
        file ? list.add_file(settings.directory, file) : std::vector<std::string>();
    std::ranges::for_each(faults, say);
    roster.follow(list, faults.empty());
    say(cat("cameras in ", quote(settings.directory), ": ", roster.size()));
  };
  load();

  constexpr timespec look_interval{0, 100'000'000};
  while (file || roster.has_any(Camera::State::running)) {
    const int number = sigtimedwait(&signals, nullptr, &look_interval);
    if (number == SIGINT || number == SIGTERM)
      return 0;
    try {
      if (number == SIGHUP)
        load();
    } catch (const std::exception& error) {
      say(cat("going on as before: ", error.what()));
    }
  }
  return roster.has_any(Camera::State::failed) ? 1 : 0;
} catch (const Error& error) {
  throw Error(error.code(), without_uris(error.what()));
}

}  // namespace

const Command publish_command{"publish", "DIRECTORY [NAME=URI...]",
                              "Decodes cameras and files, and serves each at DIRECTORY/NAME.",
                              publish_options.data(), run_publish};

}  // namespace cudaipc::command
