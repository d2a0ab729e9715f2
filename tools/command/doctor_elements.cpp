// SPDX-License-Identifier: LGPL-2.1-or-later
// Checks whose cudaipcsink a pipeline would get. It asks the gst-inspect-1.0 on the PATH, which has
// the GStreamer and the environment that the user's pipelines have.

#include <fcntl.h>

#include <cstdlib>

#include "child.h"
#include "doctor.h"

namespace cudaipc::command {
namespace {

using Verdict = Finding::Verdict;

constexpr int not_installed = 127;

Child::Outcome inspect(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"gst-inspect-1.0", "--no-colors"});
  Child child([&] {
    std::vector<char*> argv;
    argv.reserve(arguments.size() + 1);
    for (std::string& argument : arguments)
      argv.push_back(argument.data());
    argv.push_back(nullptr);
    setenv("LC_ALL", "C", 1);  // NOLINT(concurrency-mt-unsafe): the child has one thread.
    const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    dup2(nowhere.get(), STDERR_FILENO);
    execvp(argv[0], argv.data());
    return not_installed;
  });
  return child.finish();
}

// A line of the "Plugin Details" that gst-inspect-1.0 prints, or nothing.
std::string plugin_detail(const Child::Outcome& inspection, const char* name) {
  const std::string& text = inspection.output;
  const std::string lead = cat("\n  ", name, ' ');
  const size_t line = text.find(lead, text.find("Plugin Details:"));
  const size_t value =
      line == std::string::npos ? line : text.find_first_not_of(' ', line + lead.size());
  return value == std::string::npos ? "" : text.substr(value, text.find('\n', value) - value);
}

Finding check_names() {
  // nvcodec takes the names when it loads, which any of its elements makes it do.
  const std::string nvcodec = plugin_detail(inspect({"nvcodec"}), "Filename");
  std::vector<std::string> arguments{"cudaipcsink"};
  if (!nvcodec.empty())
    arguments.push_back("--gst-plugin-load=" + nvcodec);
  const std::string owner = plugin_detail(inspect(arguments), "Name");
  if (owner == "cudaipc") {
    return {Verdict::ok, "cudaipcsink",
            cat("pipelines get ours", nvcodec.empty() ? "" : ", also beside nvcodec")};
  }
  return {owner.empty() ? Verdict::failed : Verdict::limited, "cudaipcsink",
          owner.empty() ? "it does not load" : cat("a pipeline can get the one from ", owner),
          "export GST_TRACERS=cudaipc, or write cudapoolsink and cudapoolsrc"};
}

}  // namespace

std::vector<Finding> check_elements() {
  const Child::Outcome ours = inspect({"cudapoolsink"});
  if (ours.status == not_installed) {
    return {{Verdict::skipped, "plugin",
             "no gst-inspect-1.0 on the PATH; the C API and Python need no GStreamer"}};
  }
  const std::string file = plugin_detail(ours, "Filename");
  if (file.empty()) {
    return {{Verdict::failed, "plugin", "GStreamer does not find the cudaipc plugin",
             "add the directory of libgstcudaipc.so to GST_PLUGIN_PATH (an install puts it "
             "in " CUDAIPC_PLUGIN_DIR "); gst-inspect-1.0 on that file says why it does not load"}};
  }
  return {{Verdict::ok, "plugin", cat(plugin_detail(ours, "Version"), " at ", file)},
          check_names()};
}

}  // namespace cudaipc::command
