/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Share GPU frames between processes. Either end also works against cudaipcsink and cudaipcsrc.
 *
 * One thread at a time may use a producer or a consumer, apart from reading its stats. A frame may
 * be used and released on any thread, also after its producer or consumer is closed.
 *
 * Start each struct that you fill from its _INIT macro. Timeouts are in milliseconds: 0 does not
 * wait, and CUDAIPC_FOREVER has no limit. Neither a signal nor pthread_cancel() ends a wait. */
#ifndef CUDAIPC_H
#define CUDAIPC_H

/* NOLINTBEGIN: this is C, which the checks for C++ do not suit. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUDAIPC_FOREVER (-1)
#define CUDAIPC_UNSET INT32_MIN /* An option that then depends on the stream or the address. */
#define CUDAIPC_NO_TIME INT64_MIN
#define CUDAIPC_NO_TRACK UINT64_MAX
#define CUDAIPC_MAX_TENSORS 16
#define CUDAIPC_MAX_DIMENSIONS 8

/* Errors are negative. Later releases may add more of them. */
typedef enum cudaipc_result {
  CUDAIPC_OK = 0,
  CUDAIPC_TIMEOUT = 1,            /* The call had no effect, and may be repeated. */
  CUDAIPC_END = 2,                /* The producer has ended the stream. */
  CUDAIPC_ERROR_INVALID = -1,     /* A bad argument, or one beyond a limit. */
  CUDAIPC_ERROR_ADDRESS = -2,     /* The address cannot be used, or is taken. */
  CUDAIPC_ERROR_REFUSED = -3,     /* By the producer, or by the socket file's mode. */
  CUDAIPC_ERROR_NO_PRODUCER = -4, /* None within the connection timeout. */
  CUDAIPC_ERROR_WINDOW_FULL = -5, /* Release a frame, then receive again. */
  CUDAIPC_ERROR_PROTOCOL = -6,
  CUDAIPC_ERROR_NO_GPU = -7, /* No driver, or not the GPU that is needed. */
  CUDAIPC_ERROR_GPU = -8,
  CUDAIPC_ERROR_NO_MEMORY = -9,
  CUDAIPC_ERROR_SYSTEM = -10,
  CUDAIPC_ERROR_STALLED = -11,     /* The last frames have not left. */
  CUDAIPC_RESULT_RANGE = INT32_MAX /* Never returned. It makes room for later values. */
} cudaipc_result;

/* The cause of this thread's last error, and the way out. Valid until its next error. */
const char* cudaipc_last_error(void);
/* The library's version, such as "2.0.0". */
const char* cudaipc_version(void);

/* Runs on any thread, one call at a time. It must not call this library. */
typedef void (*cudaipc_log_handler)(int level, const char* line, void* data);
/* Logs what this process's producers and consumers do, to `handler`, or to stderr if that is NULL.
 * Level 0 is off, 2 has warnings, 4 adds connections and pools, 5 adds why a frame was copied,
 * dropped or kept waiting, and 6 follows every frame. Until this is called, the level is that of
 * the environment's CUDAIPC_DEBUG. */
cudaipc_result cudaipc_set_log(int level, cudaipc_log_handler handler, void* data);

typedef enum cudaipc_backend {
  CUDAIPC_BACKEND_AUTO = 0,
  CUDAIPC_BACKEND_HOST = 1,
  CUDAIPC_BACKEND_CUDA = 2,
  CUDAIPC_BACKEND_RANGE = INT32_MAX /* Not a backend. It makes room for later values. */
} cudaipc_backend;

/* A cudaStream_t or CUstream, or one of the two values below. NULL is the legacy default stream.
 * Host memory ignores it. */
typedef void* cudaipc_stream;
/* You have no unfinished GPU work on the frame. */
#define CUDAIPC_NO_STREAM ((cudaipc_stream)(intptr_t)-1)
/* Every stream of the context. Not while any of them captures a CUDA graph. */
#define CUDAIPC_WHOLE_CONTEXT ((cudaipc_stream)(intptr_t)-2)

typedef struct cudaipc_stats {
  size_t struct_size;
  uint64_t frames;     /* Published or received. */
  uint64_t skipped;    /* Dropped. A producer counts each consumer's drops. */
  uint64_t copied;     /* Frames published as a copy, or copied after being received. */
  uint64_t pool_bytes; /* Of shared memory. */
  uint32_t held;       /* Frames that are not yet released. */
  uint32_t peers;      /* A producer's consumers. For a consumer, 1 while it is connected. */
} cudaipc_stats;
#define CUDAIPC_STATS_INIT \
  { sizeof(cudaipc_stats), 0, 0, 0, 0, 0, 0 }

