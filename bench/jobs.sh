# shellcheck shell=bash disable=SC2034
# The reference clips and jobs, for the scripts beside this one. They run from a build's bench/.
set -eu -o pipefail
BENCH=$(cd "$(dirname "$0")" && pwd)
HWSLIM_BIN=$BENCH/../bin/hwslim
FFMPEG=${FFMPEG:-ffmpeg}
CLIPS=${CLIPS:-$BENCH/clips}
unset HWSLIM
exec </dev/null

# clip NAME: makes it if it is not there yet, and prints its path.
clip() {
    local source options file=$CLIPS/$1.mp4
    case $1 in
    camera) source=s=1920x1080:d=6 options='libx264 -preset veryfast -bf 0 -refs 1 -g 30 -b:v 2M -pix_fmt yuv420p' ;;
    substream) source=s=640x360:d=6:r=10 options='libx264 -preset veryfast -bf 0 -refs 1 -g 10 -b:v 300k -pix_fmt yuv420p' ;;
    film) source=s=1920x1080:d=10 options='libx264 -preset veryfast -b:v 2M -pix_fmt yuv420p' ;;
    uhd) source=s=3840x2160:d=2 options='libx265 -x265-params log-level=none -preset ultrafast -b:v 6M -pix_fmt yuv420p10le' ;;
    esac
    if [ ! -s "$file" ]; then
        mkdir -p "$CLIPS"
        # shellcheck disable=SC2086
        "$FFMPEG" -nostdin -v error -y -f lavfi -i "testsrc2=r=30:$source" -c:v $options -f mp4 "$file.part" &&
            mv "$file.part" "$file" || exit 1
    fi
    echo "$file"
}

# long_clip SECONDS: the camera clip, repeated for at least that long, for jobs that must not loop.
long_clip() {
    "$FFMPEG" -nostdin -v error -stream_loop $(($1 / 6)) -i "$(clip camera)" -c copy "$work/long.mp4"
    echo "$work/long.mp4"
}

# Makes $work, with a runtime folder in it. At exit, ends the script's jobs and their server.
use_private_server() {
    work=$(mktemp -d /tmp/hwslim-bench.XXXXXX)
    export HWSLIM_RUNTIME_DIR=$work/run
    trap 'exit 143' TERM INT
    trap '{ kill -KILL $(jobs -p) && wait || :; "$HWSLIM_BIN" server stop --wait; } 2>/dev/null; rm -rf "$work"' EXIT
}

FF=("$FFMPEG" -v error)
CUDA=(-stream_loop -1 -hwaccel cuda -hwaccel_output_format cuda)
CAMERA_FILTER=fps=5,scale_cuda=1280:720,hwdownload,format=nv12
FILM_FILTER=scale_cuda=1280:720:format=nv12,hwdownload,format=nv12

# job NAME: sets JOB to an endless command in real time. The camera job has Frigate's shape.
job() {
    local file
    file=$(clip "$1")
    if [ "$1" = camera ]; then
        JOB=("${FF[@]}" -re -threads 2 "${CUDA[@]}" -i "$file" -vf "$CAMERA_FILTER" -f md5 -)
    elif [ "$1" = substream ]; then
        JOB=("${FF[@]}" -re -threads 2 "${CUDA[@]}" -i "$file" -vf "${CAMERA_FILTER/1280:720/640:360}" -f md5 -)
    else
        JOB=("${FF[@]}" -re "${CUDA[@]}" -i "$file" -vf "$FILM_FILTER" -f md5 -)
    fi
}

# The driver compiles scale_cuda's kernels at their first use on a machine, and caches them. The
# server has them compiled in another way, which is cached apart.
compile_kernels() (
    once=("${FF[@]}" "${CUDA[@]}" -i "$(clip camera)" -frames:v 1 -vf "$FILM_FILTER" -f null -)
    use_private_server
    "${once[@]}" &
    "$HWSLIM_BIN" -o server=1 "${once[@]}"
    wait $!
)
