// SPDX-License-Identifier: LGPL-2.1-or-later
// The producing end of the C API.

#include "api/frame_plan.h"
#include "api/log.h"
#include "api/warnings.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

AppDevice choose_device(const cudaipc_producer_options& options, Warnings& warnings) {
  if (options.backend == CUDAIPC_BACKEND_HOST)
    return app_device_on_host();
  if (options.backend != CUDAIPC_BACKEND_AUTO && options.backend != CUDAIPC_BACKEND_CUDA)
    throw Error(Errc::invalid, "'backend' is not a cudaipc_backend");
  try {
    return app_device_on_gpu(options.device);
  } catch (const Error& error) {
    if (error.code() != Errc::no_gpu || options.backend == CUDAIPC_BACKEND_CUDA ||
        options.device != -1)
      throw;
    warnings.add(cat("sharing frames in host memory: ", error.what()));
    return app_device_on_host();
  }
}

Producer::Options link_options(const char* address, const cudaipc_producer_options& options,
                               Warnings& warnings) {
  if (options.perms > 0777)
    throw Error(Errc::invalid, "perms is ", options.perms,
                ", which is beyond 0777; write it in octal");
  if (options.max_clients == 0)
    throw Error(Errc::invalid, "max_clients is 0, so no consumer could connect");
  return {
      .address = address,
      .admission = {.perms = options.perms,
                    .allowed_uids = parse_uids(options.allowed_uids ? options.allowed_uids : ""),
                    .max_clients = options.max_clients,
                    .allow_lossless = options.allow_lossless},
      .stall_timeout = timeout_option(options.stall_timeout, "stall_timeout"),
      .observer =
          [&warnings](Producer::Notice notice) {
            if (notice.kind == Producer::Notice::Kind::warning)
              warnings.add(std::move(notice.text));
          },
      .log = log_for("producer", address)};
}

uint64_t time_or(int64_t given, uint64_t otherwise, const char* name) {
  if (given < 0 && given != CUDAIPC_NO_TIME)
    throw Error(Errc::invalid, "a negative ", name);
  return given < 0 ? otherwise : static_cast<uint64_t>(given);
}

uint64_t frame_period(const wire::Stream& stream) {
  if (stream.rate_numerator == 0)
    return wire::none;
  return uint64_t{1'000'000'000} * stream.rate_denominator / stream.rate_numerator;
}

std::vector<wire::Region> regions_of(const cudaipc_metadata& metadata) {
  std::vector<wire::Region> regions;
  for (size_t i = 0; i < metadata.region_count; ++i) {
    const cudaipc_region& r = (&required(metadata.regions, "regions"))[i];
    regions.push_back({r.x, r.y, r.width, r.height, r.confidence, r.track, r.label ? r.label : ""});
  }
  return regions;
}

}  // namespace

struct cudaipc_producer {
  cudaipc_producer(const char* address, const cudaipc_producer_options& options)
      : where(choose_device(options, warnings)), link(link_options(address, options, warnings)) {}

  const AppDevice& device_for(cudaipc_backend backend) const {
    if (backend == CUDAIPC_BACKEND_HOST)
      return app_device_on_host();
    if (backend != CUDAIPC_BACKEND_AUTO &&
        (backend != CUDAIPC_BACKEND_CUDA || where.backend() != Backend::cuda))
      throw Error(Errc::invalid, "the format's backend is neither HOST nor the producer's own");
    return where;
  }

  std::unique_ptr<cudaipc_frame> plan_frame(const cudaipc_format& format) {
    if (std::ranges::any_of(format.reserved, std::identity()))
      refuse_unknown_fields("format");
    const AppDevice& device = device_for(format.backend);
    if (!plan || !plan->is_for(format, *device.device))
      plan = FramePlan(format, *device.device);
    return plan->make_frame(format, device);
  }

  // Pictures of a new size get a new pool, so that the old one's memory returns.
  Arena& arena_for(const cudaipc_frame& frame) {
    const std::pair use(frame.where.backend(),
                        frame.stream->is_raw_video() ? frame.description.size : 0);
    if (std::exchange(arena_use, use) != use || !arena)
      arena = link.make_arena(frame.where.device);
    return *arena;
  }

  const ForkGuard fork_guard;
  Warnings warnings;
  const AppDevice where;
  Producer link;  // After what its observer uses.
  std::optional<FramePlan> plan;
  std::shared_ptr<const wire::Stream> announced;
  std::shared_ptr<Arena> arena;
  std::pair<Backend, uint64_t> arena_use;  // With the size of its pictures, or 0.
  std::optional<int64_t> first_clock_time;
};

