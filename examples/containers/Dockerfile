# One image for producers and consumers. From the repository's root:
#
#   docker build -f examples/containers/Dockerfile -t gst-cudaipc .

# Debian or Ubuntu, with GStreamer 1.24 or later. NVIDIA's runtime brings the driver's libraries.
ARG BASE=debian:13-slim
# An image of the same release to compile in. The default is the next stage.
ARG BUILD_BASE=runtime

FROM ${BASE} AS runtime
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      gstreamer1.0-plugins-bad gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
      gstreamer1.0-tools fonts-dejavu-core libpangocairo-1.0-0 python3 \
    && rm -rf /var/lib/apt/lists/*

FROM ${BUILD_BASE} AS build
# gstreamer-cuda's headers are only unpacked, since their package depends on all of OpenCV's.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      dpkg-dev g++ libgl-dev libgstreamer-plugins-bad1.0-0 libgstreamer-plugins-base1.0-dev \
      meson nlohmann-json3-dev pkg-config python3-dev python3-pip \
    && cd /tmp && apt-get download libgstreamer-plugins-bad1.0-dev && dpkg -x ./*.deb /
# CUDA's headers, and NVRTC, which nvcodec needs for cudaconvert and cudascale. It finds its
# builtins in its own directory.
RUN pip install --no-cache-dir --no-deps --target /wheels \
      'nvidia-cuda-runtime-cu12==12.9.*' 'nvidia-cuda-nvrtc-cu12==12.9.*' \
    && install -D -t /staged/usr/local/lib /wheels/nvidia/cuda_nvrtc/lib/libnvrtc.so.12 \
      /wheels/nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9
COPY meson.build meson_options.txt /src/
COPY gst /src/gst
COPY lib /src/lib
COPY tools /src/tools
ARG BUILD_TYPE=debugoptimized
RUN meson setup /build /src --prefix=/usr --buildtype="${BUILD_TYPE}" -Dtests=disabled \
      -Dcuda=enabled -Dtoolkit=/wheels/nvidia/cuda_runtime -Dgstcuda=enabled \
      -Dpython=enabled -Dwheel=true \
    && meson install -C /build --destdir /staged

FROM runtime
COPY --from=build /staged /
COPY examples/containers/watch.py examples/crossing.sh /app/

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
