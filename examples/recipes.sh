#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
# gst-launch recipes. Run a producer and any number of consumers, each in its own terminal:
#
#   recipes.sh pattern     ADDRESS       produce a live test pattern
#   recipes.sh decode      ADDRESS FILE  decode an H.264 MP4 once, on the GPU, and produce RGB
#   recipes.sh compressed  ADDRESS FILE  produce its H.264 stream as it is
#   recipes.sh snapshot    ADDRESS FILE  save one frame as a JPEG
#   recipes.sh checksums   ADDRESS       print the MD5 of every frame, and miss none
#   recipes.sh pipe        ADDRESS       write every frame to a pipe, for `ffmpeg -i -`
#   recipes.sh record      ADDRESS SOUND_ADDRESS FILE  record pictures and sound as Matroska
set -euo pipefail

case ${1-}/$# in
pattern/2)
  exec gst-launch-1.0 -e videotestsrc is-live=true pattern=ball \
    ! video/x-raw,format=RGB,width=640,height=360,framerate=30/1 \
    ! cudapoolsink address="$2"
  ;;
decode/3)
  exec gst-launch-1.0 filesrc location="$3" ! qtdemux ! h264parse ! nvh264dec \
    ! cudaconvert ! 'video/x-raw(memory:CUDAMemory),format=RGB' \
    ! cudapoolsink address="$2"
  ;;
compressed/3)
  exec gst-launch-1.0 filesrc location="$3" ! qtdemux ! h264parse \
    ! cudapoolsink address="$2"
  ;;
snapshot/3)
  exec gst-launch-1.0 cudapoolsrc address="$2" num-buffers=1 \
    ! videoconvert ! video/x-raw,format=RGB ! videoflip video-direction=auto ! jpegenc ! filesink location="$3"
  ;;
checksums/2)
  # All but the checksums goes to the standard error.
  gst-launch-1.0 cudapoolsrc address="$2" lossless=true timestamp-mode=original \
    ! checksumsink hash=md5 sync=false |
    while IFS= read -r line; do
      if [[ $line =~ ^[0-9:.]+\ [0-9a-f]{32}$ ]]; then echo "$line"; else echo "$line" >&2; fi
    done
  ;;
pipe/2)
  # GStreamer pads I420 of other sizes, which FFmpeg would read as pixels. It knows RGB's padding.
  exec gst-launch-1.0 cudapoolsrc address="$2" lossless=true timestamp-mode=original \
    ! videoconvert \
    ! 'video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2];video/x-raw,format=RGB' \
    ! matroskamux streamable=true ! fdsink fd=3 sync=false 3>&1 >&2
  ;;
record/4)
  # -e turns Ctrl-C into an end of stream, without which the muxer does not finish the file.
  exec gst-launch-1.0 -e matroskamux name=file ! filesink location="$4" \
    cudapoolsrc address="$2" lossless=true timestamp-mode=original \
    ! videoconvert ! video/x-raw,format=I420 ! x264enc tune=zerolatency speed-preset=veryfast \
    ! queue ! file. \
    cudapoolsrc address="$3" lossless=true timestamp-mode=original \
    ! audioconvert ! audioresample ! opusenc ! queue ! file.
  ;;
*)
  sed -n '3,11s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
