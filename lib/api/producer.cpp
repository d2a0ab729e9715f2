// SPDX-License-Identifier: LGPL-2.1-or-later
// The producing end of the C API.

#include "api/boundary.h"
#include "api/frame_plan.h"
#include "api/output.h"
#include "api/warnings.h"
#include "producer/arena_cache.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

AppDevice choose_device(const ProducerSettings& options, Warnings& warnings) {
  if (options.backend == BackendChoice::host)
    return app_device_on_host();
  try {
    return app_device_on_gpu(options.device);
  } catch (const Error& error) {
    if (error.code() != Errc::no_gpu || options.backend == BackendChoice::cuda ||
        options.device != -1)
      throw;
    warnings.add(cat("sharing frames in host memory: ", error.what()));
    return app_device_on_host();
  }
}

ProducerSettings settings_from(const char* address, const cudaipc_producer_options& options) {
  return {
      {.address = address,
       .admission = {unless_unset<mode_t>(options.perms, "perms"),
                     {},
                     options.max_clients,
                     options.allow_lossless},
       .stall_timeout = options.stall_timeout == CUDAIPC_UNSET
                            ? std::nullopt
                            : std::optional(timeout_option(options.stall_timeout, "stall_timeout")),
       .min_clients = unless_unset<uint32_t>(options.min_clients, "min_clients"),
       .is_live = options.live,
       .keep_last = options.keep_last,
       .history = seconds_option(options.history, "history"),
       .pool_type = static_cast<PoolType>(std::min<uint32_t>(options.pool_type, UINT8_MAX))},
      options.device,
      backend_option(options.backend),
      options.allowed_uids ? options.allowed_uids : ""};
}

Producer::Options link_options(const ProducerSettings& settings, const Location& location,
                               Warnings& warnings) {
  Producer::Options link =
      settings.for_link(warnings.observer(), log_for("producer", settings.address));
  link.passes_events_upstream = true;
  link.expected_location = location;
  return link;
}

// No loan if it timed out.
template <class Acquire>
Loan borrow(Producer& link, int32_t timeout, const Acquire& acquire) {
  const Time deadline = deadline_in(timeout);
  bool timed_out = false;
  Loan loan = acquire([&] { return timed_out = Clock::now() >= deadline; });
  if (!loan && !timed_out) {
    link.drop("consumers hold every slot that there is memory for");
    throw Error(Errc::no_memory, "out of memory, and consumers hold every slot, so this frame ",
                "is dropped; free some memory, or give the consumers smaller windows");
  }
  return loan;
}

}  // namespace

struct cudaipc_producer {
  explicit cudaipc_producer(const ProducerSettings& settings)
      : where(choose_device(settings, warnings)),
        link(link_options(settings, where.device->location(), warnings)) {}

  const AppDevice& device_for(cudaipc_backend backend) const {
    if (backend == CUDAIPC_BACKEND_HOST)
      return app_device_on_host();
    if (backend != CUDAIPC_BACKEND_AUTO &&
        (backend != CUDAIPC_BACKEND_CUDA || where.backend() != Backend::cuda))
      throw Error(Errc::invalid, "the format's backend is neither HOST nor the producer's own");
    return where;
  }

  std::unique_ptr<cudaipc_frame> plan_frame(const cudaipc_format& format) {
    const AppDevice& device = device_for(format.backend);
    if (!plan || !plan->is_for(format, *device.device))
      plan = FramePlan(format, *device.device);
    return plan->make_frame(format, device);
  }

  const SharedKind& tensors_at(const cudaipc_format& format) {
    wire::Stream stream = tensors->stream;
    stream.rate_numerator = format.rate_numerator;
    stream.rate_denominator = format.rate_denominator;
    if (stream != tensors->stream) {
      wire::check(stream);
      tensors = std::make_shared<FrameKind>(std::move(stream));
    }
    return tensors;
  }

