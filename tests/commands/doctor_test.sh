# shellcheck shell=bash

doctor() {
    exits "$1" hwslim doctor --ffmpeg "$FFMPEG" "${@:2}"
}

test_it_measures_contexts_and_tries_ffmpeg() {
    doctor 0 --json
    json out '.works and .ffmpeg.reached and (.gpus[0] | .default_context_bytes > .hwslim_context_bytes and
        .hwslim_context_bytes > 0 and any(.nvdec[]; . == "h264") and .codecs_known and .server_works and
        .server_context_bytes > 0 and .server_context_bytes < .default_context_bytes)'
    on_simulator || return 0
    HWSIM_GPUS=2 HWSIM_CODECS=2 doctor 0
    equal "$(grep -c '527 MiB by default, 263 MiB under hwslim' out)" 2
    equal "$(grep -c 'one context for all its jobs: 263 MiB' out)" 2
    grep -qx '  NVENC    h264 hevc' out
}

test_lesser_troubles_come_with_remedies() {
    need_simulator
    HWSIM_NO_NVENC=1 HWSIM_FAIL=nvmlInit_v2 HWSIM_DRIVER_VERSION=12040 HWSIM_CAPABILITY=61 HWSIM_NAME="GeForce MX150" doctor 0
    for text in libx264 'NVML does not start' 'Release 570' 'too old for video under MPS' 'unknown by default'; do
        has out "$text"
    done
    mkdir broken
    touch broken/libnvidia-ml.so.1
    LD_LIBRARY_PATH=$PWD/broken:$LD_LIBRARY_PATH doctor 0
    has out "add 'utility'"
}

test_it_fails_where_hwslim_cannot_work() {
    need_simulator
    HWSIM_GPUS=0 doctor 1
    has out 'sees no GPU'
    HWSIM_MEMORY_MIB=300 doctor 1
    has out 'out of memory'
    doctor 1 --ffmpeg ./nothing
    has out 'cannot find ./nothing'
    printf '#!/bin/sh\nunset LD_PRELOAD\nexec "%s" "$@"\n' "$FFMPEG" >ffmpeg
    chmod +x ffmpeg
    doctor 1 --ffmpeg ./ffmpeg --json
    json out '.ffmpeg.has_cuda and (.ffmpeg.reached | not) and (.works | not)'
}

test_a_full_card_is_not_said_to_lack_codecs_or_the_plugin() {
    need_simulator
    HWSIM_MEMORY_MIB=300 doctor 1
    for text in 'NVDEC    unknown' 'NVENC    unknown' 'plugin   reaches it' 'server   not tried' ',wait=60s.'; do
        has out "$text"
    done
    equal "$(grep -c ^Problem out)" 1
    HWSIM_MEMORY_MIB=300 doctor 1 --json
    json out '.ffmpeg.reached and (.gpus[0] | .nvdec == [] and (.codecs_known | not) and .server_works == null)'
    HWSIM_SESSION_CAP=0 HWSIM_FAIL=cuvidGetDecoderCaps=2 doctor 0
    has out 'NVDEC    unknown'
    has out 'NVENC    unknown'
    lacks out 'decodes no codec'
    hwslim status --json >status.json
    json status.json '[.failures | .. | numbers] | add == 0'
}

test_min_free_works_on_a_mig_slice_and_an_integrated_gpu() {
    need_simulator
    HWSIM_MIG=1 HWSIM_MEMORY_MIB=2000 doctor 0 --json
    json out '.ffmpeg.reached and (.gpus[0] | (.uuid | startswith("MIG-")) and .total_bytes == 2000 * 1048576)'
    HWSIM_MIG=1 HWSIM_MEMORY_MIB=2000 exits nonzero hwslim -o min_free=3GiB "$STANDIN" ffmpeg
    has err 'only 2000 MiB in all'
    HWSIM_INTEGRATED=1 HWSIM_FAIL=nvmlDeviceGetMemoryInfo=3 exits 0 hwslim -o min_free=1MiB "$STANDIN" ffmpeg
    HWSIM_FAIL=nvmlDeviceGetMemoryInfo=3 exits nonzero hwslim -o min_free=1MiB "$STANDIN" ffmpeg
    has err 'NVML is installed, but has no memory figures'
}

test_a_wrapper_is_looked_through() {
    hwslim wrap app --ffmpeg "$FFMPEG" -o report=own.json >/dev/null
    doctor 0 --ffmpeg app/bin/ffmpeg --json
    json out ".ffmpeg.reached and .ffmpeg.path == \"$FFMPEG\""
    [ ! -e own.json ]
}

# An empty file in a library's place hides any real one further down the search path.
test_missing_driver_libraries_are_named() {
    need_simulator
    mkdir broken
    touch broken/libnvcuvid.so.1
    LD_LIBRARY_PATH=$PWD/broken:$LD_LIBRARY_PATH doctor 1
    has out "add 'video' to the container's NVIDIA_DRIVER_CAPABILITIES"
    touch broken/libcuda.so.1
    LD_LIBRARY_PATH=$PWD/broken:$LD_LIBRARY_PATH doctor 1
    has out 'no usable NVIDIA driver'
    LD_LIBRARY_PATH=$PWD/broken:$LD_LIBRARY_PATH exits 1 "$CHECK/examples/own_kernel"
    has err 'No usable NVIDIA driver'
}
