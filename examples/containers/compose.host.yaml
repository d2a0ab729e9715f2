# The same two containers in host memory, for a machine with no GPU.
#
#   docker compose -f compose.yaml -f compose.host.yaml up --build

services:
  producer:
    deploy: !reset null

  consumer:
    deploy: !reset null
