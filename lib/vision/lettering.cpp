// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/lettering.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>

#include "os/error.h"
#include "os/text.h"

namespace cudaipc::vision {
namespace {

constexpr size_t longest_text = 96;
constexpr int widest_text = 4096;

class Pango {
 public:
  Pango() : library_(dlopen("libpangocairo-1.0.so.0", RTLD_NOW | RTLD_NODELETE)) {
    if (!library_)
      throw Error(Errc::system,
                  "text needs Pango and a font, such as Debian's libpangocairo-1.0-0 and "
                  "fonts-dejavu-core");
    void* context =
        call<void*>("pango_font_map_create_context", call<void*>("pango_cairo_font_map_new"));
    layout_ = call<void*>("pango_layout_new", context);
    font_ = call<void*>("pango_font_description_from_string", "Sans");
    call("pango_layout_set_single_paragraph_mode", layout_, 1);
  }

  Letters letter(const std::string& text, int size) {
    constexpr double units_per_pixel = 1024;
    constexpr int coverage_only = 2;  // CAIRO_FORMAT_A8.
    call("pango_font_description_set_absolute_size", font_, size * units_per_pixel);
    call("pango_layout_set_font_description", layout_, font_);
    call("pango_layout_set_text", layout_, text.c_str(), -1);
    Letters made;
    call("pango_layout_get_pixel_size", layout_, &made.width, &made.height);
    // Cairo wants whole words in a row, and chroma an even size.
    const int margin = size / 6;
    made.width = (std::clamp(made.width, 1, widest_text) + 2 * margin + 3) / 4 * 4;
    made.height = (size * 5 / 4 + 1) / 2 * 2;
    made.coverage.resize(static_cast<size_t>(made.width) * made.height);
    void* surface = call<void*>("cairo_image_surface_create_for_data", made.coverage.data(),
                                coverage_only, made.width, made.height, made.width);
    void* pen = call<void*>("cairo_create", surface);
    call("cairo_move_to", pen, 1.0 * margin,
         size - call<int>("pango_layout_get_baseline", layout_) / units_per_pixel);
    call("pango_cairo_show_layout", pen, layout_);
    call("cairo_destroy", pen);
    call("cairo_surface_destroy", surface);
    return made;
  }

 private:
  // The arguments have the types of its parameters, with void* for each object.
  template <class Result = void, class... Arguments>
  __attribute__((no_sanitize("undefined"))) Result call(const char* name, Arguments... arguments) {
    void* function = dlsym(library_, name);
    if (!function)
      throw Error(Errc::system, "this Pango lacks ", name);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  void* library_;
  void* layout_ = nullptr;
  void* font_ = nullptr;
};

}  // namespace

Letters letter(std::string_view text, int size) {
  static std::mutex mutex;  // Guards `pango`. No lock of ours is taken under it.
  const std::lock_guard lock(mutex);
  static Pango pango;
  return pango.letter(printable(text.substr(0, longest_text)), size);
}

}  // namespace cudaipc::vision
