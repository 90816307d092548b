# shellcheck shell=bash disable=SC2016

# slim OPTIONS ARGS...: runs ffmpeg to a null output, and leaves report.json.
slim() {
    local options=$1
    shift
    hwslim -o "report=report.json,$options" "${FF[@]}" "$@" -f null -
}

one_context_with_stack() {
    json report.json "[.contexts[].stack_size | .applied, .final] == [$1, $1]"
}

test_it_is_quiet_and_reports_when_asked() {
    exits 0 hwslim "${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -
    [ ! -s out ]
    [ ! -s err ]
    exits 0 hwslim -v -o 'report=r\,%p%%.json' "${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -
    [ ! -s out ]
    has err 'own context with stack_size=0 (was 1024)'
    has err 'the context ends with stack_size=0'
    json r,*%.json '.format_version == 1 and .contexts[0].saved_bytes > 0 and .contexts[0].stack_size.initial == 1024'
    [ -e "r,$(jq .pid r,*.json)%.json" ]
    slim '' -i "$CLIP"
    json report.json '.contexts == []'
}

test_every_way_of_making_a_context_is_reached() {
    slim '' -hwaccel cuda -i "$CLIP"
    one_context_with_stack 0
    slim '' -c:v h264_cuvid -i "$CLIP"
    one_context_with_stack 0
    slim '' -init_hw_device cuda=g:0 -i "$CLIP" -vf hwupload_cuda,hwdownload,format=yuv420p
    one_context_with_stack 0
    json report.json '.contexts[0].peak_users > 1'
}

test_nvenc_without_a_device_gets_its_stack_and_the_right_pictures() {
    need_nvenc
    hwslim -o report=report.json "${FF[@]}" -i "$CLIP" -c:v h264_nvenc -tune lossless a.mp4 -c:v h264_nvenc b.mp4
    json report.json '[.contexts[] | .stack_size.applied, .peak_users] == [128, 2]'
    equal "$(pictures a.mp4)" "$(pictures "$CLIP")"
}

test_device_options_work_in_ffmpegs_own_syntax() {
    exits nonzero "${FF[@]}" -hwaccel cuda_slim -i "$CLIP" -f null -
    HWSLIM=stack_size=16 slim stack_size=32 -hwaccel cuda_slim -hwaccel_device 0,stack_size=256 -i "$CLIP"
    one_context_with_stack 256
    slim stack_size=32 -init_hw_device cuda=g:0,stack_size=driver -hwaccel cuda -hwaccel_device g -i "$CLIP"
    one_context_with_stack 1024
    slim '' -init_hw_device cuda=a:,stack_size=64 -init_hw_device cuda=b:0 -i "$CLIP"
    json report.json '[.contexts[].stack_size.final] | sort == [0, 64]'
}

test_limits_are_reported_as_the_driver_has_them() {
    slim printf_fifo_size=1,malloc_heap_size=16MiB -hwaccel cuda -i "$CLIP"
    json report.json '.contexts[0] | .printf_fifo_size.applied > 1 and .malloc_heap_size.applied == 16777216'
}

test_inputs_share_a_context_unless_told_not_to() {
    local inputs=() maps=()
    for i in 0 1 2; do
        inputs+=(-hwaccel cuda -hwaccel_device 0 -i "$CLIP")
        maps+=(-map "$i")
    done
    same_output "${inputs[@]}" "${maps[@]}"
    json report.json '[.contexts[].peak_users] == [3]'
    slim share=0 "${inputs[@]}" "${maps[@]}"
    json report.json '[.contexts[].peak_users] == [1, 1, 1]'
}

test_the_primary_context_is_untouched_unless_given_a_limit() {
    exits 0 hwslim -v "${FF[@]}" -init_hw_device cuda=g:0,primary_ctx=true -hwaccel cuda -i "$CLIP" -f null -
    has err 'the primary context keeps its limits'
    ! on_simulator || equal "$(logged ^primary) $(logged ^create) $(logged ^limit)" '1 0 0'
    slim '' -init_hw_device cuda=g:0,primary_ctx=1,stack_size=64 -hwaccel cuda -i "$CLIP"
    json report.json '[.contexts[] | .kind, .stack_size.applied] == ["primary", 64]'
}

test_current_ctx_makes_no_context() {
    need_simulator
    ffmpeg_is 61 || skip "current_ctx came with FFmpeg 6.1"
    exits 0 hwslim "${FF[@]}" -init_hw_device cuda=g:0,current_ctx=1 -i "$CLIP" -f null -
    equal "$(logged ^create)" 0
    exits nonzero hwslim "${FF[@]}" -init_hw_device cuda=g:0,current_ctx=1,stack_size=0 -i "$CLIP" -f null -
    has err 'no current CUDA context'
}

test_a_shell_passes_the_options_on() {
    hwslim -o report=report.json sh -c 'cd / && "$@" && true' sh "${FF[@]}" -hwaccel cuda_slim -i "$CLIP" -f null -
    one_context_with_stack 0
    exits nonzero hwslim sh -c 'HWSLIM=stack=1 "$@"' sh "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    has err "unknown option 'stack'"
}

test_the_libraries_work_under_the_launcher() {
    hwslim -o stack_size=64,share=0 "$CHECK/device_test" explicit_options_win_over_the_environment
    hwslim -o min_free=1MiB "$CHECK/device_test" equal_limits_share_a_context_but_not_a_stream
    hwslim "$CHECK/device_test" the_primary_context_changes_only_on_request
    hwslim "$CHECK/decoder_test" there_are_surfaces_for_the_callers_queue
    ! on_simulator || equal "$(logged '^limit: 0=64') $(logged '^limit: 0=512')" '1 1'
}

