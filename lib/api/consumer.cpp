// SPDX-License-Identifier: LGPL-2.1-or-later
// The consuming end of the C API.

#include <algorithm>
#include <cerrno>

#include "api/boundary.h"
#include "api/frame.h"
#include "api/programs.h"
#include "api/warnings.h"
#include "memory/cuda/cuda.h"
#include "stream/receiver.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

// The stream as it would be if its producer had the frames where we do.
wire::Stream as_seen_at(const Location& location, wire::Stream stream) {
  constexpr std::string_view on_gpu = "(memory:CUDAMemory)";
  const size_t feature = stream.caps.find(on_gpu);
  if (location.backend != stream.location.backend && feature < stream.caps.find(','))
    stream.caps.erase(feature, on_gpu.size());
  stream.location = location;
  return stream;
}

JoinOptions join_from(const cudaipc_consumer_options& options) {
  JoinOptions join{.results_max_age = seconds_option(options.results_max_age, "results_max_age")};
  for (const char* address : required_list(options.results, options.result_count, "results"))
    join.results.emplace_back(&required(address, "an address among the results"));
  if (options.results_wait != CUDAIPC_UNSET)
    join.results_wait = options.results_wait == CUDAIPC_FOREVER
                            ? Duration::max()
                            : seconds_option(options.results_wait, "results_wait");
  return join;
}

ConsumerSettings settings_from(const char* address, const cudaipc_consumer_options& options) {
  constexpr std::array io_modes{IoMode::automatic, IoMode::copy, IoMode::import};
  if (static_cast<size_t>(options.io_mode) >= io_modes.size())
    throw Error(Errc::invalid, "'io_mode' is not a cudaipc_io_mode");
  return {{.address = address,
           .name = options.name ? options.name : program_invocation_short_name,
           .lossless = unless_unset<bool>(options.lossless, "lossless"),
           .forward_eos = options.forward_eos,
           .window = options.window,
           .buffer_size = unless_unset<uint32_t>(options.buffer_size, "buffer_size"),
           .connection_timeout = timeout_option(options.connection_timeout, "connection_timeout"),
           .max_rate = options.max_rate,
           .wishes = {static_cast<RouteWishes::Memory>(backend_option(options.backend)),
                      options.device},
           .busy_poll = Duration(std::max<int64_t>(options.busy_poll_ns, 0)),
           .wake_ahead = Duration(options.wake_ahead_ns),
           .rewind = seconds_option(options.rewind, "rewind")},
          io_modes.at(options.io_mode),
          options.allowed_uids ? options.allowed_uids : "",
          join_from(options)};
}

}  // namespace

struct cudaipc_consumer {
  explicit cudaipc_consumer(const ConsumerSettings& settings)
      : address(settings.address),
        always_copies(settings.io_mode == IoMode::copy),
        receiver(settings.for_link(warnings.observer(), log_for("consumer", settings.address)),
                 settings.join, Receiver::Events::kept) {}

  [[gnu::hot]] const AppDevice& device_for(const Location& location) {
    if (location.backend == Backend::host)
      return app_device_on_host();
    const bool is_same = gpu.device && producers_gpu == location &&
                         (gpu.backend() == Backend::host || cuda::current_context() == context);
    if (!is_same) {
      const std::optional<cuda::GpuChoice> choice = link.gpu_for(location);
      gpu = choice ? app_device_for(*choice) : app_device_on_host();
      context = choice ? cuda::current_context() : nullptr;
      producers_gpu = location;
    }
    return gpu;
  }

  [[gnu::hot]] cudaipc_frame* wrap(Consumer::Delivery& delivery) {
    const AppDevice& where = device_for(delivery.stream->location);
    if (stream != delivery.stream || kind->stream.location != where.device->location()) {
      stream = delivery.stream;
      kind = std::make_shared<FrameKind>(as_seen_at(where.device->location(), *stream), address);
    }
    auto frame = std::make_unique<cudaipc_frame>(where, kind);
    Pointer data = delivery.frame.import(*frame->where.device);
    std::vector<std::pair<Pointer, AppDevice>> tensors;
    for (size_t i = 0; i < delivery.frame.description.tensors.size(); ++i) {
      const AppDevice& device = device_for(delivery.frame.tensor_location(i));
      tensors.emplace_back(delivery.frame.import_tensor(i, *device.device), device);
    }
    frame->description = std::move(delivery.frame.description);
    for (const auto& [bytes, device] : tensors)
      frame->place_tensor(bytes, device);
    frame->lineage = receiver.take_lineage();
    frame->facts->visible = vision::visible_part(*stream, frame->description);
    frame->describe(data, delivery.connection, delivery.frame.follows_gap);
    frame->received = std::move(delivery.frame);
    frame->copies_made = copies_made;
    if (always_copies) {
      frame = copy_of(*frame, CUDAIPC_BACKEND_AUTO, false);
      frame->stands_for_received = true;
    }
    return frame.release();
  }

