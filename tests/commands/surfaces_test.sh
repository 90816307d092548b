# shellcheck shell=bash
# Decoders that grow: the same frames from fewer surfaces.

grew() {
    json report.json '.decoders != [] and all(.decoders[]; .surfaces_used <= .surfaces_asked) and
        any(.decoders[]; .surfaces_used > 1 and .surfaces_used < .surfaces_asked)'
}

FILTER=()

# check_clip NAME [CUVID_DECODER]
check_clip() {
    local file=$CHECK/clips/$1
    [ -e "$file" ] || skip "the ffmpeg that made the clips has no encoder for $1"
    same_output -threads 1 -hwaccel cuda -i "$file" "${FILTER[@]}"
    grew
    same_output -threads 4 -hwaccel cuda -i "$file" "${FILTER[@]}"
    grew
    # The simulator parses only H.264.
    if [ $# = 2 ] && { [ "$2" = h264 ] || ! on_simulator; }; then
        same_output -c:v "$2_cuvid" -i "$file"
        json report.json '.decoders != []'
    fi
}

test_h264() { check_clip h264.mp4 h264; }
test_h264_with_16_references_and_a_pyramid() { check_clip refs16.mp4 h264; }
test_h264_interlaced() { check_clip interlaced.mp4 h264; }
test_hevc_10_bit() { check_clip hevc10.mp4 hevc; }
test_vp9() { check_clip vp9.webm vp9; }
test_mpeg2() { check_clip mpeg2.ts mpeg2; }

# FFmpeg does not download an odd height's last row of chroma, which leaves whatever was in memory.
test_an_odd_size() {
    FILTER=(-vf crop=iw:ih-1:0:0:exact=1)
    check_clip odd.webm vp9
}

test_a_change_of_resolution() {
    check_clip resized.h264
    json report.json '[.decoders[].width] | unique == [192, 320]'
}

# As many as the stream's references and its next picture need, which is fewer than FFmpeg names.
test_a_surface_is_reused_once_it_is_read_and_no_reference() {
    local threads
    [ -e "$CHECK/clips/fast.mp4" ] || skip "the ffmpeg that made the clips has no libx265"
    for threads in 1 2; do
        same_output -threads $threads -hwaccel cuda -i "$CHECK/clips/camera.mp4"
        json report.json '[.decoders[].surfaces_used] == [2]'
    done
    same_output -threads 1 -hwaccel cuda -i "$CHECK/clips/fast.mp4"
    json report.json '[.decoders[].surfaces_used] == [5]'
}

# Not on a GPU, where blocks that cannot be decoded keep what their surface held before.
test_a_damaged_stream_keeps_its_references() {
    need_simulator
    local name damage
    for name in refs16 hevc10; do
        [ -e "$CHECK/clips/$name.mp4" ] || skip "the ffmpeg that made the clips has no encoder for $name"
        for damage in 'amount=0:drop=eq(mod(n\,13)\,7)' 'amount=if(eq(mod(n\,11)\,5)\,300\,0)'; do
            "${FF[@]}" -i "$CHECK/clips/$name.mp4" -c copy -bsf:v "noise=$damage" damaged.mp4
            same_output -threads 1 -hwaccel cuda -i damaged.mp4
        done
    done
}

test_seeking_and_looping() {
    same_output -ss 0.5 -stream_loop 2 -hwaccel cuda -i "$CLIP"
    grew
    same_output -ss 0.5 -stream_loop 2 -c:v h264_cuvid -i "$CLIP"
    json report.json '.decoders != []'
}

test_deinterlacing_in_the_decoder() {
    same_output -c:v h264_cuvid -surfaces 20 -deint adaptive -i "$CHECK/clips/interlaced.mp4"
    json report.json 'all(.decoders[]; .surfaces_used == .surfaces_asked)'
    # Any -deint leaves the parser to go round all its surfaces, as it does without hwslim.
    same_output -c:v h264_cuvid -deint weave -i "$CHECK/clips/interlaced.mp4"
    json report.json '.decoders[0] | .surfaces_used == .surfaces_asked'
}

test_frames_that_are_handed_out_mapped() {
    local flags=()
    ! ffmpeg_is 60 || flags=(-hwaccel_flags +unsafe_output)
    same_output "${CUDA[@]}" "${flags[@]}" -threads 2 -extra_hw_frames 8 -i "$CLIP" -vf "yadif_cuda,$SCALE"
    grew
    ! on_simulator || has "$HWSIM_LOG" 'decoder: surfaces=1 outputs=1'
}

test_samples() {
    [ -n "$SAMPLES" ] || skip "SAMPLES names no folder of clips"
    local file count=0
    for file in "$SAMPLES"/*; do
        [[ $file != *.md && $file != *.txt ]] || continue
        # FFmpeg conceals damage differently with another number of threads.
        same_output -threads 2 -hwaccel cuda -i "$file"
        json report.json '.decoders != []'
        count=$((count + 1))
    done
    [ $count -gt 0 ]
}

test_fixed_leaves_the_decoder_as_ffmpeg_asks() {
    need_simulator
    hwslim -o decode_surfaces=fixed "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    equal "$(grep ^decoder "$HWSIM_LOG" | uniq | wc -l) $(logged ^reconfigure)" '1 0'
}

test_frame_threads_and_slow_mapping_give_the_same_frames() {
    need_simulator
    HWSIM_MAP_US=3000 same_output -threads 8 "${CUDA[@]}" -i "$CHECK/clips/refs16.mp4" -vf "$SCALE"
    grew
}

test_an_old_driver_keeps_fixed_surfaces() {
    need_simulator
    export HWSIM_DRIVER_VERSION=12040
    same_output -hwaccel cuda -i "$CLIP"
    same_output -c:v h264_cuvid -i "$CLIP"
    equal "$(logged ^reconfigure)" 0
    exits 0 hwslim -v "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    has err 'needs driver 570 (CUDA 12.8) or later, so surfaces are fixed'
    exits nonzero hwslim -o decode_surfaces=grow "${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -
    has err 'Update it, or leave the option out'
}

test_growth_outlasts_a_short_lack_of_memory() {
    need_simulator
    HWSIM_FAIL=cuvidReconfigureDecoder:2-5 same_output -hwaccel cuda -i "$CLIP"
    equal "$(logged ^injected)" 4
}

test_growth_that_stays_impossible_fails_without_a_wrong_picture() {
    need_simulator
    local job=(-threads 1 -hwaccel cuda -i "$CHECK/clips/refs16.mp4" -f framemd5 -)
    "${FF[@]}" "${job[@]}" | cut -d , -f 6 >right
    HWSIM_FAIL=cuvidReconfigureDecoder:7- exits nonzero hwslim "${FF[@]}" "${job[@]}"
    equal "$(grep -c '^hwslim: GPU 0 is out of memory for another surface' err)" 1
    grep '^0,' out | cut -d , -f 6 >got
    [ -s got ]
    exits 1 grep -vxFf right got
}

test_a_live_job_ends_when_its_decoder_gives_up() {
    need_simulator
    "${FF[@]}" -stream_loop 299 -i "$CLIP" -c copy long.mp4
    HWSIM_FAIL=cuvidReconfigureDecoder:2-=999 exits nonzero timeout -s KILL 60 \
        "$HWSLIM_BIN" "${FF[@]}" -re -threads 1 -hwaccel cuda -i long.mp4 -f null -
    has err 'so decoding stops'
    [ $SECONDS -lt 60 ]
}

test_too_many_surfaces_are_blamed_on_the_threads() {
    exits 0 hwslim "${FF[@]}" -threads 16 -hwaccel cuda -i "$CHECK/clips/refs16.mp4" -f null -
    [ -s err ] || skip "this FFmpeg or driver takes the request"
    has err 'Fewer threads would fix it'
}

test_a_decoder_library_that_is_older_than_libcuda_keeps_fixed_surfaces() {
    need_simulator
    HWSIM_DRIVER_RELEASE=550.54.14 same_output -hwaccel cuda -i "$CLIP"
    equal "$(logged ^reconfigure)" 0
    HWSIM_DRIVER_RELEASE=570.86.10 same_output -hwaccel cuda -i "$CLIP"
    grew
    # Without NVML, the library's file name tells.
    mkdir old
    ln -s "$CHECK/helpers/libnvcuvid.so.550.54.14" old/libnvcuvid.so.1
    HWSIM_FAIL=nvmlInit_v2 LD_LIBRARY_PATH=$PWD/old:$LD_LIBRARY_PATH same_output -hwaccel cuda -i "$CLIP"
    json report.json '.decoders == []'
}

test_a_decoder_that_would_outgrow_the_gpu_leaves_the_work_to_software() {
    need_simulator
    "${FF[@]}" -f lavfi -i testsrc2=s=3840x2160:r=24:d=1 -c:v libx264 -preset ultrafast -refs 16 deep.mp4
    export HWSIM_MEMORY_MIB=540
    local job=("${FF[@]}" -threads 2 -hwaccel cuda -i deep.mp4 -s 320x180 -f framemd5 -)
    "${job[@]}" >stock 2>/dev/null
    exits 0 hwslim "${job[@]}"
    equal "$(grep -c ^0, out)" 24
    cmp stock out
    has err 'a 3840x2160 decoder at its full size needs'
    # Where a CUDA filter rules software out, starting small is the only chance, and may be enough.
    HWSIM_MEMORY_MIB=530 exits 0 hwslim "${FF[@]}" -threads 2 "${CUDA[@]}" -i deep.mp4 -frames:v 2 -vf "$SCALE" -f null -
}