cudaipc_result cudaipc_producer_open(const char* address, const cudaipc_producer_options* options,
                                     cudaipc_producer** producer) {
  return guarded([&] {
    required(producer, "producer") = nullptr;
    *producer = std::make_unique<cudaipc_producer>(
                    &required(address, "address"),
                    read_struct(options, CUDAIPC_PRODUCER_OPTIONS_INIT, "options"))
                    .release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_close(cudaipc_producer* producer, const char* failure) {
  if (!producer || !producer->fork_guard.is_this_process())
    return CUDAIPC_OK;
  return guarded([&] {
    const std::unique_ptr<cudaipc_producer> owned(producer);
    std::string warning;
    if (failure)
      owned->link.fail(Error(Errc::system, *failure ? failure : "it failed"));
    else if (owned->link.end_stream(&warning) == Producer::Outcome::timed_out)
      return report(CUDAIPC_ERROR_STALLED, warning.c_str());
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_wait_for_consumers(cudaipc_producer* producer, uint32_t count,
                                                   int32_t timeout) {
  return guarded([&] {
    required(producer, "producer").fork_guard.check();
    const auto outcome = producer->link.wait_for_consumers(count, deadline_in(timeout));
    return outcome == Producer::Outcome::done ? CUDAIPC_OK : CUDAIPC_TIMEOUT;
  });
}

cudaipc_result cudaipc_producer_borrow(cudaipc_producer* producer, const cudaipc_format* format,
                                       int32_t timeout, cudaipc_frame** frame) {
  return guarded([&] {
    required(frame, "frame") = nullptr;
    required(producer, "producer").fork_guard.check();
    auto lent = producer->plan_frame(
        read_struct(&required(format, "format"), CUDAIPC_FORMAT_INIT, "format"));
    const uint64_t size = lent->description.size;
    const bool is_video = lent->stream->is_raw_video();

    const Time deadline = deadline_in(timeout);
    bool timed_out = false;
    const auto give_up = [&] { return timed_out = Clock::now() >= deadline; };
    Arena& arena = producer->arena_for(*lent);
    Loan loan = is_video ? arena.acquire(size, Arena::Spare::keep, give_up)
                         : arena.acquire_bytes(size, Arena::Spare::keep, give_up);
    if (timed_out)
      return CUDAIPC_TIMEOUT;
    if (!loan) {
      producer->link.drop("consumers hold every slot that there is memory for");
      throw Error(Errc::no_memory, "out of memory, and consumers hold every slot, so this frame ",
                  "is dropped; free some memory, or give the consumers smaller windows");
    }
    lent->describe(loan.data());
    lent->loan = std::make_shared<Loan>(std::move(loan));
    *frame = lent.release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_producer_publish(cudaipc_producer* producer, cudaipc_frame** frame,
                                        const cudaipc_metadata* metadata, cudaipc_stream stream,
                                        int32_t timeout) {
  return guarded([&] {
    required(producer, "producer").fork_guard.check();
    cudaipc_frame* lent = &required(required(frame, "frame"), "*frame");
    const auto& loan = lent->loan;
    if (!loan || !producer->link.has_lent(*loan) || lent->is_published)
      throw Error(Errc::invalid, "only a frame borrowed from this producer can be published, once");
    const auto given = read_struct(metadata, CUDAIPC_METADATA_INIT, "metadata");

    wire::Frame description = lent->description;
    description.clock_time = monotonic_ns();
    const int64_t start = producer->first_clock_time.value_or(description.clock_time);
    description.pts =
        time_or(given.pts, static_cast<uint64_t>(description.clock_time - start), "pts");
    description.duration = time_or(given.duration, frame_period(*lent->stream), "duration");
    description.regions = regions_of(given);

    // With another reference, work may be added after the link has fenced the frame.
    const bool is_only_reference = lent->references == 1;
    lent->add_work(stream);
    if (producer->announced != lent->stream) {
      producer->link.set_stream(*lent->stream);
      producer->announced = lent->stream;
    }
    if (producer->link.publish(description, *loan, lent->work(), deadline_in(timeout)) !=
        Producer::Outcome::done)
      return CUDAIPC_TIMEOUT;

    producer->first_clock_time = start;
    *frame = nullptr;
    lent->is_published = true;
    if (lent->was_copied_in)
      producer->link.count_copy("the program wrote it from memory of its own");
    if (is_only_reference)
      delete lent;
    else
      cudaipc_frame_release(lent, stream);
    return CUDAIPC_OK;
  });
}

const char* cudaipc_producer_take_warning(cudaipc_producer* producer) {
  return producer && producer->fork_guard.is_this_process() ? producer->warnings.take() : nullptr;
}

cudaipc_result cudaipc_producer_get_stats(cudaipc_producer* producer, cudaipc_stats* stats) {
  return guarded([&] {
    required(producer, "producer").fork_guard.check();
    const wire::Status now = producer->link.status();
    write_stats(stats, {sizeof *stats, now.frames, now.skipped, now.copied, now.pool_bytes,
                        now.held, static_cast<uint32_t>(now.consumers.size())});
    return CUDAIPC_OK;
  });
}
