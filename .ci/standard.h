// SPDX-License-Identifier: LGPL-2.1-or-later
// The standard headers that most units include, which .ci/run precompiles. Builds without
// optimisation go without, so that Meson's probes of the compiler stay quick.
#ifdef __OPTIMIZE__
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>
#endif
