#!/bin/sh
# SPDX-License-Identifier: LGPL-2.1-or-later
# Carries a link's H.264 stream to other machines over SRT. Start them in any order:
#
#   crossing.sh send    ADDRESS srt://:PORT      offer the stream to every machine that calls
#   crossing.sh receive srt://HOST:PORT ADDRESS  produce it here, still compressed
#   crossing.sh decode  ADDRESS DECODED          decode it once for this machine's consumers
#
# The stream is encrypted. Both ends need the same SRT_PASSPHRASE in their environment.
set -eu

need_passphrase() {
  # This drops the line end that a secret's file has.
  passphrase=$(printf %s "${SRT_PASSPHRASE-}" | tr -d '\r\n')
  printf %s "$passphrase" | LC_ALL=C grep -Eqx '[A-Za-z0-9+/=_.-]{10,79}' && return
  echo "SRT_PASSPHRASE must be 10 to 79 letters, digits or +/=_.-; try: openssl rand -hex 24" >&2
  exit 2
}

case ${1-}/$# in
send/3)
  need_passphrase
  # Each key frame gets the parameter sets, so that a machine can join at any time. Seven of
  # MPEG-TS's packets fill one of SRT's.
  exec gst-launch-1.0 cudapoolsrc address="$2" connection-timeout=0 forward-eos=false \
    ! h264parse config-interval=-1 ! mpegtsmux alignment=7 \
    ! srtsink uri="$3" passphrase="\"$passphrase\"" wait-for-connection=false sync=false
  ;;
receive/3)
  need_passphrase
  exec gst-launch-1.0 srtsrc uri="$2" passphrase="\"$passphrase\"" \
    ! tsdemux latency=0 ! h264parse \
    ! video/x-h264,alignment=au ! cudapoolsink address="$3" sync=false
  ;;
decode/3)
  exec gst-launch-1.0 cudapoolsrc address="$2" connection-timeout=0 forward-eos=false \
    ! decodebin ! cudapoolsink address="$3" sync=false
  ;;
*)
  sed -n '3,9s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
