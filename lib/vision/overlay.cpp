// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/overlay.h"

#include <strings.h>

#include <charconv>
#include <cmath>
#include <cstring>

#include "vision/lettering.h"

namespace cudaipc::vision {
namespace {

constexpr const char* paint_ptx =
#include "vision/paint.ptx.inc"
    ;

constexpr int64_t longest_side = 16384;  // With room for a caption, a side fits a Shape.
constexpr int largest_letters = 128;
constexpr size_t page_size = 1U << 20U;  // The widest word fits.
constexpr size_t most_pages = 16;

// Light ones, for black text.
constexpr std::array<std::array<float, 3>, all_colors> palette{{{0.2F, 0.9F, 0.3F},
                                                                {1, 0.8F, 0.1F},
                                                                {0.2F, 0.8F, 1},
                                                                {1, 0.5F, 0.2F},
                                                                {1, 0.5F, 0.8F},
                                                                {0.7F, 0.6F, 1},
                                                                {0.7F, 1, 0.2F},
                                                                {0.3F, 1, 0.8F},
                                                                {0.502F, 0.502F, 0.502F},
                                                                {0, 0, 0}}};

uint16_t sample_for(char channel, const std::array<float, 3>& color, const Levels& levels) {
  const auto [red, green, blue] = color;
  const float luma = levels.red * red + (1 - levels.red - levels.blue) * green + levels.blue * blue;
  const auto full = [&](float value) { return levels.zero + value * levels.span; };
  const auto chroma = [&](float value, float weight) {
    return levels.chroma_zero + (value - luma) / (2 * (1 - weight)) * levels.chroma_span;
  };
  const std::array samples{full(red),
                           full(green),
                           full(blue),
                           full(luma),
                           chroma(blue, levels.blue),
                           chroma(red, levels.red),
                           levels.most};
  const size_t index = std::min(std::string_view("RGBYUV").find(channel), samples.size() - 1);
  return static_cast<uint16_t>(std::lround(std::clamp(samples.at(index), 0.0F, levels.most)));
}

PaintJob job_for(const Picture& from, const std::array<Rows, 4>& to) {
  const wire::Format& format = from.kind.format;
  const Levels levels(from.kind);
  PaintJob job{};
  size_t name = 0;
  for (size_t i = 0; i < format.planes.size() && format.planes.at(i).channels > 0; ++i, ++name) {
    const wire::PlaneFormat& shape = format.planes.at(i);
    PaintedPlane& plane = job.planes[i] = {
        .from = from.planes.at(i).data,
        .to = to.at(i).data,
        .from_stride = static_cast<unsigned>(from.planes.at(i).stride),
        .to_stride = static_cast<unsigned>(to.at(i).stride),
        .row_bytes =
            static_cast<int>(shape.width(from.whole.width) * shape.channels * format.sample_bytes),
        .rows = static_cast<int>(shape.height(from.whole.height)),
        .column_shift = static_cast<uint8_t>(shape.columns_shared / 2),
        .row_shift = static_cast<uint8_t>(shape.rows_shared / 2),
        .channels = shape.channels,
        .sample_shift = static_cast<uint8_t>(format.sample_bytes / 2)};
    for (size_t channel = 0; channel < shape.channels; ++channel, ++name) {
      for (size_t color = 0; color < palette.size(); ++color)
        plane.colors[color][channel] =
            sample_for(format.channels.at(name), palette.at(color), levels);
    }
  }
  return job;
}

Shape shape_for(const Box& box, const Box& visible, int color) {
  return {nullptr,
          static_cast<int16_t>(visible.x + box.x),
          static_cast<int16_t>(visible.y + box.y),
          static_cast<int16_t>(visible.x + box.x + box.width),
          static_cast<int16_t>(visible.y + box.y + box.height),
          0,
          static_cast<uint8_t>(color)};
}

int color_for(std::string_view label) {
  unsigned sum = 0;
  for (const unsigned char byte : label)
    sum = sum * 3 + byte;
  return static_cast<int>(sum % box_colors);
}

}  // namespace

Overlay::Overlay(std::shared_ptr<Device> device) : device_(std::move(device)) {
  if (device_->location().backend == Backend::cuda)
    module_ = cuda::load_module(*device_, paint_ptx, std::array{"paint_planes"});
}

void Overlay::draw(const Picture& from, const std::array<Rows, 4>& to, const Drawing& drawing,
                   GpuStream stream, const Warn& warn) {
  if (std::max(from.whole.width, from.whole.height) > longest_side)
    throw Error(Errc::limit, "a picture of ", from.whole.width, 'x', from.whole.height,
                " exceeds the overlay's limit of 16,384 pixels a side");
  PaintJob job = job_for(from, to);
  const std::lock_guard lock(mutex_);
  if (pages_.size() >= most_pages) {
    words_.clear();
    pages_.clear();
  }
  const std::vector<Shape> shapes = shapes_for(from, drawing, warn);
  std::span<const Shape> left = shapes;
  do {
    job.shape_count = static_cast<int>(std::min<size_t>(left.size(), shapes_per_job));
    std::ranges::copy(left.first(job.shape_count), job.shapes);
    run(job, stream);
    left = left.subspan(job.shape_count);
    for (PaintedPlane& plane : job.planes)
      plane.from = nullptr;
  } while (!left.empty());
}

// What is hidden is filled with grey, since any blur keeps something of a small or a large face.
std::vector<Shape> Overlay::shapes_for(const Picture& picture, const Drawing& drawing,
                                       const Warn& warn) {
  const Box& visible = picture.visible;
  const auto box_of = [&](const wire::Region& region, const Box& within) {
    Box box = picture.rows_of({region.x, region.y, region.width, region.height});
    box.x += visible.x - within.x;
    box.y += visible.y - within.y;
    return box.within(within.width, within.height);
  };
  const auto is_hidden = [&](const wire::Region& region) {
    return std::ranges::any_of(drawing.hidden_labels, [&](const std::string& label) {
      return strcasecmp(label.c_str(), region.label.c_str()) == 0;
    });
  };
  std::vector<Shape> shapes;
  shapes.reserve(4 * drawing.regions.size() + 1);
  if (drawing.hides_all())
    shapes.push_back(shape_for(picture.whole, {}, hiding_color));
  for (const wire::Region& region : drawing.regions) {
    if (const Box box = box_of(region, picture.whole); !box.is_empty() && is_hidden(region))
      shapes.push_back(shape_for(box, {}, hiding_color));
  }
  std::vector<std::pair<const wire::Region*, Shape>> boxes;
  for (const wire::Region& region : drawing.regions) {
    const Box shown = box_of(region, visible);
    if (shown.is_empty() || is_hidden(region))
      continue;
    Shape& box = shapes.emplace_back(shape_for(shown, visible, color_for(region.label)));
    box.border = static_cast<uint8_t>(
        2 * std::max<int64_t>(std::min(visible.width, visible.height) / 720, 1));
    boxes.emplace_back(&region, box);
  }
  try {
    for (size_t i = 0; has_text_ && i < boxes.size(); ++i)
      add_caption(picture, *boxes[i].first, boxes[i].second, shapes);
  } catch (const Error& error) {
    if (error.code() != Errc::system)
      throw;
    has_text_ = false;
    warn(cat("boxes are drawn without their labels: ", error.what()));
  }
  return shapes;
}

// Each word is kept by itself, since a confidence changes with every frame.
void Overlay::add_caption(const Picture& picture, const wire::Region& region, Shape box,
                          std::vector<Shape>& shapes) {
  std::array<char, 64> digits{};
  const char* end =
      std::to_chars(digits.begin(), digits.end(), region.confidence, std::chars_format::fixed, 2)
          .ptr;
  const std::array<std::string, 3> texts{
      region.label, region.confidence >= 0 ? std::string(digits.cbegin(), end) : "",
      region.track != wire::none ? '#' + std::to_string(region.track) : ""};
  const Box& visible = picture.visible;
  const int size = static_cast<int>(
      std::clamp<int64_t>(std::min(visible.width, visible.height) / 45, 12, largest_letters));
  const wire::Orientation turn = picture.kind.stream.orientation;
  std::array<Word, 3> words;
  int width = 0;
  int height = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    words.at(i) = texts.at(i).empty() ? Word() : word_for(texts.at(i), size, turn);
    width += words.at(i).width;
    height = std::max(height, words.at(i).height);
  }