  Arena& arena_for(const cudaipc_frame& frame) {
    const uint64_t slot_size = frame.kind->stream.is_raw_video() ? frame.description.size : 0;
    return *arenas.get(*frame.where.device, slot_size,
                       [&] { return link.make_arena(frame.where.device); });
  }

  const ForkGuard fork_guard;
  Warnings warnings;
  const AppDevice where;
  Producer link;  // After what its observer uses.
  std::optional<FramePlan> plan;
  SharedKind tensors = FrameKind::of_tensors();
  api::Output output{link};
  ArenaCache arenas;
};

cudaipc_producer* api::open_producer(const ProducerSettings& settings) {
  return new cudaipc_producer(settings);
}

[[gnu::hot]] void api::expect_frame(cudaipc_producer& producer) {
  if (producer.fork_guard.is_this_process())
    producer.link.expect_frame();
}

[[gnu::hot]] cudaipc_result api::publish(cudaipc_producer* producer, cudaipc_frame** frame,
                                         const Metadata& metadata, cudaipc_stream stream,
                                         int32_t timeout) {
  const Producer& link = usable(producer, "producer").link;
  cudaipc_frame* lent = &required(required(frame, "frame"), "*frame");
  if (!lent->loan || !link.has_lent(*lent->loan) || lent->is_published ||
      lent->info.tensor_count > 0)
    throw Error(Errc::invalid, "only a frame borrowed from this producer can be published, once");
  // With another reference, work may be added after the link has fenced the frame.
  const bool is_only_reference = lent->references == 1;
  if (producer->output.publish(*lent, metadata, stream, deadline_in(timeout)) != CUDAIPC_OK)
    return CUDAIPC_TIMEOUT;
  *frame = nullptr;
  // One that was dropped has had no fence.
  const bool was_fenced = lent->is_published.exchange(true);
  is_only_reference&& was_fenced ? delete lent : cudaipc_frame_release(lent, stream);
  return CUDAIPC_OK;
}

cudaipc_result api::publish_tensors(cudaipc_producer* producer, const cudaipc_format& format,
                                    const Metadata& metadata, cudaipc_stream stream,
                                    int32_t timeout) {
  cudaipc_frame empty(app_device_on_host(), usable(producer, "producer").tensors_at(format));
  return producer->output.publish(empty, metadata, stream, deadline_in(timeout));
}

cudaipc_result api::forward(cudaipc_producer* producer, cudaipc_frame* frame,
                            const Metadata& metadata, cudaipc_stream stream, int32_t timeout) {
  api::Output& output = usable(producer, "producer").output;
  if (!usable(frame, "frame").received && !frame->stands_for_received) {
    throw Error(Errc::invalid, "only a received frame can be forwarded; publish an edited one ",
                "with the received frame as its 'like'");
  }
  return output.publish(*frame, metadata, stream, deadline_in(timeout));
}

