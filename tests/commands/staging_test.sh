# shellcheck shell=bash
# Uploads and downloads through page-locked buffers.

# round_trip SIZE FORMAT [PROGRAM]...: two filters upload at once, and the pictures come back whole.
round_trip() {
    local source=(-f lavfi -i "testsrc2=s=$1:r=5:d=0.6,format=$2") trip=hwupload_cuda,hwdownload,format=$2
    "${FF[@]}" "${source[@]}" -f framemd5 - | grep '^0,' >right
    "${@:3}" "${FF[@]}" "${source[@]}" -vf "$trip" -f framemd5 one "${source[@]}" -map 1 -vf "$trip" -f framemd5 two
    equal "$(grep '^0,' one)" "$(cat right)"
    equal "$(grep '^0,' two)" "$(cat right)"
}

test_planes_of_one_band_and_of_several_come_back_whole() {
    round_trip 334x188 yuv420p hwslim
    round_trip 1920x1080 nv12 hwslim
    round_trip 3840x2160 p010le hwslim
}

test_the_driver_is_handed_no_ordinary_memory() {
    need_simulator
    round_trip 320x180 nv12 hwslim
    equal "$(logged ^pageable)" 0
    has "$HWSIM_LOG" 'exit: contexts=0 objects=0'
    round_trip 320x180 nv12
    equal "$(logged '^pageable: upload') $(logged '^pageable: download')" '12 12'
}

test_without_page_locked_memory_the_driver_copies_as_before() {
    need_simulator
    HWSIM_FAIL=cuMemHostAlloc:1- round_trip 320x180 nv12 hwslim
    equal "$(logged ^pageable)" 24
}

test_another_programs_copies_are_left_alone() {
    need_simulator
    round_trip 320x180 nv12 hwslim bash -c 'exec -a player "$@"' -
    equal "$(logged ^pageable)" 24
}
