// SPDX-License-Identifier: LGPL-2.1-or-later
// A map from the points of one picture to those of another.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace cudaipc::wire {

struct Size {
  uint32_t width = 0;
  uint32_t height = 0;

  explicit operator bool() const { return width > 0 && height > 0; }
  bool operator==(const Size&) const = default;
};

// How a picture is turned to be displayed, in the order of GstVideoOrientationMethod.
enum class Orientation : uint8_t {
  upright,
  rotate_90,  // Clockwise.
  rotate_180,
  rotate_270,
  mirror,
  flip,
  transpose,
  transverse,
};

// As the orientation tag names them. A "flip" mirrors the picture before it is turned.
inline constexpr std::array orientation_names{"rotate-0",        "rotate-90",     "rotate-180",
                                              "rotate-270",      "flip-rotate-0", "flip-rotate-180",
                                              "flip-rotate-270", "flip-rotate-90"};

// (x, y) goes to (xx x + xy y + x0, yx x + yy y + y0). A picture's corner is (0, 0).
struct Affine {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;

  static constexpr Affine unknown() { return {0, 0, 0, 0, 0, 0}; }
  // From the unit square to a rectangle.
  static Affine onto(double x, double y, double width, double height) {
    return {width, 0, x, 0, height, y};
  }
  static Affine onto(Size size) { return onto(0, 0, size.width, size.height); }
  // From the unit square of a picture that has been turned, to that of the picture before.
  static Affine undoing(Orientation turn) {
    constexpr auto all = std::to_array<std::array<double, 6>>({{1, 0, 0, 0, 1, 0},
                                                               {0, 1, 0, -1, 0, 1},
                                                               {-1, 0, 1, 0, -1, 1},
                                                               {0, -1, 1, 1, 0, 0},
                                                               {-1, 0, 1, 0, 1, 0},
                                                               {1, 0, 0, 0, -1, 1},
                                                               {0, 1, 0, 1, 0, 0},
                                                               {0, -1, 1, -1, 0, 1}});
    const std::array<double, 6>& m = all.at(static_cast<size_t>(turn));
    return {m[0], m[1], m[2], m[3], m[4], m[5]};
  }

  double determinant() const { return xx * yy - xy * yx; }
  bool is_known() const { return std::isnormal(determinant()) && std::isfinite(x0 + y0); }
  // It must be known.
  Affine inverse() const {
    const double d = determinant();
    return {yy / d, -xy / d, (xy * y0 - yy * x0) / d, -yx / d, xx / d, (yx * x0 - xx * y0) / d};
  }
  // This map, and then `next`.
  [[gnu::hot]] Affine then(const Affine& next) const {
    return {next.xx * xx + next.xy * yx,           next.xx * xy + next.xy * yy,
            next.xx * x0 + next.xy * y0 + next.x0, next.yx * xx + next.yy * yx,
            next.yx * xy + next.yy * yy,           next.yx * x0 + next.yy * y0 + next.y0};
  }
  std::array<double, 2> operator()(double x, double y) const {
    return {xx * x + xy * y + x0, yx * x + yy * y + y0};
  }

  // Moves a box of whole pixels, for a map that keeps its sides upright.
  template <class Length>
  void move(int32_t& x, int32_t& y, Length& width, Length& height) const {
    const auto [x1, y1] = (*this)(x, y);
    const auto [x2, y2] = (*this)(x + 1.0 * width, y + 1.0 * height);
    const auto whole = [](double number) {
      constexpr double far = INT32_MAX / 2.0 - 1;
      return static_cast<int32_t>(std::lround(std::fmin(std::fmax(number, -far), far)));
    };
    const int32_t least = width > 0 && height > 0 ? 1 : 0;
    x = whole(std::min(x1, x2));
    y = whole(std::min(y1, y2));
    width = static_cast<Length>(std::max(whole(std::max(x1, x2)) - x, least));
    height = static_cast<Length>(std::max(whole(std::max(y1, y2)) - y, least));
  }

  static void fields(auto& self, auto& io) {
    io(self.xx, self.xy, self.x0, self.yx, self.yy, self.y0);
  }
  bool operator==(const Affine&) const = default;
};

}  // namespace cudaipc::wire
