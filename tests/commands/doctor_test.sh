# shellcheck shell=bash

doctor() {
    exits "$1" hwslim doctor --ffmpeg "$FFMPEG" "${@:2}"
}

test_it_measures_contexts_and_tries_ffmpeg() {
    doctor 0 --json
    json out '.works and .ffmpeg.reached and (.gpus[0] | .default_context_bytes > .hwslim_context_bytes and
        .hwslim_context_bytes > 0 and any(.nvdec[]; . == "h264"))'
    on_simulator || return 0
    HWSIM_GPUS=2 HWSIM_CODECS=2 doctor 0
    equal "$(grep -c '527 MiB by default, 263 MiB under hwslim' out)" 2
    grep -qx '  NVENC    h264 hevc' out
}

test_lesser_troubles_come_with_remedies() {
    need_simulator
    HWSIM_NO_NVENC=1 HWSIM_FAIL=nvmlInit_v2 HWSIM_DRIVER_VERSION=12040 HWSIM_CAPABILITY=61 HWSIM_NAME="GeForce MX150" doctor 0
    for text in libx264 "add 'utility'" 'Release 570' 'too old for video under MPS' 'unknown by default'; do
        has out "$text"
    done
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