/* ---- Frames ---- */

typedef struct cudaipc_frame cudaipc_frame;

/* `height` rows, `stride` bytes apart, each of `width` times `channels` samples. */
typedef struct cudaipc_plane {
  void* data;
  size_t stride;
  size_t width;
  size_t height;
  uint32_t channels;
  uint32_t sample_bytes;
} cudaipc_plane;

/* A region of interest or a detection, in pixels. */
typedef struct cudaipc_region {
  int32_t x, y, width, height;
  float confidence; /* Negative if unknown. */
  uint64_t track;   /* Or CUDAIPC_NO_TRACK. */
  const char* label;
} cudaipc_region;

/* DLPack's DLDataType. The codes include 0 int, 1 uint, 2 float, 4 bfloat, 5 complex and 6 bool. */
typedef struct cudaipc_data_type {
  uint8_t code, bits;
  uint16_t lanes;
} cudaipc_data_type;

/* A dense array of `size` bytes, aligned to 256. */
typedef struct cudaipc_tensor {
  const char* name;
  void* data;
  size_t size;
  cudaipc_backend backend;
  int device; /* The GPU's ordinal in this process, or -1. */
  cudaipc_data_type type;
  uint32_t dimensions;
  int64_t shape[CUDAIPC_MAX_DIMENSIONS];
  bool column_major; /* GStreamer's label. The last index varies fastest all the same. */
} cudaipc_tensor;

/* Names a frame for the whole graph. Forwarding, `like` and GStreamer's transforms keep it. */
typedef struct cudaipc_origin {
  uint64_t stream; /* Random for each run of the first producer. */
  uint64_t frame;  /* Its sequence there. */
} cudaipc_origin;

typedef struct cudaipc_frame_info {
  size_t struct_size;
  cudaipc_backend backend; /* Whether the planes are in host or in device memory. */
  int device;              /* The GPU's ordinal in this process, or -1. */
  const char* format;      /* GStreamer's name, such as "NV12". Empty unless it is raw video. */
  const char* caps;        /* The producer's GStreamer caps, if it has any. */
  uint32_t width, height;  /* Of the visible part, at which the planes start. */
  uint32_t rate_numerator, rate_denominator;
  uint32_t plane_count; /* Other payloads than raw video are one plane, of one row of bytes. */
  cudaipc_plane planes[4];

  /* The rest is set in received frames. Times are in nanoseconds, or CUDAIPC_NO_TIME. */
  uint64_t connection; /* Counts the producers that this consumer has had, from 1. */
  uint64_t sequence;   /* Counts the producer's frames, from 1. */
  int64_t pts, dts, duration;
  int64_t clock_time; /* When the frame was due, on CLOCK_MONOTONIC. */
  bool follows_gap;   /* A frame before it was dropped at some hop, or a producer has restarted. */
  size_t region_count;
  const cudaipc_region* regions;

  bool keyframe;           /* It needs no earlier frame. */
  const char* colorimetry; /* GStreamer's name, such as "bt709". Empty unless it is raw video. */
  size_t tensor_count;
  const cudaipc_tensor* tensors;
  cudaipc_origin origin;
  /* How it is to be displayed. GStreamer's name, from "rotate-0" to "flip-rotate-270". */
  const char* orientation;
  uint32_t pixel_aspect_numerator, pixel_aspect_denominator;
} cudaipc_frame_info;

/* Valid until the frame's last release. A received frame's pixels are complete. They are
 * shared with the other consumers, and so are read-only. */
const cudaipc_frame_info* cudaipc_frame_get_info(const cudaipc_frame* frame);

/* A field of a GStreamer structure. The type is GStreamer's name, such as "int", "double",
 * "boolean" or "string". The value is its text, with no quotes or escapes around a string. */
typedef struct cudaipc_field {
  const char *name, *type, *value;
} cudaipc_field;

/* The one whose fields applications set. It is `meta` in Python. */
#define CUDAIPC_APP_META "CudaIpcMeta"

typedef struct cudaipc_custom_meta {
  const char* name;
  size_t field_count;
  const cudaipc_field* fields;
} cudaipc_custom_meta;

typedef struct cudaipc_reference_time {
  const char* reference; /* Caps that name the clock, such as "timestamp/x-ntp". */
  int64_t timestamp, duration;
} cudaipc_reference_time;

