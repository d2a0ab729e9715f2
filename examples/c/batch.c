/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes a model's input from every frame, and maps a box that the model finds back to the frame.
 *
 *   cc batch.c $(pkg-config --cflags --libs cudaipc) -o batch && ./batch /tmp/cam
 *
 * It works in host memory, so that it needs no CUDA Toolkit. With TensorRT, leave out `backend`,
 * and give the engine's input binding as `input` and the stream of enqueueV3() as `stream`.
 */
#include <cudaipc.h>
#include <stdio.h>

enum { SIDE = 320 };
static float input[3][SIDE][SIDE];

static cudaipc_result detect(cudaipc_frame* frame, cudaipc_stream stream) {
  cudaipc_batch_options options = CUDAIPC_BATCH_OPTIONS_INIT;
  options.width = options.height = SIDE;
  options.dtype = CUDAIPC_FLOAT32;
  const cudaipc_batch_entry entry = {frame, NULL};
  cudaipc_placement placement;
  const cudaipc_result result =
      cudaipc_batch(&entry, 1, &options, input, sizeof input, stream, &placement);

  float box[4] = {120, 120, 200, 200}; /* The model's: left, top, right and bottom. */
  if (result == CUDAIPC_OK && cudaipc_box_to_frame(&placement, box)) {
    printf("red %.2f in (%g, %g) to (%g, %g)\n", input[0][SIDE / 2][SIDE / 2], box[0], box[1],
           box[2], box[3]);
  }
  return result;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: batch ADDRESS\n", stderr);
    return 2;
  }
  cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
  options.backend = CUDAIPC_BACKEND_HOST;
  cudaipc_consumer* consumer = NULL;
  cudaipc_result result = cudaipc_consumer_open(argv[1], &options, &consumer);
  while (result == CUDAIPC_OK) {
    cudaipc_frame* frame = NULL;
    result = cudaipc_consumer_receive(consumer, CUDAIPC_FOREVER, &frame);
    if (result == CUDAIPC_OK)
      result = detect(frame, NULL);
    cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  }
  if (result != CUDAIPC_END)
    fprintf(stderr, "error: %s\n", cudaipc_last_error());
  cudaipc_consumer_close(consumer);
  return result == CUDAIPC_END ? 0 : 1;
}
