# Two cameras in containers of their own, which take turns to start through the volume "runtime".
#     FRONT_URL=rtsp://... BACK_URL=rtsp://... docker compose -f packaging/compose.yaml up
# With HWSLIM=mps=1 and --profile mps they run under MPS; read doc/recipes.md first.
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

services:
  front:
    <<: *job
    command: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, "${FRONT_URL:?}",
              -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/front.jpg]
  back:
    <<: *job
    command: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, "${BACK_URL:?}",
              -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/back.jpg]
  mps:
    <<: *job
    profiles: [mps]
    pid: host # without it, the MPS server does not find its own process
    stop_grace_period: 24h # it waits for its jobs, which killing it would harm
    entrypoint: [sh, -c, "hwslim mps start || exit; trap 'hwslim mps stop --wait; exit' TERM; sleep infinity & wait"]

volumes:
  runtime:
  snapshots:
