// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc doctor: runs the checks, and prints each finding with its fix.

#include "doctor.h"

#include <iomanip>
#include <iostream>

#include "commands.h"
#include "os/error.h"

namespace cudaipc::command {
namespace {

const char* label_of(Finding::Verdict verdict) {
  if (verdict == Finding::Verdict::failed)
    return "FAIL";
  if (verdict == Finding::Verdict::limited)
    return "warn";
  return verdict == Finding::Verdict::ok ? "ok" : "skip";
}

int run_doctor(const Arguments& arguments) {
  if (!arguments.operands.empty())
    throw Error(Errc::invalid, "doctor takes no arguments, and got ", quote(arguments.operands[0]));
  bool is_well = true;
  for (const auto check : {check_sharing, check_elements}) {
    for (const Finding& finding : check()) {
      std::cout << std::left << std::setw(6) << label_of(finding.verdict) << std::setw(13)
                << finding.check << printable(finding.text) << '\n';
      if (!finding.fix.empty())
        std::cout << "      fix:         " << printable(finding.fix) << '\n';
      is_well &= finding.verdict != Finding::Verdict::failed;
    }
  }
  return is_well ? 0 : 1;
}

}  // namespace

const Command doctor_command{
    "doctor", nullptr,
    "Checks the driver, sharing between two processes, and the GStreamer elements.", nullptr,
    run_doctor};

}  // namespace cudaipc::command
