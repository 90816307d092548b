# shellcheck shell=bash disable=SC2016
# A job's account and its cap, and the same for a program's library devices.

MIB=1048576

# hd_clip NAME X264_OPTION...: a few frames of 1080p, whose surfaces take 4 MiB each.
hd_clip() {
    "${FF[@]}" -f lavfi -i testsrc2=s=1920x1080:r=30:d=0.4 -c:v libx264 -preset ultrafast "${@:2}" "$1"
}

# The most that the simulated driver has handed to the last process, a context's first moments apart.
driver_peak() {
    sed -n 's/^exit: .* settled_mib=\([0-9]*\).*/\1/p' "$HWSIM_LOG" | tail -n 1
}

test_the_account_matches_the_driver() {
    hd_clip hd.mp4 -bf 2 -refs 3
    same_output "${CUDA[@]}" -i hd.mp4 -vf scale_cuda=1280:720,hwdownload,format=nv12
    json report.json '.name == "hd.mp4" and .failure == null and (.memory | .current_bytes == 0 and
        .limit_bytes == null and .kinds.encoders.peak_bytes == 0 and
        all(.kinds.context, .kinds.decoders, .kinds.frames; .peak_bytes > 0))'
    on_simulator || return 0
    json report.json ".memory | (.estimated | not) and .kinds.context.peak_bytes == 263 * $MIB and
        (.peak_bytes / $MIB - $(driver_peak) | fabs) <= 4"
}

test_estimates_are_marked() {
    need_simulator
    hwslim -o report=report.json "${FF[@]}" -hwaccel cuda -i "$CLIP" -c:v h264_nvenc -f null -
    json report.json '.memory | .estimated and .kinds.encoders.peak_bytes > 0 and
        [.kinds[].estimated] == [false, false, false, true]'
    HWSIM_FAIL=nvmlInit_v2 HWSIM_CAPABILITY=75 hwslim -o report=report.json "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    json report.json '[.memory.kinds[].estimated] == [true, true, false, false]'
}

# Whatever the cap refuses, the job ends with the cause and a failing status, and no picture is wrong.
test_a_job_stops_at_its_cap_without_a_wrong_picture() {
    hd_clip hd.mp4 -bf 2 -refs 4
    local job=(-threads 1 "${CUDA[@]}" -i hd.mp4 -vf 'scale_cuda=1280:720,hwdownload,format=nv12' -f framemd5 -)
    local context peak cap causes=
    hwslim -o report=report.json "${FF[@]}" "${job[@]}" | cut -d , -f 6 >right
    context=$(jq ".memory.kinds.context.peak_bytes / $MIB | ceil" report.json)
    peak=$(jq ".memory.peak_bytes / $MIB | ceil" report.json)
    # FFmpeg's pools may end a frame or two larger or smaller from run to run.
    for ((cap = context - 3; cap < peak - 16; cap += 7)); do
        exits nonzero hwslim -o "max_memory=${cap}MiB,report=report.json" "${FF[@]}" "${job[@]}"
        grep -qE "^hwslim: hd.mp4 has reached max_memory=${cap}MiB: it holds [0-9]+ MiB \(context [0-9]+, decoders .*, frames [0-9]+, encoders 0\), and .* needs [0-9]+ MiB" err
        json report.json ".failure.kind == \"capped\" and .memory.peak_bytes <= $cap * $MIB and .memory.limit_bytes == $cap * $MIB"
        ! on_simulator || [ $cap -lt "$context" ] || [ "$(driver_peak)" -le $((cap + 4)) ]
        causes+=$(jq .failure.cause report.json)
        cut -d , -f 6 out >got
        exits 1 grep -vxFf right got
    done
    [[ $causes == *'a context needs'*'decoder needs'* && $causes == *'another '*' surface needs'* ]]
    exits 0 hwslim -o "max_memory=$((peak + 24))MiB" "${FF[@]}" "${job[@]}"
    cut -d , -f 6 out | cmp - right
}

test_a_capped_frame_pool_ends_the_job() {
    local job=(-f lavfi -i testsrc2=s=1920x1080:d=1 -vf 'format=nv12,hwupload_cuda,thumbnail_cuda=20,hwdownload,format=nv12' -f null -)
    hwslim -o report=report.json "${FF[@]}" -init_hw_device cuda -i "$CLIP" -frames:v 1 -f null -
    exits nonzero hwslim -o "max_memory=$(jq ".memory.peak_bytes + 30 * $MIB" report.json)" "${FF[@]}" "${job[@]}"
    equal "$(grep -c 'has reached max_memory.*a frame or buffer needs' err)" 1
}

test_a_stopped_job_fails_even_if_it_cannot_be_signalled() {
    need_simulator
    HWSIM_FAIL=cuvidReconfigureDecoder:3-=999 exits nonzero env --block-signal=TERM "$HWSLIM_BIN" "${FF[@]}" \
        -max_error_rate 1 -threads 1 -hwaccel cuda -i "$CLIP" -f null -
    has err 'so decoding stops'
}

test_a_decoder_that_cannot_fit_under_the_cap_leaves_the_work_to_software() {
    hd_clip hd.mp4 -refs 4
    hwslim -o report=report.json "${FF[@]}" -init_hw_device cuda -i "$CLIP" -frames:v 1 -f null -
    local cap
    cap=$(jq ".memory.peak_bytes + 30 * $MIB" report.json)
    exits 0 hwslim "${FF[@]}" -hwaccel cuda -hwaccel_device "0,max_memory=$cap,name=export" -i hd.mp4 -pix_fmt yuv420p -f framemd5 -
    has err 'export has reached max_memory'
    has err 'decoder at its full size needs'
    equal "$(grep ^0, out)" "$(pictures hd.mp4)"
}

