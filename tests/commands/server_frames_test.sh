# shellcheck shell=bash
# Whatever goes through the server comes out as stock's does.
# shellcheck source=tests/commands/server.sh
. "$CHECK/server.sh"

# With a thread for each of many cores, stock asks for too many surfaces and decodes in software.
HWACCEL=(-threads 2 -hwaccel cuda)

offers() {
    "$FFMPEG" -hide_banner "-$1" >offered
    grep -q " $2 " offered
}

test_every_clip_gives_the_same_frames() {
    for clip in "$CHECK"/clips/*.*; do
        # FFmpeg does not download the last chroma row of an odd height, and leaves it uninitialised.
        same_on_server "${HWACCEL[@]}" -i "$clip" -vf 'crop=iw:floor(ih/2)*2:0:0'
    done
}

test_frames_that_stay_on_the_gpu_are_the_same() {
    for clip in refs16.mp4 resized.h264 hevc10.mp4 odd.webm; do
        [ ! -e "$CHECK/clips/$clip" ] || same_on_server -threads 2 "${CUDA[@]}" -i "$CHECK/clips/$clip" \
            -vf scale_cuda=160:90:format=nv12,hwdownload,format=nv12
    done
    same_on_server -threads 4 "${DECODE[@]}"
    same_on_server -stream_loop 2 "${DECODE[@]}"
    ! ffmpeg_is 60 || same_on_server -hwaccel_flags +unsafe_output "${DECODE[@]}"
}

test_samples_give_the_same_frames() {
    [ -n "$SAMPLES" ] || skip "set SAMPLES to a folder of clips"
    for clip in "$SAMPLES"/*; do
        # Concealment differs between stock's own runs.
        [[ $clip == *.md || $clip == *LOST* ]] || same_on_server "${HWACCEL[@]}" -i "$clip"
    done
}

test_cuvid_decoders_give_the_same_frames() {
    local pair
    # Not resized.h264: at a change of size, FFmpeg reads its queued frames from the new decoder.
    for pair in h264:h264.mp4 h264:refs16.mp4 hevc:hevc10.mp4 hevc:fast.mp4 vp9:vp9.webm mpeg2:mpeg2.ts; do
        # The simulator's parser knows only H.264.
        if [[ -e $CHECK/clips/${pair#*:} && (-n $ON_GPU || $pair == h264:*) ]]; then
            same_on_server -c:v "${pair%:*}_cuvid" -i "$CHECK/clips/${pair#*:}"
        fi
    done
    same_on_server -c:v h264_cuvid "${DECODE[@]}"
    same_on_server -c:v h264_cuvid -surfaces 20 -deint adaptive -resize 160x96 -i "$CHECK/clips/interlaced.mp4"
}

test_uploads_and_downloads_keep_every_format() {
    for format in nv12 yuv420p yuv444p p010le bgr0; do
        same_on_server -f lavfi -i "testsrc2=s=322x182:d=0.2,format=$format" -vf "hwupload_cuda,hwdownload,format=$format"
    done
    # A plane of several bands.
    same_on_server -f lavfi -i testsrc2=s=3840x2160:d=0.04,format=p010le -vf hwupload_cuda,hwdownload,format=p010le
}

# The simulator runs only scale_cuda's kernels, so there the launches are compared instead.
same_filtering() {
    if ! on_simulator; then
        same_on_server "$@"
        return
    fi
    HWSIM_TRACE=1 run_both "$@"
    grep '^launch' "$HWSIM_LOG" >launches || fail "no kernel ran in $*"
    sed -i '/^launch/d' "$HWSIM_LOG"
    local half=$(($(wc -l <launches) / 2))
    cmp -s <(head -n $half launches) <(tail -n "+$((half + 1))" launches) || fail "the launches differ: $*"
}

test_every_cuda_filter_gives_the_same_frames() {
    local filter tried='hwupload_cuda overlay_cuda' source=(-t 0.3 "${CUDA[@]}" -i "$CHECK/clips/interlaced.mp4")
    for filter in scale_cuda=200:120:interp_algo={nearest,bilinear,bicubic,lanczos} yadif_cuda=1 bwdif_cuda=1 \
        thumbnail_cuda=3 bilateral_cuda=window_size=5:sigmaS=3:sigmaR=40 colorspace_cuda=range=pc \
        chromakey_cuda=green:0.2:0.1 pad_cuda=400:240:16:8:red transpose_cuda=clock; do
        offers filters "${filter%%=*}" || continue
        tried+=" ${filter%%=*}"
        case $filter in
        chromakey*) same_filtering "${source[@]}" -vf "$filter,hwdownload,format=yuva420p" ;;
        # With subsampled chroma its threads race for each sample, so stock does not repeat itself.
        bilateral*) same_filtering "${source[@]}" -vf "scale_cuda=format=yuv444p,$filter,hwdownload,format=yuv444p" ;;
        colorspace*) same_filtering "${source[@]}" -vf "setrange=tv,$filter,hwdownload,format=nv12" ;;
        *) same_filtering "${source[@]}" -vf "$filter,hwdownload,format=nv12" ;;
        esac
    done
    same_filtering "${source[@]}" -filter_complex \
        'split[a][b];[b]scale_cuda=96:64[c];[a][c]overlay_cuda=16:16,hwdownload,format=nv12'
    offers filters scale_cuda
    awk '$2 ~ /_cuda$/ { print $2 }' offered | while read -r filter; do
        [[ " $tried " == *" $filter "* ]] || echo "not tried: $filter"
    done
}

test_a_build_with_libav_linked_in_gives_the_same_frames() {
    [ -n "$FFMPEG_STATIC" ] || skip "set FFMPEG_STATIC"
    FF[0]=$FFMPEG_STATIC
    same_on_server "${DECODE[@]}"
    same_on_server -c:v h264_cuvid "${DECODE[@]}"
    same_on_server -i "$CLIP" -vf "format=nv12,hwupload_cuda,$SCALE"
    for clip in "$CHECK"/clips/{refs16.mp4,camera.mp4,interlaced.mp4,resized.h264} ${SAMPLES:+"$SAMPLES"/*264}; do
        [[ $clip == *LOST* ]] || same_on_server "${HWACCEL[@]}" -i "$clip"
    done
}

test_several_inputs_and_contexts_of_one_job_give_the_same_frames() {
    local input=(-hwaccel_device 0 "${CUDA[@]}" -i "$CLIP")
    same_on_server "${input[@]}" "${input[@]}" "${input[@]}" \
        -filter_complex "[0]${SCALE}[a];[1]${SCALE}[b];[2]${SCALE}[c];[a][b][c]hstack=3"
    servers_show 'length == 1'
}