/* What a region has besides its box. */
typedef struct cudaipc_region_details {
  int32_t id;     /* Positive, and kept from hop to hop. One that is 0 or taken gets a new one. */
  int32_t parent; /* Another region's id, or 0. */
  size_t attribute_count;
  const cudaipc_field* attributes;
} cudaipc_region_details;

/* A result stream whose results a frame has. */
typedef struct cudaipc_result_age {
  const char* address;
  int64_t age; /* In nanoseconds. 0: they are the frame's own. */
} cudaipc_result_age;

typedef struct cudaipc_metas {
  size_t struct_size;
  size_t custom_count;
  const cudaipc_custom_meta* custom;
  size_t reference_time_count;
  const cudaipc_reference_time* reference_times;
  const cudaipc_region_details* region_details; /* One for each of the frame's regions. */
  size_t result_count;
  const cudaipc_result_age* results;
} cudaipc_metas;

/* Reads the frame's metas, which are valid until its last release. */
cudaipc_result cudaipc_frame_get_metas(cudaipc_frame* frame, const cudaipc_metas** metas);

/* Adds a reference, which needs a release of its own. */
void cudaipc_frame_retain(cudaipc_frame* frame);

/* Drops a reference, without waiting. After the last, the memory is kept until the work queued so
 * far on every stream that a release has named is complete. Those streams must exist until then if
 * they are capturing a graph, and otherwise until the last release. */
void cudaipc_frame_release(cudaipc_frame* frame, cudaipc_stream stream);

/* Makes a writable copy, with the tensors, that takes up no window. It is in `backend` memory
 * (AUTO: each part's own). Returns when it is complete. Once the consumer is closed, the release of
 * its last frame or copy frees the GPU memory of the copies, and that may wait for the GPU. */
cudaipc_result cudaipc_frame_copy(cudaipc_frame* frame, cudaipc_backend backend,
                                  cudaipc_frame** copy);
/* The same, with no padding after a row, or between planes of one shape. */
cudaipc_result cudaipc_frame_copy_dense(cudaipc_frame* frame, cudaipc_backend backend,
                                        cudaipc_frame** copy);

/* Copies one tensor, into a frame that has nothing else. */
cudaipc_result cudaipc_frame_copy_tensor(cudaipc_frame* frame, size_t index,
                                         cudaipc_backend backend, cudaipc_frame** copy);

/* Fills a plane of a borrowed frame from rows that are `stride` bytes apart, in HOST or CUDA
 * `memory`. From CUDA memory to a frame on the GPU, the copy is queued on `stream`. Any other, and
 * one that names no single stream, follows the work on `stream` and is complete on return. A
 * borrowed tensor is plane 0, of one row. */
cudaipc_result cudaipc_frame_write(cudaipc_frame* frame, uint32_t plane, const void* data,
                                   size_t stride, cudaipc_backend memory, cudaipc_stream stream);

/* Calls `done` once the work queued so far on the frame's streams is complete, such as a write
 * whose source you may then free. It runs before the return or on a thread of the library's, and
 * must not block. After an error, or if the work fails, it is never called. */
cudaipc_result cudaipc_frame_call_when_done(cudaipc_frame* frame, void (*done)(void* data),
                                            void* data);

/* ---- Into a model ---- */

typedef enum cudaipc_number {
  CUDAIPC_FLOAT16 = 0,
  CUDAIPC_BFLOAT16 = 1,
  CUDAIPC_FLOAT32 = 2,
  CUDAIPC_UINT8 = 3,               /* From 0 to 255, with no mean or std. */
  CUDAIPC_NUMBER_RANGE = INT32_MAX /* Not a type. It makes room for later values. */
} cudaipc_number;

typedef enum cudaipc_fit {
  CUDAIPC_FIT_LETTERBOX = 0, /* The whole picture in its shape, centred and padded. */
  CUDAIPC_FIT_STRETCH = 1,
  CUDAIPC_FIT_CROP = 2,         /* Its centre, which fills the entry. */
  CUDAIPC_FIT_RANGE = INT32_MAX /* Not a way. It makes room for later values. */
} cudaipc_fit;

