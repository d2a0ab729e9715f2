// SPDX-License-Identifier: LGPL-2.1-or-later

#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "api/boundary.h"

namespace cudaipc::api {
namespace {

constexpr int highest_level = 9;  // GStreamer's.

// Never destroyed, since service threads can outlive main().
struct Settings {
  static Settings& get() {
    static auto* const settings = new Settings;
    return *settings;
  }

  Settings() {
    const char* variable = secure_getenv("CUDAIPC_DEBUG");
    const std::string_view text = variable ? variable : "";
    int wanted = 0;
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), wanted);
    if (failure == std::errc() && end == text.end() && wanted >= 0)
      level = wanted;
    else if (!text.empty())
      (void)std::fprintf(stderr, "cudaipc: CUDAIPC_DEBUG is %s; give a level from 0 to 6\n",
                         quote(text).c_str());
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] { get().mutex.unlock(); });
  }

  int level = 0;  // Atomic, once the settings are shared.
  // Guards what follows, also while the handler runs. No lock of ours is taken under it.
  std::mutex mutex;
  cudaipc_log_handler handler = nullptr;
  void* data = nullptr;
};

}  // namespace

Log log_for(const char* role, const std::string& address) {
  Settings& settings = Settings::get();
  return {&settings.level, [&settings, prefix = cat(role, ' ', quote(address), ": ")](
                               LogLevel level, const Origin&, const std::string& text) {
            const std::string line = prefix + text;
            const std::lock_guard lock(settings.mutex);
            if (settings.handler)
              return settings.handler(static_cast<int>(level), line.c_str(), settings.data);
            (void)std::fprintf(stderr, "%.6f cudaipc %s\n",
                               seconds(Clock::now().time_since_epoch()), line.c_str());
          }};
}

}  // namespace cudaipc::api

cudaipc_result cudaipc_set_log(int level, cudaipc_log_handler handler, void* data) {
  using namespace cudaipc;
  return api::guarded([&] {
    if (level < 0 || level > api::highest_level)
      throw Error(Errc::invalid, "the log level is ", level, "; give one from 0 to 6");
    api::Settings& settings = api::Settings::get();
    const std::lock_guard lock(settings.mutex);
    std::atomic_ref(settings.level).store(level, std::memory_order_relaxed);
    settings.handler = handler;
    settings.data = data;
    return CUDAIPC_OK;
  });
}
