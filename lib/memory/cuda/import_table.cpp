// SPDX-License-Identifier: LGPL-2.1-or-later
// Only libcudaipc.so.1 has this file, with or without the CUDA backend.

#include "memory/cuda/import_table.h"

cudaipc_import_table* cudaipc_get_import_table() {
  static cudaipc_import_table table{PTHREAD_MUTEX_INITIALIZER, nullptr, 0};
  return &table;
}
