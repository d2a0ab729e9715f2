// SPDX-License-Identifier: LGPL-2.1-or-later
// The one table of a process's imports.
//
// The plugin, the Python package and libcudaipc each have their own release's code, and a process
// may mix releases. They all find this table in whichever libcudaipc.so.1 was loaded first. So it
// is plain data, and nothing in this file may ever change.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>

extern "C" {

struct cudaipc_import {
  uint64_t pool_id;
  uint64_t slot_id;  // 0 in a pool's own record.
  uint64_t handle;   // A CUmemoryPool, or a slot's address.
  uint64_t size;     // A slot's, as the driver reports it.
  uint64_t users;    // A pool's. The last one frees the pool and its slots. 0 marks a slot.
};

struct cudaipc_import_table {
  pthread_mutex_t mutex;    // Guards the rest, and serialises the driver's calls on pools.
  cudaipc_import* records;  // From realloc().
  size_t count;
};

cudaipc_import_table* cudaipc_get_import_table();
}
