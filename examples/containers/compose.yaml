# A producer and a consumer that share nothing but the socket's directory and the GPU.
#
#   GPU=$(nvidia-smi -i 0 --query-gpu=uuid --format=csv,noheader) docker compose up --build
#
# Without the variable, both get the first GPU. For a machine with none, see compose.host.yaml.

x-container: &container
  build:
    context: ../..
    dockerfile: examples/containers/Dockerfile
  group_add: ["2000"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  network_mode: none
  read_only: true
  tmpfs: [/tmp]
  stop_signal: SIGINT
  restart: unless-stopped
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            device_ids: ["${GPU:-0}"]
            capabilities: [gpu, compute, utility, video]

services:
  producer:
    <<: *container
    user: "2001:2001"
    volumes: ["sockets:/run/cudaipc"]
    # A test pattern. For real cameras, write "door=rtsp://...", or use --from.
    command: ["cudaipc", "publish", "/run/cudaipc",
              "cam=testbin://video,is-live=true,caps=[video/x-raw,format=RGB,width=640,height=360]"]
    healthcheck:
      test: ["CMD", "cudaipc", "stat", "--max-age", "2", "/run/cudaipc/cam"]
      interval: 10s

  consumer:
    <<: *container
    user: "2002:2002"
    volumes: ["sockets:/run/cudaipc:ro"]
    command: ["python3", "/app/watch.py", "/run/cudaipc/cam"]

volumes:
  sockets:
