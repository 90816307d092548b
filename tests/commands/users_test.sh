# shellcheck shell=bash
# The shapes of the commands that real applications generate.
# shellcheck source=tests/commands/nvenc.sh
. "$CHECK/nvenc.sh"

# same_file ARGS...: ffmpeg writes the same Matroska pictures with and without hwslim, on one context,
# and the same packets through the server.
same_file() {
    "${FF[@]}" "$@" stock.mkv
    hwslim -o report=report.json "${FF[@]}" "$@" slim.mkv
    equal "$(pictures slim.mkv | wc -l)" 30
    equal "$(pictures slim.mkv)" "$(pictures stock.mkv)"
    json report.json '[.contexts[].stack_size.applied] | unique == [128]'
    same_files_on_server "$@" -f framemd5 -
}

test_frigate_camera() {
    local job=(-threads 2 -hwaccel_device 0 "${CUDA[@]}" -i "$CLIP" -r 5
        -vf 'fps=5,scale_cuda=w=160:h=90,hwdownload,format=nv12' -threads 2 -f rawvideo -pix_fmt yuv420p pipe:)
    "${FF[@]}" "${job[@]}" >stock.yuv
    hwslim -v "${FF[@]}" "${job[@]}" >slim.yuv 2>err
    equal "$(wc -c <slim.yuv)" $((5 * 160 * 90 * 3 / 2))
    cmp stock.yuv slim.yuv
    has err 'stack_size=0'
    same_files_on_server "${job[@]}"
}

test_frigate_overview() {
    need_nvenc
    local job=(-f rawvideo -pix_fmt yuv420p -video_size 320x180 -r 30 -i pipe:
        -c:v h264_nvenc -g 50 -preset:v p2 -tune:v ll out.mp4)
    "${FF[@]}" -i "$CLIP" -f rawvideo raw.yuv
    STDIN=raw.yuv same_files_on_server "${job[@]}"
    hwslim "$FFMPEG" -v error "${job[@]}" <raw.yuv
    equal "$(pictures out.mp4 | wc -l)" 30
    ! on_simulator || equal "$(pictures out.mp4)" "$(pictures "$CLIP")"
}

test_jellyfin() {
    need_nvenc
    local device=(-init_hw_device cuda=cu:0 -filter_hw_device cu "${CUDA[@]}" -noautorotate) flags=()
    ! ffmpeg_is 60 || flags=(-hwaccel_flags +unsafe_output)
    same_file "${device[@]}" "${flags[@]}" -threads 1 -i "$CLIP" -map 0:0 \
        -vf setparams=color_primaries=bt709,scale_cuda=w=256:h=144:format=yuv420p -c:v h264_nvenc -preset p1
    same_file "${device[@]}" -c:v h264_cuvid -i "$CLIP" -vf scale_cuda=256:144 -c:v h264_nvenc
    hwslim "${FF[@]}" "${device[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v hevc_nvenc -f null -
    same_files_on_server "${device[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v hevc_nvenc -f framemd5 -
}

test_go2rtc() {
    need_nvenc
    same_file "${CUDA[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v h264_nvenc -bf 0 -tune:v ll
    same_file "${CUDA[@]}" -i "$CLIP" -c:v h264_nvenc -bf 0 -tune:v ll
}

test_bitrate_ladder() {
    need_nvenc
    same_file -i "$CLIP" -filter_complex 'hwupload_cuda,split=3[a][b][c];[b]scale_cuda=256:144[d]' \
        -map '[a]' -c:v h264_nvenc -b:v 2M high.mp4 -map '[c]' -c:v h264_nvenc -b:v 1M middle.mp4 \
        -map '[d]' -c:v h264_nvenc
    ! on_simulator || equal "$(pictures high.mp4)" "$(pictures "$CLIP")"
    same_file "${CUDA[@]}" -i "$CLIP" -vf scale_cuda=192:144 -c:v h264_nvenc low.mp4 \
        -vf scale_cuda=256:144 -c:v h264_nvenc
}

# Each release keeps a session open while all of them run the commands above.
test_several_releases_share_one_server() {
    local number=0 runs=() pid
    [[ ${FFMPEGS-} == *?\ ?* ]] || skip "FFMPEGS names fewer than two ffmpegs"
    need_nvenc
    for FFMPEG in $FFMPEGS; do
        FF[0]=$FFMPEG
        start_encoder "holder$((++number))"
        goes_on "holder$number"
    done
    servers_show "length == 1 and .[0].sessions == $number"
    for FFMPEG in $FFMPEGS; do
        FF[0]=$FFMPEG
        (
            cd "$(mktemp -d -p .)" || exit
            test_frigate_camera
            test_frigate_overview
            test_jellyfin
            test_go2rtc
            test_bitrate_ladder
        ) &
        runs+=($!)
        # A GeForce card has sessions for only one ladder.
        on_simulator || wait $!
    done
    for pid in "${runs[@]}"; do wait "$pid"; done
    while [ $number != 0 ]; do goes_on "holder$((number--))"; done
    servers_show 'length == 1'
}

test_q_and_signals_end_a_job_cleanly() {
    mkfifo keys
    for how in q TERM; do
        rm -f report.json progress
        "$HWSLIM_BIN" -o report=report.json "${CAMERA[@]}" -progress progress <>keys &
        eventually grep -q '^frame=[1-9]' progress
        if [ $how = q ]; then printf q >keys; else kill $!; fi
        exits "$([ $how = q ] && echo 0 || echo 255)" wait $!
        json report.json '.contexts[0].stack_size.final == 0'
    done
}
