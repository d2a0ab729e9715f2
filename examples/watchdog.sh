#!/bin/sh
# SPDX-License-Identifier: LGPL-2.1-or-later
# Runs a producer, and kills it if its frames stop, so that its supervisor starts another:
#
#   watchdog.sh ADDRESS SECONDS COMMAND...
#
# Once a second it checks that the producer answers, and has a frame at most SECONDS old. It kills
# after two failures in a row. The first frame may take WATCHDOG_START checks, by default 30.
set -eu

if [ $# -lt 3 ]; then
  sed -n '3,8s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
address=$1 seconds=$2 chances=${WATCHDOG_START:-30}
shift 2

case $chances in
0* | *[!0-9]*)
  echo "watchdog: WATCHDOG_START needs a positive whole number, not '$chances'" >&2
  exit 2
  ;;
esac

check() {
  report=$(cudaipc stat --max-age "$seconds" --timeout "$seconds" -- "$address" 2>&1)
}

# A check that cannot run at all would have every healthy producer killed.
check || [ $? -eq 1 ] || {
  printf 'watchdog: cannot check %s:\n%s\n' "$address" "$report" >&2
  exit 2
}

# The producer takes this script's place, so signals reach it and its exit status is ours.
producer=$$
while sleep 1 && kill -0 "$producer" 2>/dev/null; do
  if check; then
    # One failure is not enough: a producer that is stopping cleanly closes its socket first.
    chances=2
  elif [ $((chances -= 1)) -eq 0 ]; then
    printf 'watchdog: killing the producer:\n%s\n' "$report" >&2
    # A frozen process handles no other signal.
    kill -KILL "$producer"
    break
  fi
done &
exec "$@"