test_a_refused_limit_is_an_error_unless_it_is_the_default() {
    exits nonzero slim stack_size=512KiB -hwaccel cuda -i "$CLIP"
    has err 'hwslim: the driver refuses stack_size=524288'
    on_simulator || return 0
    equal "$(logged ^create)" "$(logged ^destroy)"
    HWSIM_FAIL=cuCtxSetLimit exits 0 slim '' -hwaccel cuda -i "$CLIP"
    [ ! -s err ]
    one_context_with_stack 1024
}

test_misleading_errors_get_one_line_with_the_cause() {
    need_simulator
    local encode=(hwslim "${FF[@]}" -i "$CLIP" -c:v h264_nvenc -f null -)
    HWSIM_MEMORY_MIB=312 exits nonzero "${encode[@]}"
    has err 'hwslim: GPU 0 is out of memory: it has 312 MiB free of 312, and a new context needs 264 MiB'
    for status in 10 21; do
        HWSIM_GPUS=2 HWSIM_SESSION_CAP=0 HWSIM_CAP_STATUS=$status exits nonzero "${encode[@]}"
        equal "$(grep -c '^hwslim: .*session cap' err)" 1
    done
    HWSIM_NO_NVENC=1 exits nonzero "${encode[@]}"
    has err 'hwslim: GPU 0 has no NVENC'
}

test_a_gpu_without_nvenc_is_named() {
    export HWSIM_NO_NVENC=1
    hwslim "${FF[@]}" -i "$CLIP" -c:v h264_nvenc -f null - 2>err && skip "the GPU has NVENC"
    has err 'has no NVENC engine'
}

test_a_really_static_ffmpeg_gives_the_same_frames() {
    [ -n "$FFMPEG_STATIC" ] || skip "FFMPEG_STATIC names no ffmpeg with libav* linked in"
    FF[0]=$FFMPEG_STATIC
    for file in "$CLIP" ${SAMPLES:+"$SAMPLES"/*1080*}; do
        same_output "${CUDA[@]}" -i "$file" -vf "$SCALE"
        one_context_with_stack 0
        json report.json '.decoders[0] | .surfaces_used < .surfaces_asked'
    done
    slim stack_size=64 -hwaccel cuda_slim -i "$CLIP"
    one_context_with_stack 64
    exits 2 slim '' -hwaccel cuda -hwaccel_device 0,stack_size=64 -i "$CLIP"
}

# How a run with a failing call ends, if that is badly. It looks at the simulator's last log.
harm() {
    local status=0
    : >"$HWSIM_LOG"
    timeout -s KILL 20 "$@" >/dev/null 2>&1 || status=$?
    case $status in
    137) echo hang ;;
    134 | 135 | 136 | 139) echo crash ;;
    *) if grep -q '^exit: contexts=[1-9]' "$HWSIM_LOG"; then echo leak; fi ;;
    esac
}

stock_suffers_too() {
    local function=$1 what=$2 call
    shift 2
    for ((call = 1; ; call++)); do
        [ "$(HWSIM_FAIL=$function:$call harm "$@")" != "$what" ] || return 0
        [ "$(logged ^injected)" != 0 ] || return 1
    done
}

test_any_driver_call_may_fail_slow() {
    need_simulator
    local job=("${FF[@]}" -threads 1 "${CUDA[@]}" -i "$CLIP" -frames:v 2 -vf scale_cuda=160:90
        -c:v h264_nvenc -bf 0 -surfaces 2 -f null -) number=0 what function
    while ((++number)); what=$(HWSIM_FAIL="*:$number" harm "$HWSLIM_BIN" -o report=r,min_free=1MiB "${job[@]}")
        function=$(sed -n 's/^injected: //p' "$HWSIM_LOG") && [ -n "$function" ]; do
        [ -z "$what" ] || stock_suffers_too "$function" "$what" "${job[@]}" ||
            fail "$what with call $number, $function, failing"
    done
    [ -z "$what" ]
    [ "$number" -gt 150 ]
}

# recorded COMMAND...: leaves, for each function, the simulator's count of calls and the recorder's.
recorded() {
    RECORDER_LOG=calls HWSLIM=report=report.json,min_free=1MiB,device=0 \
        LD_PRELOAD=$CHECK/helpers/recording/libhwslim-plugin.so "$@"
}

test_a_second_back_end_sees_every_call() {
    need_simulator
    [ -e "$CHECK/helpers/recording" ] || skip "a build with sanitizers cannot load the plugin"
    local name inputs=(-threads 2 "${CUDA[@]}" -hwaccel_device 0 -i "$CLIP" -c:v h264_cuvid -i "$CLIP")
    local outputs=(-map 0 -vf "$SCALE" -f framemd5 frames -map 1 -c:v h264_nvenc -f null -)
    "${FF[@]}" "${inputs[@]}" "${outputs[@]}"
    mv frames stock
    recorded "${FF[@]}" "${inputs[@]}" "${outputs[@]}"
    cmp frames stock
    equal "$(awk '$2 != $3' calls)" ''
    # Here, these calls are all hwslim's own.
    for name in cuCtxGetLimit cuCtxSetLimit cuCtxGetCurrent cuDeviceGetUuid cuvidReconfigureDecoder; do
        grep -q "^$name [1-9]" calls
    done
    recorded "$CHECK/examples/transcode" "$CLIP" out.mp4 >/dev/null
    equal "$(awk '$2 != $3' calls)" ''
    grep -q '^cuStreamCreate [1-9]' calls
    # A call that goes around the table does show.
    recorded "$STANDIN" other >/dev/null
    grep -qx 'cuCtxCreate_v2 1 0' calls
}
