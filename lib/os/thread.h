// SPDX-License-Identifier: LGPL-2.1-or-later
#pragma once

#include <pthread.h>
#include <csignal>
#include <functional>
#include <system_error>
#include <thread>
#include "os/error.h"

namespace cudaipc {

// Starts a named thread that takes no signals, so that they reach the application's own threads.
inline std::thread spawn(const char* name, std::function<void()> body) {
  // A new thread inherits the mask, so there is no instant at which it could take a signal.
  struct Mask {
    Mask() {
      sigset_t all;
      sigfillset(&all);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL})
        sigdelset(&all, fault);
      pthread_sigmask(SIG_SETMASK, &all, &previous);
    }
    ~Mask() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }
    sigset_t previous{};
  } const mask;

  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw Error(Errc::system, "cannot start a thread: ", error.what());
  }
}

}  // namespace cudaipc
