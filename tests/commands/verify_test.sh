# shellcheck shell=bash
# hwslim doctor --verify

export HWSIM_CODECS=1

# verify STATUS ARGS...
verify() {
    exits "$1" hwslim doctor --ffmpeg "$FFMPEG" --verify "${@:2}"
}

verdicts_are() {
    json out "[.gpus[0].verification.checks[].verdict] == $1"
}

passes() {
    find . -name 'verified-*' | wc -l
}

# Whether server=auto takes an NVENC job to the server.
is_forwarded() {
    hwslim -o server=auto,report=auto.json "${FF[@]}" -i "$CLIP" -frames:v 2 -c:v h264_nvenc -f null - 2>/dev/null
    hwslim server stop --wait 2>/dev/null
    jq .on_server auto.json
}

test_it_passes_and_shows_nothing_private_alone() {
    HWSIM_NVENC_STACK=96 verify 0 --json
    json out '.verified and .ffmpeg.path == null and (.gpus[0] | .uuid == null and (.verification |
        .passed and ([.checks[:2][] | .name, .verdict] == ["decoding", "same", "scaling", "same"]) and
        all(.checks[:2][].memory_bytes; .stock > .hwslim and .hwslim > 0 and .stock > .server and .server > 0)))'
    lacks out GPU-
    lacks out /
    ! hwslim server status || fail "a server is left"
    on_simulator || return 0
    verdicts_are '["same", "same", "same", "same"]'
    json out '.gpus[0].verification | .remembered and all(.checks[2:][]; .stack_used == 96)'
    equal "$(is_forwarded)" true
    rm -r "$HWSLIM_RUNTIME_DIR"
    equal "$(is_forwarded)" true
}

test_a_corrupted_packet_fails_and_withdraws_the_pass() {
    need_simulator
    equal "$(is_forwarded)" false
    verify 0
    has out 'The pass is remembered'
    HWSIM_CORRUPT_FORWARDED=1 verify 1 --json
    verdicts_are '["same", "same", "different", "different"]'
    json out '(.verified | not) and (.gpus[0].verification.checks[2].detail | test("^server: 1 of stock.s 4[89] checksums"))'
    equal "$(passes) $(is_forwarded)" '0 false'
}

test_an_encoder_that_does_not_repeat_itself_is_no_difference() {
    need_simulator
    HWSIM_UNREPEATABLE=1 verify 0 --json
    verdicts_are '["same", "same", "unrepeatable", "unrepeatable"]'
    equal "$(passes)" 0
}

test_without_nvenc_it_passes_and_says_so() {
    need_simulator
    HWSIM_NO_NVENC=1 HWSIM_GPUS=2 exits 0 hwslim -o device=1 doctor --ffmpeg "$FFMPEG" --verify
    has out 'There is no NVENC to try'
    has out 'Verification passed'
    equal "$(passes) $(logged '^decoder') $(grep -c "one job's output" out)" '0 6 1'
}

test_it_leaves_running_jobs_their_memory_and_sessions() {
    need_simulator
    HWSIM_MEMORY_MIB=700 verify 1 --json
    verdicts_are '["not_run", "not_run", "not_run", "not_run"]'
    equal "$(logged ^decoder)" 0
    export HWSIM_SESSION_CAP=1
    "$HWSLIM_BIN" -o server=1 "${FF[@]}" -re -stream_loop -1 -i "$CLIP" -c:v h264_nvenc -f null - -progress progress 2>job.err &
    eventually grep -q '^frame=[1-9]' progress
    verify 1
    has out 'NVENC could not be asked'
    kill $!
    exits 255 wait $!
    equal "$(passes) $(cat job.err)" '0 '
    hwslim server stop --wait
}

test_a_job_that_fails_only_under_hwslim_is_named_without_its_paths() {
    need_simulator
    # shellcheck disable=SC2016
    printf '#!/bin/sh\ncase "$HWSLIM $*" in *server=1*scale_cuda*) echo "$0: no (%s)" >&2; exit 1 ;; esac\nexec "%s" "$@"\n' \
        '/home/someone/x, GPU-a0112233' "$FFMPEG" >'my ffmpeg'
    chmod +x 'my ffmpeg'
    HWSIM_NO_NVENC=1 verify 1 --ffmpeg "$PWD/my ffmpeg" --json
    verdicts_are '["same", "failed"]'
    json out '.gpus[0].verification.checks[1].detail == "server: [...]: no ([...], [...])"'
}

test_an_interrupt_leaves_no_server_and_no_pass() {
    need_simulator
    "$HWSLIM_BIN" doctor --ffmpeg "$FFMPEG" --verify 2>doctor.err &
    eventually grep -q ^encoder "$HWSIM_LOG"
    kill $!
    exits 143 wait $!
    equal "$(passes) $(find "$HWSLIM_RUNTIME_DIR" -mindepth 1 -type d | wc -l)" '0 0'
    exits 0 hwslim -o min_free=80GiB,wait=0 "$STANDIN" ffmpeg
}
