# The same two containers in host memory, for a machine with no GPU.
#
#   docker compose -f compose.yaml -f compose.host.yaml up --build

services:
  producer:
    deploy: !reset null
    command: ["gst-launch-1.0", "-e", "videotestsrc", "is-live=true",
              "!", "video/x-raw,format=RGB,width=640,height=360",
              "!", "cudapoolsink", "address=/run/cudaipc/cam", "backend=host"]

  consumer:
    deploy: !reset null