typedef struct cudaipc_batch_options {
  size_t struct_size;
  int32_t width, height;
  cudaipc_number dtype;
  cudaipc_fit fit;
  bool antialias;        /* As torchvision does. False: bilinear, as OpenCV does. */
  bool nhwc;             /* False: NCHW. */
  bool bgr;              /* False: RGB. */
  float fill;            /* The padding's brightness, from 0 to 1. */
  float mean[3], std[3]; /* In the output's order. Values from 0 to 1 become (x - mean) / std. */
} cudaipc_batch_options;
#define CUDAIPC_BATCH_OPTIONS_INIT                                                                 \
  {                                                                                                \
    sizeof(cudaipc_batch_options), 640, 640, CUDAIPC_FLOAT16, CUDAIPC_FIT_LETTERBOX, false, false, \
        false, 0, {0, 0, 0}, {                                                                     \
      1, 1, 1                                                                                      \
    }                                                                                              \
  }

typedef struct cudaipc_batch_entry {
  cudaipc_frame* frame;
  const cudaipc_region* crop; /* NULL: all of it. */
} cudaipc_batch_entry;

/* Where an entry has its picture, and the rows of the affine map from its pixels to the frame's. */
typedef struct cudaipc_placement {
  int32_t left, top, right, bottom;
  double to_frame[6];
} cudaipc_placement;

/* Writes `count` pictures, upright and in their true shape, to the `size` bytes at `out`. The
 * frames must all be on one GPU, or all in host memory, and so must `out`. On a GPU the work is
 * queued on `stream`, and the frames are held until it is complete. `options` may be NULL, and so
 * may `placements`, which otherwise gets one for each entry. */
cudaipc_result cudaipc_batch(const cudaipc_batch_entry* entries, size_t count,
                             const cudaipc_batch_options* options, void* out, size_t size,
                             cudaipc_stream stream, cudaipc_placement* placements);

/* Moves a box of left, top, right and bottom from an entry's pixels to its frame's, and cuts off
 * what lies in the padding. False if that is all of it. */
bool cudaipc_box_to_frame(const cudaipc_placement* placement, float box[4]);
/* The same for an x and a y. One in the padding comes to the picture's edge. */
bool cudaipc_point_to_frame(const cudaipc_placement* placement, float point[2]);

/* ---- Consuming ---- */

typedef struct cudaipc_consumer cudaipc_consumer;

typedef enum cudaipc_io_mode {
  CUDAIPC_IO_AUTO = 0,         /* In place, where that is possible. */
  CUDAIPC_IO_COPY = 1,         /* Each frame is a writable copy, which takes up no window. */
  CUDAIPC_IO_IMPORT = 2,       /* Lacking the producer's GPU is an error. */
  CUDAIPC_IO_RANGE = INT32_MAX /* Not a mode. It makes room for later values. */
} cudaipc_io_mode;

/* As the properties of cudaipcsrc. */
typedef struct cudaipc_consumer_options {
  size_t struct_size;
  const char* name;           /* In the producer's stats. NULL: the program's name. */
  uint32_t window;            /* Frames held at once, at most 64. 0: 8 of raw video, else 64
                                 slots, which small payloads share. */
  int32_t buffer_size;        /* Raw video frames that may wait. The oldest make way. Unset: 3. */
  int32_t connection_timeout; /* For a producer, at the start and after losing one. Not 0. */
  int32_t lossless; /* True: the producer waits for us. Unset: true unless the stream is live, or
                       buffer_size or max_rate is set. */
  bool forward_eos; /* False: after the end, wait for the next producer. */
  int64_t busy_poll_ns;  /* Poll this long for a frame before sleeping. */
  int64_t wake_ahead_ns; /* Poll this long before and after the next frame is due. */
  double max_rate;       /* Evenly spaced frames a second. 0: all of them. */
  /* For frames on a GPU. AUTO has them there if it can, and else copies them, with a warning. HOST
   * never loads CUDA, and CUDA never settles for host memory. */
  cudaipc_backend backend;
  int device; /* The GPU to have them on. -1: the producer's, or else the current one. */
  cudaipc_io_mode io_mode;
  /* Other users whose producer is accepted at an address that anyone could have taken, or NULL. */
  const char* allowed_uids;
  double rewind; /* Seconds. Start so far in the producer's history, at a key frame. */
  /* The addresses of the streams whose regions, tensors and fields go on these frames. */
  size_t result_count;
  const char* const* results;
  double results_wait;    /* Seconds, or CUDAIPC_FOREVER. Unset: 0 if live, else for ever. */
  double results_max_age; /* Seconds for which an earlier result is reused. */
} cudaipc_consumer_options;
#define CUDAIPC_CONSUMER_OPTIONS_INIT                                                             \
  {                                                                                               \
    sizeof(cudaipc_consumer_options), NULL, 0, CUDAIPC_UNSET, 5000, CUDAIPC_UNSET, true, 0, 0, 0, \
        CUDAIPC_BACKEND_AUTO, -1, CUDAIPC_IO_AUTO, NULL, 0, 0, NULL, CUDAIPC_UNSET, 1             \
  }

