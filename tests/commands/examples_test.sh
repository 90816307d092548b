# shellcheck shell=bash

test_transcode_makes_a_playable_file() {
    for file in "$CLIP" ${SAMPLES:+"$SAMPLES"/*1080*}; do
        [ "$file" = "$CLIP" ] || ! on_simulator || continue
        HWSIM_NO_NVENC=1 exits 0 "$CHECK/examples/transcode" "$file" out.mp4 libx264
        cat out
        equal "$(pictures out.mp4 | wc -l)" "$(pictures "$file" | wc -l)"
        on_simulator || "$FFMPEG" -i out.mp4 -i "$file" -lavfi '[0]settb=1,setpts=N[a];[1]settb=1,setpts=N[b];[a][b]psnr' -f null - 2>&1 |
            grep -E 'average:(3[3-9]|[4-9][0-9])'
    done
}

test_transcode_keeps_the_colours_and_the_aspect() {
    "${FF[@]}" -i "$CLIP" -c copy -bsf:v h264_metadata=video_full_range_flag=1:matrix_coefficients=1:sample_aspect_ratio=4/3 in.mp4
    HWSIM_NO_NVENC=1 "$CHECK/examples/transcode" in.mp4 out.h264 libx264
    exits nonzero "$FFMPEG" -i out.h264
    has err '(pc, bt709'
    has err 'SAR 4:3'
}

test_transcode_uses_nvenc_or_says_that_there_is_none() {
    if on_simulator; then
        exits 0 "$CHECK/examples/transcode" "$CLIP" out.mp4
        has out '30 frames, encoded by h264_nvenc'
        equal "$(pictures out.mp4)" "$("${FF[@]}" -hwaccel cuda -i "$CLIP" -pix_fmt yuv420p -f framemd5 - | grep ^0,)"
    fi
    HWSIM_NO_NVENC=1 "$CHECK/examples/transcode" "$CLIP" out.mp4 >out 2>&1 || :
    grep -E 'transcode: The GPU has no NVENC|encoded by h264_nvenc' out
}

test_many_encoders_share_a_context() {
    HWSIM_SESSION_CAP=8 exits 0 "$CHECK/examples/many_encoders"
    equal "$(grep -c ': 30 packets' out)" 16
    has out '16 devices share one context'
    ! on_simulator || equal "$(grep -c h264_nvenc out)" 8
}

test_own_kernel_runs() {
    exits 0 "$CHECK/examples/own_kernel"
    has out '16 became 239, with a stack of 0 bytes'
}

test_frames_in_flight_makes_the_negative() {
    "$CHECK/examples/frames_in_flight" "$CLIP" >got.yuv
    "${FF[@]}" -i "$CLIP" -vf 'geq=lum=255-p(X\,Y):cb=p(X\,Y):cr=p(X\,Y):i=n' -f rawvideo expected.yuv
    cmp got.yuv expected.yuv
}

test_texture_to_bgr_is_not_sheared() {
    "$CHECK/examples/texture_to_bgr" >out 2>&1 || :
    ! grep -q 'built without clang or nvcc' out || skip "built without the conversion kernel"
    has out 'B=200 G=99 R=76'
}
