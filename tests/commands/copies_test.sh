# shellcheck shell=bash
# Which uploads and downloads of an ffmpeg go through page-locked buffers.

# round_trips SIZE FORMAT [PROGRAM]...: two filters upload at once, and the pictures come back whole.
round_trips() {
    local source=(-f lavfi -i "testsrc2=s=$1:r=10:d=1,format=$2") trip=hwupload_cuda,hwdownload,format=$2
    "${FF[@]}" "${source[@]}" -f framemd5 - | grep '^0,' >right
    "${@:3}" "${FF[@]}" "${source[@]}" "${source[@]}" -map 0 -vf "$trip" -f framemd5 one -map 1 -vf "$trip" -f framemd5 two
    equal "$(grep '^0,' one)" "$(cat right)"
    equal "$(grep '^0,' two)" "$(cat right)"
}

# Makes the simulated copies last long enough to meet. round_trips of NV12 then makes 80.
overlap() {
    ffmpeg_is 70 || skip "before 7.0, ffmpeg runs all its filters on one thread"
    export HWSIM_COPY_US=20000
}

test_small_and_large_planes_come_back_whole() {
    round_trips 334x188 yuv420p hwslim
    round_trips 2560x1440 p010le hwslim
}

test_copies_that_overlap_are_staged() {
    need_simulator
    overlap
    round_trips 320x180 nv12 hwslim
    [ "$(logged ^pageable)" -lt 80 ]
    has "$HWSIM_LOG" 'exit: contexts=0 objects=0'
}

test_a_lone_stream_is_left_to_the_driver() {
    need_simulator
    hwslim "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    equal "$(logged '^pageable: download')" 60
}

test_another_programs_copies_are_left_alone() {
    need_simulator
    overlap
    round_trips 320x180 nv12 hwslim bash -c 'exec -a player "$@"' -
    equal "$(logged ^pageable)" 80
}
