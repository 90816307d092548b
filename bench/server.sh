# shellcheck shell=bash disable=SC2034,SC2154
# The server's sections of run. Each trial starts a server of its own, whose memory is counted.

SECTIONS+=' server_cameras server_capacity server_substreams server_speed server_gaps server_loops server_encoders'

# ratio_rows LABEL EXPRESSION: for stock and the server in the last measure, and the one over the other.
ratio_rows() {
    row "$1, stock" "of(\"stock\") | $2"
    row "$1, server" "of(\"server\") | $2"
    row "$1, server against stock" "(of(\"server\") | $2) / (of(\"stock\") | $2)"
}

real_time_row() {
    row "$1, all in real time" 'of("server") | .failed == 0 and .real_time'
}

section_server_cameras() {
    job camera
    measure server-cameras load -n 40 -t 2 --compare=stock,server -- "${JOB[@]}"
    memory_rows '40 cameras' 1 stock server
    real_time_row '40 cameras'
    ratio_rows 'seconds until all have a frame' .first_frame_slowest_seconds
    ratio_rows 'host MiB each' '.host_bytes / .instances | mib'
    ratio_rows 'cores' .cpu_cores
}

# A search would take minutes, so this tries the counts in CAMERAS.
section_server_capacity() {
    job camera
    for count in ${CAMERAS:-160}; do
        measure "server-capacity-$count" load -n "$count" -t 2 --free 8GiB --compare=server -- "${JOB[@]}"
        real_time_row "$count cameras in 8 GiB"
        row "$count cameras in 8 GiB, MiB in all" 'of("server").steady_bytes | mib'
        row "$count cameras in 8 GiB, decoder load, percent" 'of("server").decoder_percent'
    done
}

section_server_substreams() {
    job substream
    for count in ${SUBSTREAMS:-20 100 280 300}; do
        measure "server-substreams-$count" beside_stock load -n "$count" -t 2 --compare=server -- "${JOB[@]}"
        memory_rows "$count substreams" 1 stock server
        real_time_row "$count substreams"
    done
}

section_server_speed() {
    JOB=("${FF[@]}" "${CUDA[@]}" -i "$(clip camera)" -vf "$FILM_FILTER" -f null -)
    for count in 1 14; do
        measure "server-speed-$count" load -n $count -t 1.5 --compare=stock,server -- "${JOB[@]}"
        ratio_rows "$count unpaced, frames a second" .total_fps
    done
}

# FFmpeg 5.1 makes a new decoder each time that it loops. The 8 seconds take in a whole round.
section_server_loops() {
    [ -n "${FFMPEG_5_1:-}" ] || { echo "left out: set FFMPEG_5_1 to an ffmpeg of that release" && return; }
    local FF=("$FFMPEG_5_1" -v error)
    job camera
    compile_kernels
    measure server-loops load -n 40 -t 8 --compare=server -- "${JOB[@]}"
    memory_rows '40 looping cameras on 5.1' 1 server
    real_time_row '40 looping cameras on 5.1'
    row 'speed of the slowest' 'of("server").slowest_speed'
}

section_server_encoders() {
    JOB=("${FF[@]}" -re "${CUDA[@]}" -i "$(clip camera)" -vf "scale_cuda=640:360,hwdownload,format=nv12"
        -c:v libx264 -preset ultrafast -threads 1 -f null -)
    measure server-encoders load -n 40 -t 2 --compare=stock,server -- "${JOB[@]}"
    memory_rows '40 transcodes with libx264' 1 stock server
    real_time_row '40 transcodes with libx264'
    ratio_rows 'frames a second' .total_fps
    ratio_rows 'cores' .cpu_cores
}

section_server_gaps() {
    local setup
    for setup in ${GAP_SETUPS:-stock server}; do
        measure "server-gaps-$setup" "$BENCH/gaps" "$setup"
        row "longest gap between frames, $setup, quiet: ms" .quiet_ms
        row "longest gap between frames, $setup, 4 restarts a second: ms" .restarts_ms
        row "longest gap between frames, $setup, 40 killed at once: ms" .kills_ms
    done
}