cudaipc_result cudaipc_producer_open(const char* address, const cudaipc_producer_options* options,
                                     cudaipc_producer** producer) {
  return guarded([&] {
    required(producer, "producer") = nullptr;
    *producer = open_producer(
        settings_from(&required(address, "address"),
                      read_struct(options, CUDAIPC_PRODUCER_OPTIONS_INIT, "options")));
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_close(cudaipc_producer* producer, const char* failure) {
  if (!producer || !producer->fork_guard.is_this_process())
    return CUDAIPC_OK;
  return guarded([&] {
    const std::unique_ptr<cudaipc_producer> owned(producer);
    if (failure) {
      owned->link.fail(Error(Errc::system, *failure ? failure : "it failed"));
      return CUDAIPC_OK;
    }
    owned->output.send_last_events();
    if (std::string warning; owned->link.end_stream(&warning) == Producer::Outcome::timed_out)
      return report(CUDAIPC_ERROR_STALLED, warning.c_str());
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_wait_for_consumers(cudaipc_producer* producer, uint32_t count,
                                                   int32_t timeout) {
  return guarded([&] {
    const auto outcome =
        usable(producer, "producer").link.wait_for_consumers(count, deadline_in(timeout));
    return outcome == Producer::Outcome::done ? CUDAIPC_OK : CUDAIPC_TIMEOUT;
  });
}

[[gnu::hot]] cudaipc_result cudaipc_producer_borrow(cudaipc_producer* producer,
                                                    const cudaipc_format* format, int32_t timeout,
                                                    cudaipc_frame** frame) {
  return guarded([&] {
    required(frame, "frame") = nullptr;
    auto lent = usable(producer, "producer").plan_frame(checked_struct(format, "format"));
    const uint64_t size = lent->description.size;
    Arena& arena = producer->arena_for(*lent);
    Loan loan = borrow(producer->link, timeout, [&](const Arena::GiveUp& give_up) {
      return lent->kind->stream.is_raw_video()
                 ? arena.acquire(size, Arena::Spare::keep, give_up)
                 : arena.acquire_bytes(size, Arena::Spare::keep, give_up);
    });
    if (!loan)
      return CUDAIPC_TIMEOUT;
    lent->describe(loan.data());
    lent->loan = std::make_shared<Loan>(std::move(loan));
    *frame = lent.release();
    return CUDAIPC_OK;
  });
}

[[gnu::hot]] cudaipc_result cudaipc_producer_publish(cudaipc_producer* producer,
                                                     cudaipc_frame** frame,
                                                     const cudaipc_metadata* metadata,
                                                     cudaipc_stream stream, int32_t timeout) {
  return guarded(
      [&] { return publish(producer, frame, metadata_from(metadata), stream, timeout); });
}

cudaipc_result cudaipc_producer_borrow_tensor(cudaipc_producer* producer, cudaipc_data_type type,
                                              uint32_t dimensions, const int64_t* shape,
                                              cudaipc_backend backend, int32_t timeout,
                                              cudaipc_frame** tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    usable(producer, "producer");
    const auto lengths = required_list(shape, dimensions, "shape");
    wire::Tensor wanted{.type = {type.code, type.bits, type.lanes},
                        .shape = {lengths.begin(), lengths.end()}};
    const uint64_t size = wanted.size();
    const AppDevice& device = producer->device_for(backend);
    Loan loan = borrow(producer->link, timeout, [&](const Arena::GiveUp& give_up) {
      return producer->link.side_arena(*device.device)
          .acquire_bytes(size, Arena::Spare::keep, give_up);
    });
    if (!loan)
      return CUDAIPC_TIMEOUT;
    auto lent = cudaipc_frame::of_tensor(device, std::move(wanted), loan.data());
    lent->loan = std::make_shared<Loan>(std::move(loan));
    *tensor = lent.release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_publish_tensors(cudaipc_producer* producer,
                                                const cudaipc_format* format,
                                                const cudaipc_metadata* metadata,
                                                cudaipc_stream stream, int32_t timeout) {
  return guarded([&] {
    return publish_tensors(producer, read_struct(format, CUDAIPC_FORMAT_INIT, "format"),
                           metadata_from(&required(metadata, "metadata")), stream, timeout);
  });
}

cudaipc_result cudaipc_producer_forward(cudaipc_producer* producer, cudaipc_frame* frame,
                                        const cudaipc_metadata* metadata, cudaipc_stream stream,
                                        int32_t timeout) {
  return guarded(
      [&] { return forward(producer, frame, metadata_from(metadata), stream, timeout); });
}

[[gnu::hot]] const char* cudaipc_producer_take_warning(cudaipc_producer* producer) {
  return producer && producer->fork_guard.is_this_process() ? producer->warnings.take() : nullptr;
}

cudaipc_result cudaipc_producer_get_stats(cudaipc_producer* producer, cudaipc_stats* stats) {
  return guarded([&] {
    const wire::Status now = usable(producer, "producer").link.status();
    write_stats(stats, {sizeof *stats, now.frames, now.skipped, now.copied, now.pool_bytes,
                        now.held, static_cast<uint32_t>(now.consumers.size())});
    return CUDAIPC_OK;
  });
}
