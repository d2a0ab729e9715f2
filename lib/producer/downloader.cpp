// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/downloader.h"

#include "memory/host/host.h"
#include "producer/core.h"
#include "producer/publication.h"
#include "slots/plane_copies.h"

namespace cudaipc {
namespace {

using Lock = ProducerCore::Lock;

// Gives a picture the strides that are usual in host memory, so that a reader which assumes those
// needs no second copy. A layout that is not a GPU's own may have more in it than the picture.
void remove_pitch(wire::Frame& frame, const Device& gpu) {
  wire::Layout usual = frame.layout;
  if (usual.pitch(gpu.row_alignment()) == frame.size && usual == frame.layout)
    frame.size = frame.layout.pack(4);
}

// The copies start once the frame is written: at once, or else on the fence thread.
class Download final : public Fence {
 public:
  Download(Device& gpu, std::vector<Copy> copies, Completion written)
      : gpu_(gpu.shared_from_this()), copies_(std::move(copies)), written_(std::move(written)) {
    if (!written_.valid())
      running_ = gpu_->start_copy(copies_);
  }

  Download(const Download&) = delete;
  // If no fence thread could be started for it, the slots must still outlast the copy.
  ~Download() override {
    try {
      if (running_)
        running_->wait();
    } catch (const std::exception&) {
      // The context has failed, and copies no more.
    }
  }

  void poll(Time until) override {
    if (written_.valid()) {
      std::exchange(written_, {}).get();
      running_ = gpu_->start_copy(copies_);
    }
    if (running_)
      running_->poll(until);
  }

  void wait() override {
    poll(Time());
    if (const std::unique_ptr<Fence> running = std::move(running_))
      running->wait();
  }

 private:
  std::shared_ptr<Device> gpu_;
  std::vector<Copy> copies_;
  Completion written_;
  std::unique_ptr<Fence> running_;
};

}  // namespace

// What some consumers ask for must not end the stream for the others, whenever it fails.
void Downloader::serve(const std::shared_ptr<KeptFrame>& kept, const Arena::GiveUp& give_up) try {
  Device& gpu = *std::ranges::find_if(kept->parts, &SlotRef::View::is_on_gpu)->device;
  std::optional<Job> job = find_slots(*kept, gpu, give_up);
  std::unique_ptr<Fence> download;
  if (job) {
    job->keepers.push_back(kept);
    download = std::make_unique<Download>(gpu, std::move(job->copies), kept->written);
  }
  const Lock lock(*core_);
  if (!download)
    return core_->output.drop_download(kept->frame.sequence);
  core_->output.download_gates().add(
      std::move(download), [core = core_, self = weak_from_this(), keepers = job->keepers](
                               Gate gate, const Error* failure) {
        const std::shared_ptr<Downloader> downloader = self.lock();
        const Lock late_lock(*core);
        if (failure && downloader)
          downloader->warn(*failure);
        if (failure)
          core->output.fail_downloads(*failure);
        core->output.open_download_gate(gate);
      });
  core_->count_copy("it is downloaded for consumers that do not use this GPU");
  core_->output.send_download(job->frame, *kept);
} catch (const Error& error) {
  const Lock lock(*core_);
  core_->output.drop_download(kept->frame.sequence);
  warn(error);
}

void Downloader::serve_kept() {
  std::shared_ptr<KeptFrame> kept;
  {
    const Lock lock(*core_);
    core_->output.has_sender(
        [&](const FrameSender& sender) { return (kept = sender.awaited_download()) != nullptr; });
  }
  if (kept)
    serve(kept, [] { return true; });
}

// With the producer's mutex.
void Downloader::warn(const Error& error) {
  if (!has_warned_.exchange(true)) {
    core_->notifier.warn(
        cat("consumers without this GPU lose frames, since a download failed: ", error.what()),
        error.origin());
  }
}

// A forwarded part in host memory is copied too, so that the download holds nothing upstream.
std::optional<Downloader::Job> Downloader::find_slots(const KeptFrame& kept, Device& gpu,
                                                      const Arena::GiveUp& give_up) {
  bool has_uploaders = false;
  bool wants_picture = false;
  {
    const Lock lock(*core_);
    has_uploaders = core_->output.has_sender(
        [](const FrameSender& sender) { return sender.route().route() == Route::upload; });
    wants_picture = core_->output.has_sender([&](const FrameSender& sender) {
      return sender.awaits_download_of(kept.frame.sequence) && !sender.wants_results_only();
    });
  }
  Job job{wants_picture ? kept.frame : wire::without_picture(kept.frame)};
  wire::Frame& frame = job.frame;
  frame.is_last_slot = false;
  const wire::Layout pitched = frame.layout;
  // An upload needs the GPU's layout.
  if (pitched.plane_count > 0 && kept.parts.front().is_on_gpu() && !has_uploaders)
    remove_pitch(frame, gpu);
  std::vector<Copy>& copies = job.copies;
  for (size_t i = wants_picture ? 0 : 1; i < kept.parts.size(); ++i) {
    const SlotRef::View& from = kept.parts[i];
    if (!from.is_on_gpu() && !from.foreign)
      continue;
    const uint64_t size = i == 0 ? frame.size : frame.tensors[i - 1].size();
    const auto loan =
        std::make_shared<Loan>(lend(size, i == 0 && frame.layout.plane_count > 0, gpu, give_up));
    if (!*loan)
      return std::nullopt;
    job.keepers.push_back(loan);
    place(frame, i, *loan);
    if (i > 0)
      frame.tensors[i - 1].is_downloaded = from.is_on_gpu();
    if (i == 0 && frame.layout != pitched)
      copies = plane_copies(loan->data(), Backend::host, frame.layout, from.data, Backend::cuda,
                            pitched);
    else
      copies.push_back(Copy::bytes(loan->data(), Backend::host, from.data,
                                   from.device->location().backend, size));
  }
  frame.is_packet = frame.is_packet && frame.may_be_packet();
  return job;
}

Loan Downloader::lend(uint64_t size, bool is_picture, Device& gpu, const Arena::GiveUp& give_up) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Arena> arena =
      arenas_.at(is_picture).get(*host_, is_picture ? size : 0, [this] {
        return std::make_shared<Arena>(core_, host_, Arena::Use::side);
      });
  has_memory_ = true;
  lock.unlock();

  Loan loan = is_picture ? arena->acquire(size, Arena::Spare::none, give_up)
                         : arena->acquire_bytes(size, Arena::Spare::none, give_up);
  lock.lock();
  if (loan && !loan.attachment()) {
    const SlotRef::View& view = loan.view();
    // Never null, so that a refusal is not asked for again.
    loan.attachment() = std::make_shared<std::shared_ptr<void>>(
        gpu.pin(view.data - view.start, view.slot->size, Device::Access::write));
  }
  return loan;
}

void Downloader::free_memory() {
  decltype(arenas_) unused;
  const std::lock_guard lock(mutex_);
  unused.swap(arenas_);
  has_memory_ = false;
}

}  // namespace cudaipc
