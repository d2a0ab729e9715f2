# One image for producers and consumers. From the repository's root:
#
#   docker build -f examples/containers/Dockerfile -t gst-cudaipc .

FROM nvidia/cuda:12.6.3-devel-ubuntu24.04 AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
      libgl-dev libgstreamer-plugins-bad1.0-dev libgstreamer-plugins-base1.0-dev \
      meson pkg-config python3-dev python3-pip
COPY . /src
RUN meson setup /build /src --prefix=/usr -Dcuda=enabled -Dgstcuda=enabled -Dpython=disabled \
      -Dtests=disabled \
    && meson install -C /build --destdir /staged \
    && pip install --target /staged/usr/lib/python3/dist-packages /src

# The runtime image has NVRTC, which nvcodec needs for cudaconvert and cudascale.
FROM nvidia/cuda:12.6.3-runtime-ubuntu24.04
RUN apt-get update && apt-get install -y --no-install-recommends \
      gstreamer1.0-plugins-bad gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
      gstreamer1.0-tools python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged /
COPY examples/containers/watch.py /app/watch.py

# Docker gives a new named volume the owner and mode of this directory. The producer owns it, and
# its setgid bit puts the socket in the group that the consumers share.
RUN ldconfig && install -d -o 2001 -g 2000 -m 2750 /run/cudaipc

# `video` brings the driver's decoder library. The users have no home for GStreamer's registry.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    GST_CUDA_NVRTC_LIBNAME=libnvrtc.so.12 \
    GST_REGISTRY=/tmp/registry.bin
USER 2002:2002
# gst-launch-1.0 and Python both stop cleanly on SIGINT, and as PID 1 they ignore SIGTERM.
STOPSIGNAL SIGINT
ENTRYPOINT []
CMD ["cudaipc", "doctor"]
