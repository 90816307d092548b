# shellcheck shell=bash
# ffmpeg's NVENC encoders through the server. users_test.sh has the commands of real applications.
# shellcheck source=tests/commands/nvenc.sh
. "$CHECK/nvenc.sh"

PATTERN=(-f lavfi -i testsrc2=s=256x144:d=1)

# same_packets ARGS...
same_packets() {
    same_files_on_server "$@" -f framemd5 -
}

offers() {
    "$FFMPEG" -hide_banner -h "encoder=$1" >offered 2>&1
    grep -q -- "${2:-^Encoder}" offered
}

# can_encode ARGS...: the card has what they need. The simulator has all that the tests ask for.
can_encode() {
    on_simulator || "${FF[@]}" "$@" -f null - 2>/dev/null
}

test_each_codec_takes_frames_from_the_host_and_the_gpu() {
    need_nvenc
    for encoder in h264_nvenc hevc_nvenc av1_nvenc; do
        if offers $encoder && can_encode "${PATTERN[@]}" -c:v $encoder; then
            same_packets "${PATTERN[@]}" -c:v $encoder -flags +global_header
            same_packets "${CUDA[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v $encoder
        fi
    done
}

test_every_kind_of_pixel_format_gives_the_same_packets() {
    need_nvenc
    for format in yuv420p nv12 p010le yuv444p yuv444p16le bgr0 x2rgb10le nv16 p210le; do
        local job=(-f lavfi -i "testsrc2=s=202x146:d=0.12,format=$format" -c:v hevc_nvenc)
        if offers hevc_nvenc " $format " && can_encode "${job[@]}"; then
            same_packets "${job[@]}"
            [[ $format != yuv4* ]] || same_packets "${job[@]}" -vf hwupload_cuda
        fi
    done
}

test_b_frames_and_lookahead_hold_frames_back() {
    need_nvenc
    same_packets "${PATTERN[@]}" -c:v h264_nvenc -bf 3 -rc-lookahead 8
    same_packets "${CUDA[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v h264_nvenc -bf 2 -rc-lookahead 16
    ! on_simulator || equal "$(logged 'b_frames=3 .* lookahead=8 ') $(logged 'b_frames=2 .* lookahead=16 ')" '2 2'
}

test_forced_key_frames_and_the_global_header_make_a_playable_file() {
    need_nvenc
    same_files_on_server "${PATTERN[@]}" -c:v h264_nvenc -forced-idr 1 -force_key_frames 0.2,0.6 out.mp4
    equal "$(pictures served/out.mp4 | wc -l)" 25
    equal "$("${FF[@]}" -skip_frame nokey -i served/out.mp4 -fps_mode passthrough -f framemd5 - | grep -c '^0,')" 3
}

# Writes described.h264: pictures after SEI messages with a caption and with HDR metadata.
make_described_clip() {
    {
        printf '\0\0\0\1\6\4\16\265\0\61GA94\3\101\377\374hi\377\200'
        printf '\0\0\0\1\6\211\30\63\302\206\304\35\114\13\270\204\320\76\200\75\23\100\102\0\230\226\200\1\1\1\1\200'
        printf '\0\0\0\1\6\220\4\3\350\1\220\200'
        "${FF[@]}" -i "$CLIP" -c copy -f h264 -
    } >described.h264
}

test_captions_and_user_data_reach_the_packets() {
    need_nvenc
    make_described_clip
    same_files_on_server -i "$PWD/described.h264" -c:v h264_nvenc -a53cc 1 -udu_sei 1 out.h264
    LC_ALL=C grep -qaP 'GA94\x03..\xfchi' served/out.h264
    grep -qa 'x264 - core' served/out.h264
}

test_hdr_metadata_reaches_the_encoder() {
    need_simulator
    make_described_clip
    for encoder in hevc_nvenc av1_nvenc; do
        : >"$HWSIM_LOG"
        "${FF[@]}" -i described.h264 -c:v $encoder -f null -
        [ "$(logged '^attached: mastering')" != 0 ] || skip "this ffmpeg gives NVENC no HDR metadata"
        same_packets -i "$PWD/described.h264" -c:v $encoder
        lacks "$HWSIM_LOG" violation
        [ "$(logged '^attached: light_level')" -ge 3 ]
    done
}