  const ForkGuard fork_guard;
  const std::string address;
  const bool always_copies;
  const std::shared_ptr<std::atomic<uint64_t>> copies_made =
      std::make_shared<std::atomic<uint64_t>>(0);
  AppDevice gpu;  // Where we have the frames that are on `producers_gpu`.
  Location producers_gpu;
  void* context = nullptr;                     // The one that was current when `gpu` was chosen.
  std::shared_ptr<const wire::Stream> stream;  // Of the last frame.
  SharedKind kind;                             // Of `stream`.
  Warnings warnings;
  Receiver receiver;  // After what its observer uses.
  Consumer& link = receiver.link();
};

cudaipc_consumer* api::open_consumer(ConsumerSettings settings) {
  // The arrays of PyTorch and CuPy cannot be read-only, and C has no way to say so.
  settings.wants_read_only = settings.io_mode != IoMode::copy;
  return new cudaipc_consumer(settings);
}

[[gnu::hot]] cudaipc_frame* api::receive_at_once(cudaipc_consumer& consumer, Time& next_look) {
  using Kind = Consumer::Delivery::Kind;
  for (;;) {
    Consumer::Delivery delivery = consumer.receiver.receive(Consumer::at_once);
    next_look = consumer.receiver.next_look();
    if (delivery.kind != Kind::event)
      return delivery.kind == Kind::frame ? consumer.wrap(delivery) : nullptr;
  }
}

bool api::holds_whole_window(cudaipc_consumer& consumer) {
  return consumer.link.stats().window_is_lent;
}

cudaipc_result cudaipc_consumer_open(const char* address, const cudaipc_consumer_options* options,
                                     cudaipc_consumer** consumer) {
  return guarded([&] {
    required(consumer, "consumer") = nullptr;
    *consumer = open_consumer(
        settings_from(&required(address, "address"),
                      read_struct(options, CUDAIPC_CONSUMER_OPTIONS_INIT, "options")));
    return CUDAIPC_OK;
  });
}

void cudaipc_consumer_close(cudaipc_consumer* consumer) {
  guarded([&] {
    if (consumer && consumer->fork_guard.is_this_process())
      delete consumer;
    return CUDAIPC_OK;
  });
}

[[gnu::hot]] cudaipc_result cudaipc_consumer_receive(cudaipc_consumer* consumer, int32_t timeout,
                                                     cudaipc_frame** frame) {
  return guarded([&] {
    required(frame, "frame") = nullptr;
    usable(consumer, "consumer");
    for (const Time deadline = deadline_in(timeout);;) {
      Consumer::Delivery delivery =
          consumer->receiver.receive(std::min(deadline, Clock::now() + window_patience));
      if (delivery.kind == Consumer::Delivery::Kind::frame) {
        *frame = consumer->wrap(delivery);
        return CUDAIPC_OK;
      }
      if (delivery.kind == Consumer::Delivery::Kind::end)
        return CUDAIPC_END;
      if (delivery.kind == Consumer::Delivery::Kind::event)
        continue;
      if (holds_whole_window(*consumer))
        return report(CUDAIPC_ERROR_WINDOW_FULL, window_advice);
      if (Clock::now() >= deadline)
        return CUDAIPC_TIMEOUT;
    }
  });
}

int cudaipc_consumer_fd(cudaipc_consumer* consumer) {
  int fd = -1;
  const cudaipc_result result = guarded([&] {
    fd = usable(consumer, "consumer").receiver.ready_fd();
    return CUDAIPC_OK;
  });
  return result == CUDAIPC_OK ? fd : result;
}

[[gnu::hot]] const char* cudaipc_consumer_take_warning(cudaipc_consumer* consumer) {
  return consumer && consumer->fork_guard.is_this_process() ? consumer->warnings.take() : nullptr;
}

cudaipc_result cudaipc_consumer_get_stats(cudaipc_consumer* consumer, cudaipc_stats* stats) {
  return guarded([&] {
    const Consumer::Stats now = usable(consumer, "consumer").link.stats();
    write_stats(stats,
                {sizeof *stats, now.frames, now.skipped, *consumer->copies_made + now.rerouted,
                 now.pool_bytes, now.held, now.connected ? 1U : 0U});
    return CUDAIPC_OK;
  });
}