test_an_encoder_that_passes_the_cap_is_refused() {
    need_simulator
    exits nonzero hwslim -o max_memory=310MiB "${FF[@]}" -i "$CLIP" -s 1920x1080 -c:v h264_nvenc -f null -
    grep -q 'has reached max_memory=310MiB.*encoders an estimated 8.*an NVENC encoder needs an estimated' err
    lacks err 'session cap'
}

test_others_leave_room_for_what_is_left_under_a_cap() {
    need_simulator
    export HWSIM_MEMORY_MIB=2000
    "$HWSLIM_BIN" -o stack_size=0,max_memory=1000MiB "$STANDIN" hold >holder &
    eventually grep -q holding holder
    exits 1 hwslim -o min_free=1001MiB,wait=0 "$STANDIN" ffmpeg
    has err '1737 MiB free, of which other jobs are about to use 737 MiB'
    exits 0 hwslim -o min_free=1000MiB,wait=0 "$STANDIN" ffmpeg
}

# streams PROGRAM...: the example on clips of three sizes. The last one has the options in $LAST.
streams() {
    [ -e hd.mp4 ] || hd_clip hd.mp4
    [ -e sd.mp4 ] || hd_clip sd.mp4 -s 1280x720
    exits "${STATUS:-0}" "$@" "$CLIP" sd.mp4 hd.mp4 -o "${LAST:-name=last}" hd.mp4
}

need_linked_plugin() {
    [ -e "$CHECK/helpers/many_streams" ] || skip "a build with sanitizers cannot link the plugin"
}

test_library_devices_read_their_own_figures() {
    need_linked_plugin
    HWSLIM=report=report.json streams "$CHECK/helpers/many_streams"
    awk '{ print $(NF - 5) }' out | paste -sd ' ' | awk '{ exit !(0 < $1 && $1 < $2 && $2 < $3 && $3 == $4) }'
    json report.json '[.contexts[].peak_users] == [4] and (.devices | length == 4 and any(.name == "last") and
        all(.memory.kinds.context.peak_bytes == 0)) and all(.decoders[]; .surfaces_used < .surfaces_asked)'
    mv out linked
    # Under the launcher, a program that does not link the plugin gets the very same.
    streams hwslim "$CHECK/examples/many_streams"
    cmp out linked
}

test_one_library_device_reaches_its_cap_and_the_others_go_on() {
    need_linked_plugin
    streams "$CHECK/helpers/many_streams"
    head -n 3 out >free
    LAST=name=export,max_memory=20MiB HWSLIM=report=report.json streams "$CHECK/helpers/many_streams"
    head -n 3 out | cmp - free
    has err 'export has reached max_memory=20MiB'
    tail -n 1 out | grep -q '12 frames in software.* 0.0 MiB'
    json report.json '[.devices[] | select(.failure) | .name, .failure.kind] == ["export", "capped"]'
}

test_without_the_plugin_figures_are_unknown_and_a_cap_is_refused() {
    HWSLIM=report=report.json,decode_surfaces=grow streams "$CHECK/examples/many_streams"
    equal "$(grep -c 'on the GPU.*memory unknown' out)" 4
    equal "$(grep -c 'decode_surfaces in HWSLIM has no effect on the library alone' err)" 1
    json report.json '[.contexts[].peak_users] == [4] and [.devices[].memory.peak_bytes] == [null, null, null, null]'
    STATUS=1 LAST=max_memory=1GiB streams "$CHECK/examples/many_streams"
    has err 'Link with `pkg-config --libs hwslim-plugin hwslim`'
}

test_a_library_program_reports_why_it_failed() {
    need_simulator
    HWSIM_MEMORY_MIB=300 HWSLIM=report=report.json exits 1 "$CHECK/examples/many_streams" -o name=camera "$CLIP"
    json report.json '.name == "many_streams" and .failure.kind == "out_of_memory" and
        (.devices[0] | .name == "camera" and (.failure.cause | contains("a new context needs")))'
}

test_ffmpeg_under_another_name_is_stopped_too() {
    need_simulator
    hd_clip hd.mp4 -refs 4
    ln -s "$FFMPEG" transcoder
    exits nonzero hwslim -o max_memory=325MiB ./transcoder -v error -max_error_rate 1 -c:v h264_cuvid -i hd.mp4 -f null -
    has err 'another decode surface needs'
}

# A cap that lets the decoder start must also leave room for the encoder that comes after it.
test_a_higher_cap_never_ends_a_job_that_a_lower_one_ran() {
    need_simulator
    local cap ways=
    "${FF[@]}" -f lavfi -i testsrc2=s=1280x720:r=30:d=0.8 -c:v libx264 -preset ultrafast -refs 16 deep.mp4
    for cap in 350 365 380 600; do
        exits 0 hwslim -o max_memory=${cap}MiB "${FF[@]}" -threads 1 -hwaccel cuda -i deep.mp4 -c:v h264_nvenc -f framecrc -
        equal "$(grep -c ^0, out)" 24
        ways+=$(grep -q 'has reached max_memory' err && echo s || echo h)
    done
    [[ $ways == s*h ]]
}

test_a_capped_job_does_not_wait_for_its_own_claim() {
    need_simulator
    HWSIM_MEMORY_MIB=2200 exits 0 hwslim -o max_memory=2GiB,wait=0 "${FF[@]}" -init_hw_device cuda=a:0,min_free=500MiB \
        -init_hw_device cuda=b:0,min_free=500MiB -i "$CLIP" -frames:v 1 -f null -
}
