// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps our exceptions with the unwinder that the C++ runtime uses.
//
// Debian's GStreamer links libunwind, which has the same symbols as libgcc_s and other data behind
// them. Each library binds to whichever it finds first as it loads. If the runtime came before
// GStreamer and we came after it, one unwinder would start an exception and the other resume it
// after each destructor, and the process would crash. So all our code is linked with
// --wrap=_Unwind_Resume, and resumes with the unwinder that has carried a trial exception.
//
// The trial also has libunwind open its pipe now. It aborts if it finds no descriptor later.

#include <dlfcn.h>
#include <unwind.h>

#include <cstdlib>

namespace cudaipc::unwinder {
namespace {

struct Trial {};

const void* code_in_use = nullptr;
void (*resume)(_Unwind_Exception*) = nullptr;

// An unwinder calls the personality routine of each function that an exception passes.
[[gnu::used]] _Unwind_Reason_Code note_caller() asm("cudaipc_note_unwinder");
_Unwind_Reason_Code note_caller() {
  code_in_use = __builtin_return_address(0);
  return _URC_CONTINUE_UNWIND;
}

[[gnu::noinline, gnu::cold, gnu::no_sanitize_thread]] void throw_past_note_caller() {
  asm volatile(".cfi_personality 0x1b, cudaipc_note_unwinder");  // 0x1b: a relative address.
  throw Trial();
}

// Before the library's other initialisers.
[[gnu::constructor(101)]] void find_unwinder() try {
  throw_past_note_caller();
} catch (const Trial&) {
  Dl_info library{};
  dladdr(code_in_use, &library);
  // An unwinder inside the program itself gives no handle, and is then the default.
  void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  resume = reinterpret_cast<decltype(resume)>(dlsym(handle, "_Unwind_Resume"));
}

}  // namespace
}  // namespace cudaipc::unwinder

// TSan would give it a clean-up of its own, which would call it again.
extern "C" [[noreturn, gnu::no_sanitize_thread]] void __wrap__Unwind_Resume(
    _Unwind_Exception* exception) {
  cudaipc::unwinder::resume(exception);
  std::abort();
}
