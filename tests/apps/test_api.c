/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the C API promises beyond what the Python tests reach. Usage: test-api ADDRESS host|cuda */
#include <cudaipc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                   \
  do {                                                                                     \
    if (!(condition)) {                                                                    \
      printf("line %d: %s; last error: %s\n", __LINE__, #condition, cudaipc_last_error()); \
      fflush(stdout);                                                                      \
      _Exit(1);                                                                            \
    }                                                                                      \
  } while (0)
#define OK(call) CHECK((call) == CUDAIPC_OK)
#define INVALID(call, words) \
  CHECK((call) == CUDAIPC_ERROR_INVALID && strstr(cudaipc_last_error(), words))

enum { patience = 10000 };

static const char* address;
static cudaipc_producer* producer;
static cudaipc_consumer* consumer;

static cudaipc_frame* borrow(void) {
  cudaipc_format format = CUDAIPC_FORMAT_INIT;
  format.name = "GRAY8";
  format.width = 3;
  format.height = 2;
  cudaipc_frame* frame = NULL;
  OK(cudaipc_producer_borrow(producer, &format, patience, &frame));
  return frame;
}

static cudaipc_frame* pass(cudaipc_frame* frame) {
  OK(cudaipc_producer_publish(producer, &frame, NULL, NULL, patience));
  CHECK(frame == NULL);
  OK(cudaipc_consumer_receive(consumer, patience, &frame));
  return frame;
}

static uint32_t held(void) {
  cudaipc_stats stats = CUDAIPC_STATS_INIT;
  OK(cudaipc_consumer_get_stats(consumer, &stats));
  return stats.held;
}

static void rows_are_copied_in_from_any_stride_and_from_the_backends_own_memory(void) {
  cudaipc_frame* first = borrow();
  OK(cudaipc_frame_write(first, 0, "abc..def", 5, CUDAIPC_BACKEND_HOST, CUDAIPC_NO_STREAM));
  first = pass(first);
  const cudaipc_frame_info* info = cudaipc_frame_get_info(first);
  cudaipc_frame* second = borrow();
  OK(cudaipc_frame_write(second, 0, info->planes[0].data, info->planes[0].stride, info->backend,
                         NULL));
  cudaipc_frame_release(first, NULL);
  second = pass(second);

  cudaipc_frame* copy = NULL;
  OK(cudaipc_frame_copy(second, CUDAIPC_BACKEND_HOST, &copy));
  const cudaipc_plane* plane = cudaipc_frame_get_info(copy)->planes;
  CHECK(memcmp(plane->data, "abc", 3) == 0);
  CHECK(memcmp((char*)plane->data + plane->stride, "def", 3) == 0);
  cudaipc_frame_release(second, CUDAIPC_WHOLE_CONTEXT);
  cudaipc_frame_release(copy, CUDAIPC_NO_STREAM);
}

static void count_call(void* calls) {
  atomic_fetch_add((atomic_int*)calls, 1);
}

static void a_frame_may_be_in_host_memory_and_be_copied_without_padding(void) {
  cudaipc_format format = CUDAIPC_FORMAT_INIT;
  format.name = "GRAY8";
  format.width = 3;
  format.height = 2;
  format.backend = CUDAIPC_BACKEND_HOST;
  cudaipc_frame* frame = NULL;
  OK(cudaipc_producer_borrow(producer, &format, patience, &frame));
  OK(cudaipc_frame_write(frame, 0, "abcdef", 3, CUDAIPC_BACKEND_HOST, CUDAIPC_NO_STREAM));
  atomic_int calls = 0;
  OK(cudaipc_frame_call_when_done(frame, count_call, &calls));
  CHECK(calls == 1);
  INVALID(cudaipc_frame_call_when_done(frame, NULL, NULL), "'done' is NULL");

  frame = pass(frame);
  CHECK(cudaipc_frame_get_info(frame)->backend == CUDAIPC_BACKEND_HOST);
  cudaipc_frame* copy = NULL;
  OK(cudaipc_frame_copy_dense(frame, CUDAIPC_BACKEND_AUTO, &copy));
  CHECK(memcmp(cudaipc_frame_get_info(copy)->planes[0].data, "abcdef", 6) == 0);
  cudaipc_frame_release(copy, NULL);
  cudaipc_frame_release(frame, NULL);

  format.backend = CUDAIPC_BACKEND_RANGE;
  INVALID(cudaipc_producer_borrow(producer, &format, 0, &frame), "backend");
  format.backend = CUDAIPC_BACKEND_AUTO;
  format.struct_size += 8;
  INVALID(cudaipc_producer_borrow(producer, &format, 0, &frame), "wrong struct_size");
}

static void a_frame_is_held_until_its_last_reference_goes(void) {
  cudaipc_frame* frame = pass(borrow());
  cudaipc_frame_retain(frame);
  cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  CHECK(held() == 1);
  CHECK(cudaipc_consumer_receive(consumer, 0, &(cudaipc_frame*){NULL}) == CUDAIPC_TIMEOUT);
  cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  CHECK(held() == 0);
}

static void a_full_window_is_an_error_even_with_no_timeout(void) {
  cudaipc_frame* frames[3] = {pass(borrow()), NULL, NULL};
  frames[1] = pass(borrow());
  CHECK(cudaipc_consumer_receive(consumer, CUDAIPC_FOREVER, &frames[2]) ==
        CUDAIPC_ERROR_WINDOW_FULL);
  for (int i = 0; i < 3; ++i)
    cudaipc_frame_release(frames[i], CUDAIPC_NO_STREAM);
}

static void a_frame_that_is_released_unpublished_lends_its_slot_again(void) {
  cudaipc_stats before = CUDAIPC_STATS_INIT;
  cudaipc_stats after = CUDAIPC_STATS_INIT;
  cudaipc_frame_release(borrow(), CUDAIPC_NO_STREAM);
  OK(cudaipc_producer_get_stats(producer, &before));
  for (int i = 0; i < 100; ++i)
    cudaipc_frame_release(borrow(), CUDAIPC_NO_STREAM);
  OK(cudaipc_producer_get_stats(producer, &after));
  CHECK(after.frames == 0 && after.pool_bytes > 0 && after.pool_bytes == before.pool_bytes);
}

static void a_published_frame_can_be_neither_written_nor_published_again(void) {
  cudaipc_frame* frame = borrow();
  cudaipc_frame_retain(frame);
  cudaipc_frame_release(pass(frame), NULL);
  INVALID(cudaipc_frame_write(frame, 0, "abcdef", 3, CUDAIPC_BACKEND_HOST, NULL), "published");
  INVALID(cudaipc_producer_publish(producer, &frame, NULL, NULL, 0), "once");
  cudaipc_frame_release(frame, NULL);
}

static void the_descriptor_announces_the_end(void) {
  struct pollfd ready = {cudaipc_consumer_fd(consumer), POLLIN, 0};
  CHECK(ready.fd >= 0 && poll(&ready, 1, 0) == 0);
  OK(cudaipc_producer_close(producer, NULL));
  producer = NULL;
  CHECK(poll(&ready, 1, patience) == 1);
  CHECK(cudaipc_consumer_receive(consumer, 0, &(cudaipc_frame*){NULL}) == CUDAIPC_END);
}

static void a_file_waits_and_a_consumer_rewinds_into_copies_of_its_own(void) {
  cudaipc_consumer_close(consumer);
  OK(cudaipc_producer_close(producer, NULL));
  cudaipc_producer_options theirs = CUDAIPC_PRODUCER_OPTIONS_INIT;
  theirs.backend = CUDAIPC_BACKEND_HOST;
  theirs.perms = 440;
  INVALID(cudaipc_producer_open(address, &theirs, &producer), "perms is 440");
  theirs.perms = CUDAIPC_UNSET;
  theirs.history = -1;
  INVALID(cudaipc_producer_open(address, &theirs, &producer), "history is -1");
  theirs.history = 60;
  theirs.live = false;
  OK(cudaipc_producer_open(address, &theirs, &producer));
  cudaipc_frame* frame = borrow();
  CHECK(cudaipc_producer_publish(producer, &frame, NULL, NULL, 20) == CUDAIPC_TIMEOUT);
  OK(cudaipc_consumer_open(address, NULL, &consumer));
  frame = pass(frame);

  cudaipc_consumer_options ours = CUDAIPC_CONSUMER_OPTIONS_INIT;
  ours.rewind = 60;
  ours.io_mode = CUDAIPC_IO_COPY;
  cudaipc_consumer* late = NULL;
  cudaipc_frame* copy = NULL;
  OK(cudaipc_consumer_open(address, &ours, &late));
  OK(cudaipc_consumer_receive(late, patience, &copy));
  CHECK(cudaipc_frame_get_info(copy)->sequence == 1);
  *(char*)cudaipc_frame_get_info(copy)->planes[0].data = 1;
  CHECK(*(char*)cudaipc_frame_get_info(frame)->planes[0].data == 0);
  cudaipc_frame_release(copy, NULL);
  cudaipc_frame_release(frame, NULL);
  cudaipc_consumer_close(late);
}

static void* wait_while_cancelled(void* result) {
  pthread_cancel(pthread_self());
  *(cudaipc_result*)result = cudaipc_consumer_receive(consumer, 20, &(cudaipc_frame*){NULL});
  pthread_testcancel();
  return NULL;
}

static void a_thread_is_cancelled_only_after_its_call(void) {
  pthread_t thread;
  cudaipc_result result = CUDAIPC_OK;
  void* ending = NULL;
  CHECK(pthread_create(&thread, NULL, wait_while_cancelled, &result) == 0);
  CHECK(pthread_join(thread, &ending) == 0);
  CHECK(result == CUDAIPC_TIMEOUT && ending == PTHREAD_CANCELED);
  cudaipc_frame_release(pass(borrow()), NULL);
}

static void bad_arguments_are_named(void) {
  cudaipc_consumer* other = NULL;
  cudaipc_frame* frame = borrow();
  INVALID(cudaipc_consumer_open(NULL, NULL, &other), "'address' is NULL");
  INVALID(cudaipc_consumer_receive(consumer, 0, NULL), "'frame' is NULL");
  INVALID(cudaipc_consumer_fd(NULL), "'consumer' is NULL");
  INVALID(cudaipc_frame_write(frame, 1, "abcdef", 3, CUDAIPC_BACKEND_HOST, NULL), "no plane 1");
  INVALID(cudaipc_frame_write(frame, 0, "abcdef", 2, CUDAIPC_BACKEND_HOST, NULL), "stride of 2");
  INVALID(cudaipc_frame_write(frame, 0, "abcdef", 3, CUDAIPC_BACKEND_AUTO, NULL), "'memory'");
  cudaipc_frame_release(frame, NULL);
  INVALID(cudaipc_producer_borrow(producer, &(cudaipc_format)CUDAIPC_FORMAT_INIT, 0, &frame),
          "either a name");

  cudaipc_consumer_options options = {0};
  INVALID(cudaipc_consumer_open(address, &options, &other), "_INIT macro");
  options.struct_size = sizeof options + 8;
  INVALID(cudaipc_consumer_open(address, &options, &other), "wrong struct_size");
  options.struct_size = sizeof options - 8;
  INVALID(cudaipc_consumer_open(address, &options, &other), "_INIT macro");
  options = (cudaipc_consumer_options)CUDAIPC_CONSUMER_OPTIONS_INIT;
  options.max_rate = -1;
  INVALID(cudaipc_consumer_open(address, &options, &other), "max_rate is -1");
  cudaipc_producer_options other_size = CUDAIPC_PRODUCER_OPTIONS_INIT;
  other_size.struct_size -= 8;
  INVALID(cudaipc_producer_open(address, &other_size, &(cudaipc_producer*){NULL}),
          "wrong struct_size");
  CHECK(cudaipc_producer_open(address, NULL, &(cudaipc_producer*){NULL}) == CUDAIPC_ERROR_ADDRESS);
}

static void a_received_frame_is_forwarded_with_a_tensor_and_a_field(void) {
  char next[200];
  snprintf(next, sizeof next, "%s.next", address);
  cudaipc_producer_options options = CUDAIPC_PRODUCER_OPTIONS_INIT;
  options.backend = CUDAIPC_BACKEND_HOST;
  options.keep_last = true;
  cudaipc_producer* stage = NULL;
  OK(cudaipc_producer_open(next, &options, &stage));

  cudaipc_frame* tensor = NULL;
  const float scores[] = {0.25F, 0.75F};
  OK(cudaipc_producer_borrow_tensor(stage, (cudaipc_data_type){2, 32, 1}, 1, (int64_t[]){2},
                                    CUDAIPC_BACKEND_AUTO, patience, &tensor));
  OK(cudaipc_frame_write(tensor, 0, scores, 0, CUDAIPC_BACKEND_HOST, CUDAIPC_NO_STREAM));
  cudaipc_metadata added = CUDAIPC_METADATA_INIT;
  added.tensors = &(cudaipc_attachment){"scores", tensor};
  added.fields = &(cudaipc_field){"count", "int", "two"};
  added.tensor_count = added.field_count = 1;
  cudaipc_frame* frame = pass(borrow());
  INVALID(cudaipc_producer_forward(stage, frame, &added, NULL, patience), "is no int: 'two'");
  added.fields = &(cudaipc_field){"count", "int", "2"};
  INVALID(cudaipc_producer_publish(stage, &tensor, NULL, NULL, 0), "only a frame borrowed");
  OK(cudaipc_producer_forward(stage, frame, &added, NULL, patience));
  const int64_t pts = cudaipc_frame_get_info(frame)->pts;
  cudaipc_frame_release(frame, NULL);
  cudaipc_frame_release(tensor, NULL);
  CHECK(held() == 1);

  cudaipc_consumer* viewer = NULL;
  OK(cudaipc_consumer_open(next, NULL, &viewer));
  OK(cudaipc_consumer_receive(viewer, patience, &frame));
  const cudaipc_frame_info* info = cudaipc_frame_get_info(frame);
  CHECK(info->pts == pts && info->width == 3 && info->keyframe && info->tensor_count == 1);
  CHECK(strcmp(info->tensors->name, "scores") == 0 && ((float*)info->tensors->data)[1] == 0.75F);
  const cudaipc_metas* metas = NULL;
  OK(cudaipc_frame_get_metas(frame, &metas));
  CHECK(metas->custom_count == 1 && strcmp(metas->custom->fields->value, "2") == 0);
  cudaipc_stats stats = CUDAIPC_STATS_INIT;
  OK(cudaipc_producer_get_stats(stage, &stats));
  CHECK(stats.copied == 0);
  cudaipc_frame_release(frame, NULL);
  cudaipc_consumer_close(viewer);
  cudaipc_producer_close(stage, NULL);
}

static void count_releases(int level, const char* line, void* count) {
  *(int*)count += level == 6 && strstr(line, "consumer '") == line && strstr(line, "is released");
}

static void the_log_goes_to_a_handler_for_as_long_as_it_is_on(void) {
  int releases = 0;
  OK(cudaipc_set_log(6, count_releases, &releases));
  cudaipc_frame_release(pass(borrow()), CUDAIPC_NO_STREAM);
  OK(cudaipc_set_log(5, count_releases, &releases));
  cudaipc_frame_release(pass(borrow()), CUDAIPC_NO_STREAM);
  OK(cudaipc_set_log(0, NULL, NULL));
  CHECK(releases == 1);
  INVALID(cudaipc_set_log(-1, NULL, NULL), "log level");
}

static void run(const char* name, void (*test)(void), cudaipc_backend backend) {
  cudaipc_producer_options producing = CUDAIPC_PRODUCER_OPTIONS_INIT;
  producing.backend = backend;
  cudaipc_consumer_options consuming = CUDAIPC_CONSUMER_OPTIONS_INIT;
  consuming.lossless = true;
  consuming.window = 2;
  OK(cudaipc_producer_open(address, &producing, &producer));
  OK(cudaipc_consumer_open(address, &consuming, &consumer));
  OK(cudaipc_producer_wait_for_consumers(producer, 1, patience));
  test();
  cudaipc_consumer_close(consumer);
  cudaipc_producer_close(producer, NULL);
  printf("passed %s\n", name);
}

#define RUN(test) run(#test, test, backend)

int main(int argc, char** argv) {
  CHECK(argc == 3);
  address = argv[1];
  const cudaipc_backend backend =
      strcmp(argv[2], "cuda") == 0 ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST;
  RUN(rows_are_copied_in_from_any_stride_and_from_the_backends_own_memory);
  RUN(a_frame_may_be_in_host_memory_and_be_copied_without_padding);
  RUN(a_frame_is_held_until_its_last_reference_goes);
  RUN(a_full_window_is_an_error_even_with_no_timeout);
  RUN(a_frame_that_is_released_unpublished_lends_its_slot_again);
  RUN(a_published_frame_can_be_neither_written_nor_published_again);
  RUN(the_descriptor_announces_the_end);
  RUN(a_file_waits_and_a_consumer_rewinds_into_copies_of_its_own);
  RUN(a_thread_is_cancelled_only_after_its_call);
  RUN(the_log_goes_to_a_handler_for_as_long_as_it_is_on);
  RUN(a_received_frame_is_forwarded_with_a_tensor_and_a_field);
  RUN(bad_arguments_are_named);
  return 0;
}
