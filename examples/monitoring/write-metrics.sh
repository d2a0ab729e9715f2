#!/bin/sh
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Writes the metrics of a directory's streams where the node exporter reads its text files.
set -eu
[ $# -eq 2 ] || { echo "usage: $0 STREAM_DIRECTORY TEXTFILE_DIRECTORY" >&2; exit 2; }

# The exporter reads only names that end in .prom, so it never sees half a file.
cudaipc stat --prometheus -- "$1" >"$2/cudaipc.prom.new"
mv -- "$2/cudaipc.prom.new" "$2/cudaipc.prom"