test_a_corrupt_packet_would_be_noticed() {
    need_simulator
    export HWSIM_CORRUPT_FORWARDED=1
    ! (same_packets "${PATTERN[@]}" -c:v h264_nvenc) 2>err || fail "it went unnoticed"
    has err 'the output differs'
}

# ends_as_on_its_own_context CAUSE: an encoder fails with the same status and words on the server.
ends_as_on_its_own_context() {
    local job=("${FF[@]}" "${PATTERN[@]}" -c:v h264_nvenc -f null -) status=0
    hwslim "${job[@]}" 2>own || status=$?
    [ $status != 0 ] || fail "the encoder did not fail"
    has own "$1"
    exits $status hwslim -o server=1,report=served.json "${job[@]}"
    json served.json .on_server
    # Addresses differ, and so does the order of the lines of FFmpeg's threads.
    equal "$(sed 's/0x[0-9a-f]*//g' err | sort)" "$(sed 's/0x[0-9a-f]*//g' own | sort)"
}

test_a_gpu_without_nvenc_is_named() {
    export HWSIM_NO_NVENC=1
    ! "${FF[@]}" "${PATTERN[@]}" -c:v h264_nvenc -f null - 2>stock.err || skip "the GPU has NVENC"
    start_camera neighbour
    goes_on neighbour
    ends_as_on_its_own_context 'has no NVENC engine'
    goes_on neighbour
}

test_the_session_cap_is_named_and_a_killed_job_makes_room() {
    need_simulator
    export HWSIM_SESSION_CAP=2
    start_encoder stays
    start_encoder goes
    goes_on stays
    goes_on goes
    eventually eval 'hwslim status --json | jq -e ".gpus[0].sessions == 2"'
    ends_as_on_its_own_context 'session cap is reached'
    kill -KILL $!
    hwslim -o server=1 "${FF[@]}" "${PATTERN[@]}" -c:v h264_nvenc -f null -
    # The session is free for a job outside the server too.
    eventually servers_show '.[0].sessions == 1'
    "${FF[@]}" "${PATTERN[@]}" -c:v h264_nvenc -f null -
    goes_on stays
}

test_a_wait_for_a_packet_holds_up_no_other_job() {
    need_simulator
    export HWSIM_PACKET_MS=500000 HWSIM_PACKET_WIDTH=64
    start_encoder waiting
    eventually grep -q '^waiting for a packet' "$HWSIM_LOG"
    same_packets "${CUDA[@]}" -i "$CLIP" -vf scale_cuda=256:144 -c:v h264_nvenc
    # Nor does it once its job is dead, although the clean-up of that job has to wait for it.
    kill -KILL $!
    same_packets "${PATTERN[@]}" -c:v h264_nvenc
    equal "$(logged '^waiting for a packet')" 1
}

test_an_unknown_api_version_gets_a_context_of_its_own() {
    need_simulator
    local job=("${FF[@]}" "${PATTERN[@]}" -c:v h264_nvenc -f null -)
    export LD_PRELOAD=$CHECK/helpers/libavcodec-newer.so
    hwslim -o server=auto,report=report.json "${job[@]}"
    json report.json '(.on_server | not) and (.server_note | contains("not one that the server knows"))'
    exits nonzero hwslim -o server=1 "${job[@]}"
    has err 'not one that the server knows'
}

test_generated_commands_give_stock_s_output_slow() {
    need_simulator
    EXTRA_OPTIONS=server=1 VERBOSE='' "$CHECK/differential/compare" 1 150 | tee summary
    [ "$(sed -n 's/.* identical=\([0-9]*\).*/\1/p' summary)" -gt 50 ] || fail "few commands ran on the server"
}

# The one context is all that the simulated GPU holds.
server_is_empty() {
    servers_show '.[0] | .jobs + .sessions + .frame_bytes == 0' &&
        equal "$(hwslim status --json | jq '.gpus[0] | .total_bytes - .free_bytes')" "$1"
}

