// SPDX-License-Identifier: LGPL-2.1-or-later
// Checks the driver, and that a frame really crosses from one process to another.

#include <cstring>
#include <iostream>
#include <numeric>
#include <random>

#include "child.h"
#include "cudaipc.h"
#include "doctor.h"
#include "memory/cuda/cuda.h"

namespace cudaipc::command {
namespace {

using Verdict = Finding::Verdict;

constexpr int32_t patience_ms = 60'000;  // A GPU's first context can take long.

void require(cudaipc_result result, const char* step) {
  if (result != CUDAIPC_OK)
    throw Error(Errc::system, step, ": ", result < 0 ? cudaipc_last_error() : "no frame crossed");
}

std::vector<uint8_t> pattern() {
  std::vector<uint8_t> bytes(size_t{1} << 16U);
  std::iota(bytes.begin(), bytes.end(), uint8_t{1});
  return bytes;
}

int consume(const std::string& address) {
  cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
  options.connection_timeout = patience_ms;
  options.backend = CUDAIPC_BACKEND_CUDA;  // A download would hide that the import fails.
  cudaipc_consumer* consumer = nullptr;
  cudaipc_frame* frame = nullptr;
  cudaipc_frame* copy = nullptr;
  require(cudaipc_consumer_open(address.c_str(), &options, &consumer), "import");
  require(cudaipc_consumer_receive(consumer, patience_ms, &frame), "import");
  require(cudaipc_frame_copy(frame, CUDAIPC_BACKEND_HOST, &copy), "import");

  const std::vector<uint8_t> bytes = pattern();
  const cudaipc_plane& plane = cudaipc_frame_get_info(copy)->planes[0];
  if (plane.width != bytes.size() || std::memcmp(plane.data, bytes.data(), bytes.size()) != 0)
    throw Error(Errc::gpu, "import: the frame arrived with other bytes than were written");
  return 0;
}

// Runs in a child, whose exit frees what it has opened. A negative ordinal means host memory.
int share_a_frame(int ordinal, cudaipc_pool_type type) {
  const std::string address = cat("@cudaipc-doctor-", std::random_device()());
  Child importer([&] { return consume(address); });

  cudaipc_producer_options options = CUDAIPC_PRODUCER_OPTIONS_INIT;
  options.backend = ordinal < 0 ? CUDAIPC_BACKEND_HOST : CUDAIPC_BACKEND_CUDA;
  options.device = ordinal;
  options.pool_type = type;
  const std::vector<uint8_t> bytes = pattern();
  cudaipc_format format = CUDAIPC_FORMAT_INIT;
  format.caps = "application/octet-stream";
  format.size = bytes.size();

  cudaipc_producer* producer = nullptr;
  cudaipc_frame* frame = nullptr;
  require(cudaipc_producer_open(address.c_str(), &options, &producer), "export");
  require(cudaipc_producer_borrow(producer, &format, patience_ms, &frame), "export");
  require(cudaipc_frame_write(frame, 0, bytes.data(), 0, CUDAIPC_BACKEND_HOST, nullptr), "export");
  require(cudaipc_producer_wait_for_consumers(producer, 1, patience_ms), "connect");
  require(cudaipc_producer_publish(producer, &frame, nullptr, nullptr, patience_ms), "export");

  const Child::Outcome imported = importer.finish();
  std::cout << imported.output;
  return imported.status;
}

Finding check_crossing(const std::string& name, int ordinal, cudaipc_pool_type type,
                       const std::string& what, const char* fix) {
  const Child::Outcome outcome = Child([=] { return share_a_frame(ordinal, type); }).finish();
  if (outcome.status != 0)
    return {Verdict::failed, name, cat(what, ": ", outcome.output), fix};
  return {Verdict::ok, name, cat(what, ": a frame was exported, and read by another process")};
}

// One type of pool is enough.
void excuse(Finding& failure, const char* working_type) {
  failure.verdict = Verdict::limited;
  failure.fix = cat("use pool-type=", working_type, ", which works here");
}

// Prints the driver's version, and then a line for each GPU.
int list_gpus() {
  const std::vector<cuda::Gpu> gpus = cuda::gpus();
  const int version = cuda::driver_version();
  std::cout << "supports CUDA " << version / 1000 << '.' << version % 1000 / 10 << '\n';
  for (const cuda::Gpu& gpu : gpus)
    std::cout << printable(gpu.name) << " (" << name_of(gpu.location) << ")\n";
  return 0;
}

}  // namespace

std::vector<Finding> check_sharing() {
  std::vector<Finding> findings{
      check_crossing("host memory", -1, CUDAIPC_POOL_AUTO, "memfd",
                     "let this process use memfd_create and Unix sockets, and check ulimit -n")};

  const Child::Outcome driver = Child(list_gpus).finish();
  if (driver.status != 0) {
    const bool lacks_cuda = driver.output.find("built without CUDA") != std::string::npos;
    const char* fix = lacks_cuda ? "configure with -Dcuda=enabled, and rebuild"
                                 : "make nvidia-smi work here (driver 470 or newer; in a "
                                   "container, --gpus) and check CUDA_VISIBLE_DEVICES";
    findings.push_back(
        {Verdict::failed, "driver", driver.output, cat(fix, "; backend=host works without a GPU")});
    return findings;
  }
  std::istringstream lines(driver.output);
  std::string line;
  std::getline(lines, line);
  findings.push_back({Verdict::ok, "driver", line});
  for (int ordinal = 0; std::getline(lines, line); ++ordinal) {
    const char* fix =
        "use native Linux, free some GPU memory, and let two processes use the GPU "
        "(nvidia-smi -c DEFAULT); or set backend=host";
    Finding pool = check_crossing(cat("GPU ", ordinal), ordinal, CUDAIPC_POOL_MEMPOOL,
                                  cat(line, ", mempool"), fix);
    Finding vmm = check_crossing(cat("GPU ", ordinal, " vmm"), ordinal, CUDAIPC_POOL_VMM,
                                 cat(line, ", vmm"), fix);
    if (pool.verdict != vmm.verdict)
      excuse(pool.verdict == Verdict::ok ? vmm : pool,
             pool.verdict == Verdict::ok ? "mempool" : "vmm");
    findings.insert(findings.end(), {std::move(pool), std::move(vmm)});
  }
  return findings;
}

}  // namespace cudaipc::command
