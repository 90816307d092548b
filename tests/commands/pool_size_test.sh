# shellcheck shell=bash
# With fewer threads, the pool of surfaces that FFmpeg believes in is still as large as stock's.

export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$CHECK/differential/cpus.so TEST_CPUS=16
LONG=$CHECK/clips/sound.mp4
DEEP=$CHECK/clips/refs16.mp4

# Sets MAPPED to the options with which filters and encoders get the decoder's own surfaces.
use_mapped_frames() {
    MAPPED=("${CUDA[@]}")
    ! ffmpeg_is 60 || MAPPED+=(-hwaccel_flags +unsafe_output)
}

frames() {
    grep -c '^0,' "$1"
}

# The decode surfaces that the driver was last asked for.
surfaces() {
    sed -n 's/^decoder: surfaces=\([0-9]*\).*/\1/p' "$HWSIM_LOG" | tail -n 1
}

# gives FRAMES ARGS...: under hwslim, with no error. Stock's 16 threads race for the last surfaces.
gives() {
    local count=$1
    shift
    exits 0 hwslim "${FF[@]}" "$@" -f framemd5 -
    equal "$(frames out) $(cat err)" "$count "
}

need_short_queues() {
    [[ $("$FFMPEG" -version) != *'libavutil      59.'* ]] ||
        skip "FFmpeg 7 queues eight more frames between its threads, and loses some in stock too"
}

test_a_filter_can_hold_as_many_frames_as_under_stock() {
    need_short_queues
    use_mapped_frames
    gives 7 "${MAPPED[@]}" -i "$LONG" -vf thumbnail_cuda=14,hwdownload,format=nv12
    gives 13 -readrate 20 "${MAPPED[@]}" -i "$LONG" -vf thumbnail_cuda=7,hwdownload,format=nv12
}

test_nvenc_can_hold_frames_that_a_filter_passes_through() {
    need_short_queues
    need_nvenc
    use_mapped_frames
    gives 90 "${MAPPED[@]}" -i "$LONG" -vf scale_cuda=160:96 -c:v h264_nvenc
    gives 90 "${MAPPED[@]}" -i "$LONG" -vf scale_cuda=160:96 -c:v h264_nvenc -bf 0 -rc-lookahead 12
}

# No pool is large enough for this, as NVDEC has at most 32 surfaces. This is the remedy that we advise.
test_a_copy_lets_nvenc_look_further_ahead_than_any_pool() {
    need_nvenc
    local encoder=(-c:v h264_nvenc -rc-lookahead 32 -an)
    use_mapped_frames
    HWSIM_LOG=short.log "${FF[@]}" -threads 1 -extra_hw_frames 12 "${MAPPED[@]}" -i "$LONG" \
        "${encoder[@]}" -f null - >out 2>err || :
    grep -qE 'No decoder surfaces left|cuvidMapVideoFrame.* failed' err
    "${FF[@]}" -hwaccel cuda -i "$LONG" "${encoder[@]}" through_host.mp4
    exits 0 hwslim "${FF[@]}" "${MAPPED[@]}" -i "$LONG" -vf scale_cuda=passthrough=0 "${encoder[@]}" copied.mp4
    pictures copied.mp4 >copied
    equal "$(frames copied) $(cat err)" '90 '
    pictures through_host.mp4 | cmp - copied
}

test_the_simulator_holds_cuvid_to_a_streams_minimum() {
    need_simulator
    ! ffmpeg_is 61 || skip "this FFmpeg raises the count to the minimum by itself"
    HWSIM_LOG=few.log "${FF[@]}" -c:v h264_cuvid -surfaces 12 -i "$DEEP" -f null -
    has few.log "fewer surfaces than the stream's minimum"
    gives 30 -c:v h264_cuvid -surfaces 25 -i "$DEEP"
}

test_cuvid_decoders_are_left_alone() {
    need_nvenc
    local job=("${CUDA[@]}" -c:v h264_cuvid -surfaces 25 -i "$LONG" -vf scale_cuda=96:64 -c:v h264_nvenc)
    # FFmpeg 7 adds eight by itself.
    "${FF[@]}" -xerror "${job[@]}" -f null - || job=("${job[@]/#25/24}")
    exits 0 timeout -s KILL 60 "$HWSLIM_BIN" -v "${FF[@]}" -xerror "${job[@]}" -f framemd5 -
    equal "$(frames out)" 90
    lacks err -threads
    lacks err -extra_hw_frames
}

test_a_stream_too_deep_for_stocks_threads_still_runs() {
    local options job=(-i "$DEEP" -vf "yadif_cuda,$SCALE" -f framemd5 -)
    "${FF[@]}" -threads 1 "${CUDA[@]}" "${job[@]}" >expected
    for options in '' decode_surfaces=fixed; do
        exits 0 hwslim -o "$options" "${FF[@]}" "${CUDA[@]}" "${job[@]}"
        cmp out expected
        exits 0 hwslim -o "$options" "${FF[@]}" -readrate 20 -extra_hw_frames 2 "${CUDA[@]}" "${job[@]}"
        cmp out expected
    done
    # A *_cuvid decoder beside it does not get in the way.
    exits 0 hwslim "${FF[@]}" "${CUDA[@]}" -i "$DEEP" -c:v h264_cuvid -i "$CLIP" -map 0:v "${job[@]:2}" -map 1:v -f null -
    cmp out expected
}

test_fixed_decoders_pay_only_for_spares_that_can_be_used() {
    need_simulator
    local plain job=(-readrate 20 "${CUDA[@]}" -i "$CLIP" -f null)
    "${FF[@]}" -threads 1 "${job[@]}" -vf "$SCALE" -
    plain=$(surfaces)
    hwslim -o decode_surfaces=fixed "${FF[@]}" "${job[@]}" -vf "$SCALE" -
    equal "$(surfaces)" "$plain"
    HWSIM_DRIVER_VERSION=12040 hwslim "${FF[@]}" "${job[@]}" -vf "$SCALE" -
    equal "$(surfaces)" "$plain"
    hwslim -o decode_surfaces=fixed "${FF[@]}" "${job[@]}" -vf "yadif_cuda,$SCALE" -
    equal "$(surfaces)" $((plain < 16 ? plain + 16 : 32))
}

# This decoder has no frame threads, so its spares go beyond stock's pool. FFmpeg still uses them.
test_a_fixed_decoder_has_every_surface_that_ffmpeg_counts_on() {
    need_short_queues
    use_mapped_frames
    HWSLIM=decode_surfaces=fixed gives 3 "${MAPPED[@]}" -i "$CHECK/clips/mpeg2.ts" \
        -vf thumbnail_cuda=10,hwdownload,format=nv12
}

test_spares_cost_a_growing_decoder_nothing() {
    need_simulator
    local job=(-readrate 20 "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -)
    hwslim -o report=spares.json "${FF[@]}" "${job[@]}"
    hwslim -o report=plain.json,decode_threads=1 "${FF[@]}" "${job[@]}"
    json spares.json ".decoders[0] | .surfaces_asked >= 27 and .surfaces_used <= $(
        jq '.decoders[0].surfaces_used' plain.json) + 1"
}