used_by_an_empty_server() {
    hwslim -o server=1 "${FF[@]}" "${PATTERN[@]}" -frames:v 1 -c:v h264_nvenc -f null -
    eventually servers_show '.[0] | .jobs + .sessions + .frame_bytes == 0'
    hwslim status --json | jq '.gpus[0] | .total_bytes - .free_bytes'
}

test_each_call_that_fails_ends_as_under_stock_and_leaves_nothing_slow() {
    need_simulator
    local call upload stock served
    for call in OpenEncodeSessionEx GetEncodeGUIDCount GetEncodeGUIDs GetEncodeCaps GetEncodePresetConfigEx \
        InitializeEncoder SetIOCudaStreams GetSequenceParams CreateInputBuffer:2 LockInputBuffer:9 \
        UnlockInputBuffer:9 RegisterResource:2 MapInputResource:9 UnmapInputResource:2 EncodePicture:9 \
        LockBitstream:2 UnlockBitstream:2 UnregisterResource DestroyInputBuffer DestroyBitstreamBuffer DestroyEncoder; do
        export HWSIM_FAIL=nvEnc$call
        upload=null stock=0 served=0
        [[ $call != *Resource* ]] || upload=hwupload_cuda
        local job=("${FF[@]}" "${PATTERN[@]}" -vf "$upload" -c:v h264_nvenc -flags +global_header -f null -)
        # FFmpeg itself misuses the driver as it cleans up after some failures.
        HWSIM_LOG=stock.log "${job[@]}" 2>/dev/null || stock=$?
        hwslim -o server=1 "${job[@]}" 2>err || served=$?
        equal "$call: $served" "$call: $stock"
        has "$HWSIM_LOG" "injected: nvEnc${call%:*}"
        eventually servers_show '.[0] | .jobs + .sessions == 0'
        end_servers
    done
    equal "$(grep '^exit' "$HWSIM_LOG" | grep -vc 'contexts=0 objects=0')" 0
}

test_200_kills_leave_no_session_and_no_byte_behind_slow() {
    need_simulator
    export HWSLIM_SERVER_IDLE=10min
    local empty bystander victims kind
    empty=$(used_by_an_empty_server)
    start_encoder bystander
    bystander=$!
    RANDOM=1
    for _ in {1..50}; do
        victims=()
        for kind in null hwupload_cuda; do
            for lookahead in 0 8; do
                "$HWSLIM_BIN" -o server=1 "${FF[@]}" -f lavfi -i testsrc2=s=96x64 -vf $kind \
                    -c:v h264_nvenc -rc-lookahead $lookahead -f null - &
                victims+=($!)
            done
        done
        # Some die as they open their sessions, and the others as they encode.
        eventually servers_show ".[0].sessions > $((1 + RANDOM % 4))"
        for pid in "${victims[@]}"; do
            sleep 0.0$((RANDOM % 4))
            kill -KILL "$pid"
            exits 137 wait "$pid"
        done
    done
    eventually servers_show '.[0] | .jobs == 1 and .sessions == 1'
    goes_on bystander
    kill $bystander
    exits 255 wait $bystander
    grep '^0,' bystander.md5 | head -n -20 >packets
    "${FF[@]}" -f lavfi -i testsrc2=s=64x48 -frames:v "$(wc -l <packets)" -c:v h264_nvenc -f framemd5 - |
        grep '^0,' | cmp - packets
    eventually eval "(server_is_empty $empty)"
}

test_256_encoding_processes_run_slow() {
    need_simulator
    hwslim load -n 256 -t 2 --timeout 500s -o server=1 --json -- "$FFMPEG" -v error -re -f lavfi \
        -i testsrc2=s=48x48:r=1 -c:v h264_nvenc -bf 0 -delay 0 -f null - >load.json
    json load.json '.setups[].result | .instances == 256 and .failed == 0 and .on_server == 256 and
        .first_frame_slowest_seconds > 0'
    equal "$(logged '^encoder: 48x48')" 256
    # A server takes 192 jobs, so two contexts serve them all.
    equal "$(logged '^create: ')" 2
}