  // It stands on the box as that is displayed, or else inside it.
  using wire::Affine;
  const Affine undo = Affine::undoing(turn);
  const auto shown_width = static_cast<int>(undo.xx == 0 ? visible.height : visible.width);
  const auto shown_height = static_cast<int>(undo.xx == 0 ? visible.width : visible.height);
  const Affine to_stored =
      Affine::onto(0, 0, shown_width, shown_height)
          .inverse()
          .then(undo)
          .then(Affine::onto(visible.x, visible.y, visible.width, visible.height));
  wire::Region place{box.left, box.top, box.right - box.left, box.bottom - box.top};
  to_stored.inverse().move(place.x, place.y, place.width, place.height);
  int x = std::max(std::min(place.x, shown_width - width), 0);
  const int y = place.y >= height ? place.y - height : place.y;
  for (const Word& word : words) {
    place = {std::exchange(x, x + word.width), y, word.width, word.height};
    to_stored.move(place.x, place.y, place.width, place.height);
    if (word.coverage)
      shapes.emplace_back(shape_for({place.x, place.y, place.width, place.height}, {}, box.color))
          .text = word.coverage;
  }
}

Overlay::Word Overlay::word_for(const std::string& text, int size, wire::Orientation turn) {
  std::string key = text + static_cast<char>(size) + static_cast<char>(turn);
  if (const auto known = words_.find(key); known != words_.end())
    return known->second;
  // One frame with more words than that has no room for them either.
  if (pages_.size() > most_pages)
    return {};
  const Letters letters = letter(text, size);
  const wire::Affine undo = wire::Affine::undoing(turn);
  const int width = undo.xx == 0 ? letters.height : letters.width;
  const int height = undo.xx == 0 ? letters.width : letters.height;
  const wire::Affine to_stored = wire::Affine::onto(0, 0, letters.width, letters.height)
                                     .inverse()
                                     .then(undo)
                                     .then(wire::Affine::onto(0, 0, width, height));
  std::vector<uint8_t> turned(letters.coverage.size());
  for (int i = 0; i < width * height; ++i) {
    const auto [row, column] = std::div(i, letters.width);
    const auto [x, y] = to_stored(column + 0.5, row + 0.5);
    turned.at(static_cast<size_t>(y) * width + static_cast<size_t>(x)) = letters.coverage[i];
  }

  if (pages_.empty() || page_used_ + turned.size() > page_size) {
    pages_.push_back(device_->allocate(page_size));
    page_used_ = 0;
  }
  Pointer place = pages_.back().get() + std::exchange(page_used_, page_used_ + turned.size());
  device_->copy(std::array{Copy::bytes(place, device_->location().backend, turned.data(),
                                       Backend::host, turned.size())});
  return words_[std::move(key)] = {place, letters.width, letters.height};
}

void Overlay::run(const PaintJob& job, GpuStream stream) const {
  unsigned planes = 0;
  int bytes = 0;
  for (const PaintedPlane& plane : job.planes) {
    if (!plane.to)
      break;
    ++planes;
    bytes = std::max(bytes, plane.row_bytes);
    for (int row = 0; !module_ && row < plane.rows; ++row) {
      if (plane.from)
        std::memcpy(plane.to + size_t{plane.to_stride} * row,
                    plane.from + size_t{plane.from_stride} * row, plane.row_bytes);
      for (const Shape& shape : std::span(job.shapes, job.shape_count))
        paint(plane, shape, row, 0, plane.row_bytes);
    }
  }
  if (module_) {
    module_->launch(0, stream,
                    {cuda::blocks_for(bytes, bytes_per_thread * paint_block_width),
                     cuda::blocks_for(job.planes[0].rows, paint_block_height), planes},
                    {paint_block_width, paint_block_height, 1}, &job);
  }
}

}  // namespace cudaipc::vision
