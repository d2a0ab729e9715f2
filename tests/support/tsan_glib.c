// SPDX-License-Identifier: LGPL-2.1-or-later
// GLib and GStreamer are not instrumented, so ThreadSanitizer would miss the order that their
// mutexes and reference counts give. These stand in front of their functions and tell it.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <gst/gst.h>
#include <sanitizer/tsan_interface.h>

#define REAL(name)                                                      \
  static __typeof__(&(name)) found;                                     \
  __typeof__(&(name)) real = __atomic_load_n(&found, __ATOMIC_RELAXED); \
  if (!real)                                                            \
  __atomic_store_n(&found, real = (__typeof__(real))dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED)

void g_mutex_lock(GMutex* mutex) {
  REAL(g_mutex_lock);
  real(mutex);
  __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex* mutex) {
  REAL(g_mutex_trylock);
  const gboolean locked = real(mutex);
  if (locked)
    __tsan_acquire(mutex);
  return locked;
}

void g_mutex_unlock(GMutex* mutex) {
  REAL(g_mutex_unlock);
  __tsan_release(mutex);
  real(mutex);
}

void g_cond_wait(GCond* condition, GMutex* mutex) {
  REAL(g_cond_wait);
  __tsan_release(mutex);
  real(condition, mutex);
  __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond* condition, GMutex* mutex, gint64 end) {
  REAL(g_cond_wait_until);
  __tsan_release(mutex);
  const gboolean signalled = real(condition, mutex, end);
  __tsan_acquire(mutex);
  return signalled;
}

// Drops a reference that is not the last. The sanitizer is told beforehand, and does not see the
// atomic operation: it would update its record of the object after the count has fallen, and crash
// if another thread had freed the object by then.
__attribute__((no_sanitize("thread"))) static gboolean drop_shared(gint* count) {
  __tsan_release(count);
  for (gint seen = __atomic_load_n(count, __ATOMIC_ACQUIRE); seen > 1;) {
    if (__atomic_compare_exchange_n(count, &seen, seen - 1, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
      return TRUE;
  }
  __tsan_acquire(count);
  return FALSE;
}

void g_object_unref(gpointer object) {
  REAL(g_object_unref);
  if (!drop_shared((gint*)&((GObject*)object)->ref_count))
    real(object);
}

void gst_mini_object_unref(GstMiniObject* object) {
  REAL(gst_mini_object_unref);
  if (!drop_shared(&object->refcount))
    real(object);
}
