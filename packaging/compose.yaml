# Two cameras in containers of their own, which take turns to start through the volume "runtime".
#     FRONT_URL=rtsp://... BACK_URL=rtsp://... docker compose -f packaging/compose.yaml up
# With HWSLIM=server=auto and --profile server they share one context; read doc/server.md first.
# With HWSLIM=mps=1 and --profile mps they run under MPS; read doc/mps.md first.
x-job: &job
  image: hwslim
  build:
    context: ..
    dockerfile: packaging/Dockerfile
  restart: unless-stopped
  environment:
    - HWSLIM
  volumes:
    - runtime:/run/hwslim
    - snapshots:/snapshots
  ipc: host # only MPS needs this
  stop_grace_period: 1m
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu, compute, video, utility]

x-camera: &camera
  <<: *job
  # A job that finds no server starts one, which would end with that job's container.
  depends_on:
    server: {condition: service_healthy, required: false}

services:
  front:
    <<: *camera
    command: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, "${FRONT_URL:?}",
              -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/front.jpg]
  back:
    <<: *camera
    command: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, "${BACK_URL:?}",
              -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/back.jpg]
  server:
    <<: *job
    profiles: [server]
    command: [server, run]
    healthcheck:
      test: [CMD, hwslim, server, status]
      interval: 10s
  mps:
    <<: *job
    profiles: [mps]
    pid: host # without it, the MPS server does not find its own process
    stop_grace_period: 24h # it waits for its jobs, which killing it would harm
    entrypoint: [sh, -c, "hwslim mps start || exit; trap 'hwslim mps stop --wait; exit' TERM; sleep infinity & wait"]

volumes:
  runtime:
  snapshots:
