// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/boundary.h"

#include <array>
#include <atomic>
#include <string_view>

namespace cudaipc::api {
namespace {

// With no destructor, so that it still works in exit handlers.
thread_local std::array<char, 8192> last_error;

std::atomic<unsigned> forks{0};

cudaipc_result result_for(Errc code) {
  switch (code) {
    case Errc::invalid:
    case Errc::limit:
    case Errc::format:
      return CUDAIPC_ERROR_INVALID;
    case Errc::address:
      return CUDAIPC_ERROR_ADDRESS;
    case Errc::permission:
    case Errc::refused:
      return CUDAIPC_ERROR_REFUSED;
    case Errc::timeout:
      return CUDAIPC_ERROR_NO_PRODUCER;
    case Errc::protocol:
      return CUDAIPC_ERROR_PROTOCOL;
    case Errc::no_gpu:
      return CUDAIPC_ERROR_NO_GPU;
    case Errc::gpu:
      return CUDAIPC_ERROR_GPU;
    case Errc::no_memory:
      return CUDAIPC_ERROR_NO_MEMORY;
    case Errc::system:
      break;
  }
  return CUDAIPC_ERROR_SYSTEM;
}

}  // namespace

cudaipc_result report(cudaipc_result result, const char* message) noexcept {
  last_error[std::string_view(message).copy(last_error.data(), last_error.size() - 1)] = '\0';
  return result;
}

cudaipc_result report_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(result_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(CUDAIPC_ERROR_NO_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(CUDAIPC_ERROR_SYSTEM, error.what());
  }
}

Duration timeout_option(int32_t milliseconds, const char* name) {
  if (milliseconds == 0)
    throw Error(Errc::invalid, name, " is 0; give milliseconds, or CUDAIPC_FOREVER");
  return std::chrono::milliseconds(std::max(milliseconds, 0));
}

BackendChoice backend_option(cudaipc_backend backend) {
  constexpr std::array choices{BackendChoice::automatic, BackendChoice::host, BackendChoice::cuda};
  if (static_cast<size_t>(backend) >= choices.size())
    throw Error(Errc::invalid, "'backend' is not a cudaipc_backend");
  return choices.at(backend);
}

ForkGuard::ForkGuard() : forks_(forks) {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

bool ForkGuard::is_this_process() const {
  return forks_ == forks;
}

void ForkGuard::check() const {
  if (!is_this_process())
    throw Error(Errc::invalid, "a handle does not survive fork(); open another in the child");
}

}  // namespace cudaipc::api

const char* cudaipc_last_error() {
  return cudaipc::api::last_error.data();
}

const char* cudaipc_version() {
  return CUDAIPC_VERSION;
}