/* Connects in the background to a socket path, or "@name". `options` may be NULL. */
cudaipc_result cudaipc_consumer_open(const char* address, const cudaipc_consumer_options* options,
                                     cudaipc_consumer** consumer);
/* Waits for nobody. */
void cudaipc_consumer_close(cudaipc_consumer* consumer);

/* Maps the next frame in this thread's current CUDA context if that is on the producer's GPU, and
 * otherwise in that GPU's primary context. If you hold the whole window, it waits at most a second
 * for another thread to release a frame. */
cudaipc_result cudaipc_consumer_receive(cudaipc_consumer* consumer, int32_t timeout,
                                        cudaipc_frame** frame);
/* A descriptor that is readable when there is something to receive, or a negative cudaipc_result.
 * It may wake you for nothing, so receive with a timeout of 0. Do not read or close it. */
int cudaipc_consumer_fd(cudaipc_consumer* consumer);

/* The oldest warning that you have not yet taken, such as a lost producer, or NULL. Valid until the
 * next of these calls. */
const char* cudaipc_consumer_take_warning(cudaipc_consumer* consumer);
cudaipc_result cudaipc_consumer_get_stats(cudaipc_consumer* consumer, cudaipc_stats* stats);

/* ---- Producing ---- */

typedef struct cudaipc_producer cudaipc_producer;

/* How frames on a GPU are kept. */
typedef enum cudaipc_pool_type {
  CUDAIPC_POOL_AUTO = 0,         /* A memory pool, or VMM once a C or Python consumer has joined. */
  CUDAIPC_POOL_MEMPOOL = 1,      /* Any consumer can write to it. */
  CUDAIPC_POOL_VMM = 2,          /* Consumers map it read-only. */
  CUDAIPC_POOL_RANGE = INT32_MAX /* Not a type. It makes room for later values. */
} cudaipc_pool_type;

/* As the properties of cudaipcsink. */
typedef struct cudaipc_producer_options {
  size_t struct_size;
  cudaipc_backend backend; /* AUTO: the GPU if there is one, else host memory and a warning. */
  int device;              /* An ordinal. -1: the current context, else GPU 0's primary one. */
  int32_t perms;           /* The socket file's mode. Unset: 0600, or 0660 in a setgid directory. */
  uint32_t max_clients;
  int32_t stall_timeout; /* Then a lossless consumer that blocks us is skipped. Not 0. Unset: 5000
                            if the stream is live, else for ever. */
  bool allow_lossless;
  const char* allowed_uids; /* Such as "1000,1001", or NULL. */
  bool keep_last;           /* A consumer that joins gets the newest frame at once. */
  cudaipc_pool_type pool_type;
  bool live;           /* False for a file. Frames that come from another producer follow that. */
  int32_t min_clients; /* Until so many consumers have come, a live stream's frames are dropped, and
                          another waits. Unset: 0 if live, else 1. */
  double history;      /* Seconds of the stream that are kept for consumers that rewind. */
} cudaipc_producer_options;
#define CUDAIPC_PRODUCER_OPTIONS_INIT                                                             \
  {                                                                                               \
    sizeof(cudaipc_producer_options), CUDAIPC_BACKEND_AUTO, -1, CUDAIPC_UNSET, 64, CUDAIPC_UNSET, \
        true, NULL, false, CUDAIPC_POOL_AUTO, true, CUDAIPC_UNSET, 0                              \
  }

/* Either raw video, or `size` bytes that `caps` describe. */
typedef struct cudaipc_format {
  size_t struct_size;
  const char* name; /* Such as "RGB", "RGBP" or "NV12". NULL for other payloads. */
  uint32_t width, height;
  uint32_t rate_numerator, rate_denominator; /* 0/1 for a variable rate. */
  const char* caps;
  size_t size;
  cudaipc_backend backend; /* AUTO: the producer's. HOST suits bytes that the CPU reads. */
  const char* colorimetry; /* Of raw video, such as "bt709". NULL: what GStreamer assumes. */
} cudaipc_format;
#define CUDAIPC_FORMAT_INIT \
  { sizeof(cudaipc_format), NULL, 0, 0, 0, 1, NULL, 0, CUDAIPC_BACKEND_AUTO, NULL }

