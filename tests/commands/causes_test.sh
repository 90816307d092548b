# shellcheck shell=bash
# Every failure gets a line with its cause, and the report keeps it.

# fails_with SIMULATED_FAILURE TEXT ARGS...: one line of hwslim's has the text.
fails_with() {
    HWSIM_FAIL=$1 timeout -s KILL 60 "$HWSLIM_BIN" -o report=report.json "${FF[@]}" "${@:3}" -f null - 2>&1 |
        awk 'NR < 100 || /^hwslim:/' >err || :
    [ "$(grep -c "^hwslim: .*$2" err)" = 1 ] || fail "not one line with '$2' in: $(head -n 8 err)"
    jq -r .failure.cause report.json | grep -q "$2"
}

test_running_out_is_named_wherever_it_happens() {
    need_simulator
    local decode=("${CUDA[@]}" -i "$CLIP" -vf "$SCALE") encode=(-i "$CLIP" -c:v h264_nvenc)
    local full='GPU 0 is out of memory: it has [0-9]* MiB free of 81920, and'
    HWSIM_MEMORY_MIB=600 fails_with cuvidCreateDecoder=2 "${full/81920/600} a 320x192 decoder needs [0-9]* MiB" "${decode[@]}"
    json report.json '.failure.kind == "out_of_memory"'
    # The driver gives the same error when it has as many decoders as it allows.
    fails_with cuvidCreateDecoder=2 'GPU 0 refuses another decoder, though it has 81657 MiB free' "${decode[@]}"
    fails_with cuMemAlloc_v2 "$full a frame or buffer needs 1 MiB" -i "$CLIP" -vf hwupload_cuda,hwdownload,format=yuv420p
    fails_with nvEncInitializeEncoder=10 "$full an NVENC encoder needs an estimated" "${encode[@]}"
    # After this failure, FFmpeg itself destroys buffers that it never got, which is a violation.
    HWSIM_LOG=/dev/null fails_with nvEncCreateInputBuffer=10 "$full an input buffer of NVENC" "${encode[@]}"
    fails_with nvEncRegisterResource=10 "$full registering a frame" -i "$CLIP" -vf hwupload_cuda -c:v h264_nvenc
}

test_a_driver_that_does_not_start_is_named() {
    need_simulator
    fails_with cuInit 'the NVIDIA driver does not start (CUDA_ERROR_UNKNOWN)' -hwaccel cuda -i "$CLIP"
    json report.json '.failure | .kind == "other" and .error == "no_driver"'
    CUDA_VISIBLE_DEVICES=7 fails_with '' 'sees no GPU. Check CUDA_VISIBLE_DEVICES' -hwaccel cuda -i "$CLIP"
}

test_a_refusal_is_in_the_report() {
    exits nonzero hwslim -o min_free=999GiB,report=report.json "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    json report.json '.failure.kind == "refused" and .contexts == []'
}

test_a_context_on_a_second_gpu_is_pointed_out() {
    need_simulator
    export HWSIM_GPUS=2
    local job=("${FF[@]}" -hwaccel cuda -hwaccel_device 1 -i "$CLIP" -c:v h264_nvenc -vf)
    exits 0 hwslim "${job[@]}" hwupload_cuda -f null -
    has err 'this job has a context on GPU 1, and now takes one on GPU 0 too'
    has err '-o device=1'
    exits 0 hwslim -o device=1 "${job[@]}" hwupload_cuda -f null -
    [ ! -s err ]
    exits 0 hwslim "${job[@]}" hwupload_cuda=device=0 -f null -
    [ ! -s err ]
}

test_too_many_surfaces_of_a_cuvid_decoder_are_not_blamed_on_threads() {
    need_simulator
    fails_with '' "asked for 3[3-9]. Lower the decoder's -surfaces" -c:v h264_cuvid -surfaces 33 -t 0.1 -i "$CLIP"
    grep '^hwslim:' err >ours
    lacks ours thread
}

test_a_query_leaves_the_last_report_alone() {
    echo precious >report.json
    hwslim -o report=report.json "$FFMPEG" -version >/dev/null
    hwslim -o report=new.json "$FFMPEG" -hide_banner -hwaccels >/dev/null
    equal "$(cat ./*.json)" precious
}
