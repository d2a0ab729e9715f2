// SPDX-License-Identifier: LGPL-2.1-or-later
// Runs the tests of the named source files, or of all, and prints TAP.
//
//   checks [--list] [SUITE | TEST]...

#include <filesystem>
#include <iostream>

#include "check/check.h"
#include "memory/cuda/cuda.h"
#include "support/stamp.h"

// Last, because it defines a macro named fail.
#include <gst/check/gstcheck.h>

namespace cudaipc::test {
namespace {

constexpr std::string_view skip_mark = "SKIP ";

struct Test {
  std::string suite;
  std::string name;
  On on;
  void (*body)();
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

std::string directory;
std::string current_case;

bool applies(On on) {
  switch (on) {
    case On::every_target:
      return true;
    case On::host:
      return !on_gpu();
    case On::gpu:
      return on_gpu();
    case On::cuda_memory:
      return has_cuda_memory();
    case On::two_gpus:
      return target() == "simulated";
    case On::hardware:
      return target() == "cuda";
  }
  return false;
}

void need_gpu() try {
  CHECK_EQ(cuda::choose_gpu({}).name == "Simulated GPU", target() == "simulated");
} catch (const Error& error) {
  if (target() == "simulated" || !environment("CUDAIPC_REQUIRE_GPU").empty())
    fail_at(__FILE__, __LINE__, error.what());
  skip(error.what());
}

// In the child, since a process that has started CUDA cannot fork.
void run_test(int index) try {
  if (on_gpu())
    need_gpu();
  const Machine machine(on_gpu());
  tests().at(index).body();
  set_case({});
  std::string leaked;
  for (const std::string& fd : machine.leaked_fds())
    leaked += cat(' ', fd);
  if (!leaked.empty())
    fail_at(__FILE__, __LINE__, cat("leaked", leaked));
} catch (const std::exception& error) {
  fail_at(__FILE__, __LINE__, cat("exception: ", error.what()));
}

bool run_in_child(int index, int number) {
  const Test& test = tests().at(index);
  directory = take_string(g_dir_make_tmp("cudaipc-XXXXXX", nullptr));
  Suite* suite = suite_create(test.suite.c_str());
  TCase* one = tcase_create(test.name.c_str());
  tcase_set_timeout(one, 240);
  _tcase_add_test(one, run_test, test.name.c_str(), 0, 0, index, index + 1);
  suite_add_tcase(suite, one);
  SRunner* runner = srunner_create(suite);
  srunner_run_all(runner, CK_SILENT);

  TestResult** results = srunner_results(runner);
  const std::string message = tr_msg(results[0]);
  const bool skipped = message.starts_with(skip_mark);
  const bool passed = skipped || tr_rtype(results[0]) == CK_PASS;
  std::cout << (passed ? "ok " : "not ok ") << number << " - " << test.suite << '.' << test.name
            << (skipped  ? " # " + message
                : passed ? ""
                         : "\n# " + message)
            << std::endl;
  free(results);  // NOLINT(cppcoreguidelines-no-malloc)
  srunner_free(runner);
  std::filesystem::remove_all(directory);
  return passed;
}

}  // namespace

Registration::Registration(const char* file, const char* name, On on, void (*body)()) noexcept {
  tests().push_back({std::filesystem::path(file).stem(), name, on, body});
}

void fail_at(const char* file, int line, const std::string& text) {
  ck_abort_msg("%s",
               cat(std::filesystem::path(file).filename().string(), ':', line, ": ",
                   text.substr(0, 1500), current_case.empty() ? "" : ", in case ", current_case)
                   .c_str());
  std::abort();
}

void skip(const std::string& reason) {
  ck_abort_msg("%s", cat(skip_mark, reason).c_str());
  std::abort();
}

void need_elements(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!adopt(gst_element_factory_find(name)))
      skip(cat("no ", name, " element"));
  }
}

void set_case(std::string description) {
  current_case = std::move(description);
}

std::string address(const std::string& name) {
  return cat(directory, '/', name);
}

}  // namespace cudaipc::test

int main(int argc, char** argv) {
  using namespace cudaipc::test;
  std::vector<std::string> wanted(argv + 1, argv + argc);
  const bool only_list = std::erase(wanted, "--list") > 0;
  gst_init(nullptr, nullptr);
  gst_check_init(nullptr, nullptr);
  register_stamp_elements();

  int count = 0;
  bool all_passed = true;
  for (size_t i = 0; i < tests().size(); ++i) {
    const Test& test = tests()[i];
    if (!applies(test.on) || !(wanted.empty() || std::ranges::count(wanted, test.suite) > 0 ||
                               std::ranges::count(wanted, test.name) > 0))
      continue;
    if (only_list)
      std::cout << test.suite << ' ' << test.name << '\n';
    else
      all_passed &= run_in_child(static_cast<int>(i), ++count);
  }
  if (!only_list)
    std::cout << "1.." << count << std::endl;
  return all_passed ? 0 : 1;
}