/* A tensor from cudaipc_producer_borrow_tensor(), and the name to publish it under. */
typedef struct cudaipc_attachment {
  const char* name;
  cudaipc_frame* tensor;
} cudaipc_attachment;

typedef struct cudaipc_metadata {
  size_t struct_size;
  int64_t pts;      /* CUDAIPC_NO_TIME: the time since the first frame, or a file's by its rate. */
  int64_t duration; /* CUDAIPC_NO_TIME: that of the format's rate. */
  size_t region_count;
  const cudaipc_region* regions;

  size_t tensor_count;
  const cudaipc_attachment* tensors; /* Each once. You release them, and write no more. */
  size_t field_count;
  const cudaipc_field* fields; /* Of CUDAIPC_APP_META. */
  const cudaipc_frame* like;   /* A received frame or its copy, for the times, caps and flags. */
  bool dependent;              /* It needs the frame before it, so nobody starts there. */
  int64_t clock_time;          /* When it was captured, on CLOCK_MONOTONIC. CUDAIPC_NO_TIME: now. */
  int64_t dts;                 /* Or CUDAIPC_NO_TIME. */
  const cudaipc_region_details* region_details; /* NULL, or one for each region. */
  bool replace_regions; /* They take the place of a forwarded frame's, and do not add to those. */
} cudaipc_metadata;

#define CUDAIPC_METADATA_INIT                                                                    \
  {                                                                                              \
    sizeof(cudaipc_metadata), CUDAIPC_NO_TIME, CUDAIPC_NO_TIME, 0, NULL, 0, NULL, 0, NULL, NULL, \
        false, CUDAIPC_NO_TIME, CUDAIPC_NO_TIME, NULL, false                                     \
  }

/* Listens on a socket path, or "@name". `options` may be NULL. */
cudaipc_result cudaipc_producer_open(const char* address, const cudaipc_producer_options* options,
                                     cudaipc_producer** producer);
/* With no `failure`, ends the stream, and waits for the last frames to leave, until the stall
 * timeout passes with no release by a lossless consumer.
 * With one, the consumers lose their producer for that reason, and wait for the next.
 * The producer is closed whatever the result; an error says that the last frames may be lost. */
cudaipc_result cudaipc_producer_close(cudaipc_producer* producer, const char* failure);

cudaipc_result cudaipc_producer_wait_for_consumers(cudaipc_producer* producer, uint32_t count,
                                                   int32_t timeout);

/* Lends a frame to write and then publish, or release. It waits only when memory has run out and a
 * slot is about to come back. CUDAIPC_ERROR_NO_MEMORY drops this frame; a later call may work. */
cudaipc_result cudaipc_producer_borrow(cudaipc_producer* producer, const cudaipc_format* format,
                                       int32_t timeout, cudaipc_frame** frame);

/* Announces a borrowed frame once the work queued so far on `stream` is complete. It waits for
 * lossless consumers to have room, and for the GPU only when two frames ahead of it. CUDAIPC_OK
 * takes your reference and sets `*frame` to NULL. `metadata` may be NULL. */
cudaipc_result cudaipc_producer_publish(cudaipc_producer* producer, cudaipc_frame** frame,
                                        const cudaipc_metadata* metadata, cudaipc_stream stream,
                                        int32_t timeout);

/* Lends a frame that is one writable tensor, to attach to others. `backend` is as a format's. */
cudaipc_result cudaipc_producer_borrow_tensor(cudaipc_producer* producer, cudaipc_data_type type,
                                              uint32_t dimensions, const int64_t* shape,
                                              cudaipc_backend backend, int32_t timeout,
                                              cudaipc_frame** tensor);

/* Publishes a frame that has the metadata's tensors, and no picture. `format` gives only the rate,
 * and may be NULL. */
cudaipc_result cudaipc_producer_publish_tensors(cudaipc_producer* producer,
                                                const cudaipc_format* format,
                                                const cudaipc_metadata* metadata,
                                                cudaipc_stream stream, int32_t timeout);

/* Publishes a received frame with no copy, and adds the metadata's regions, tensors and fields to
 * its own. `stream` is that of the work on those tensors. You still release the frame. */
cudaipc_result cudaipc_producer_forward(cudaipc_producer* producer, cudaipc_frame* frame,
                                        const cudaipc_metadata* metadata, cudaipc_stream stream,
                                        int32_t timeout);

const char* cudaipc_producer_take_warning(cudaipc_producer* producer);
cudaipc_result cudaipc_producer_get_stats(cudaipc_producer* producer, cudaipc_stats* stats);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
