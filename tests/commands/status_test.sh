# shellcheck shell=bash

# Jobs must be gone before their folder is removed, and unshare does not pass SIGTERM on.
trap '{ kill -KILL $(jobs -p) || :; wait; } 2>/dev/null' EXIT

# Names that would drive a terminal, forge a line, or break out of a string.
AWKWARD=($'alone \e[2J\nforged' $'capped "\\"} 1\r' $'c1 \xc2\x9b31m' $'bidi \xe2\x80\xaegpj.exe'
    $'latin \xfc' $'latin \xf6' 'Tür 前門' '%s%n')

# status CONDITION
status() {
    hwslim status --json >status.json
    json status.json "$1"
}

# await_status CONDITION
await_status() {
    # shellcheck disable=SC2016
    eventually bash -c '"$0" status --json | jq -e "$1"' "$HWSLIM_BIN" "$1"
}

# fake_jobs NAME...: they run until the test ends, on the first GPU.
fake_jobs() {
    local uuid
    uuid=$(hwslim status --json | jq -r '.gpus[0].uuid')
    : >ready
    "$CHECK/helpers/fake_jobs" "$uuid" "$@" >ready &
    eventually test -s ready
}

need_promtool() {
    command -v promtool >/dev/null || skip "no promtool on PATH; it comes with Prometheus"
}

# Whether a file is UTF-8 with no control characters but line feeds, and no bidi overrides.
is_plain_text() {
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
    ! LC_ALL=C grep -aP '[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]' "$1" | cat -v | grep . ||
        fail "control characters in $1"
}

test_with_no_jobs_it_shows_the_gpus_and_leaves_no_trace() {
    export HWSIM_GPUS=2 HWSIM_MEMORY_MIB=4096
    exits 0 hwslim status
    has out 'GPU 0: '
    has out "No job is running with the runtime folder $HWSLIM_RUNTIME_DIR"
    status '.format_version == 1 and .jobs == [] and .failures.recent == [] and .failures.capped == 0'
    status '.gpus[0] | .free_bytes > 0 and .free_bytes <= .total_bytes and (.uuid | length) == 40'
    ! on_simulator || status '[.gpus[] | [.index, .total_bytes / 1048576]] == [[0, 4096], [1, 4096]]'
    [ ! -e "$HWSLIM_RUNTIME_DIR" ]
}

test_it_does_not_start_cuda() {
    LD_DEBUG=libs exits 0 hwslim status
    has err libnvidia-ml.so.1
    on_simulator || return 0 # The real NVML may load libcuda for itself.
    lacks err 'find library=libcuda'
}

test_jobs_are_shown_without_nvml() {
    need_simulator
    fake_jobs door
    mkdir broken && : >broken/libnvidia-ml.so.1
    export LD_LIBRARY_PATH=$PWD/broken
    exits 0 hwslim status
    has out 'unknown without NVML'
    grep -q '^? .* 296MiB .* door$' out
    status '.gpus == [] and .nvml == false and .jobs[0].name == "door"'
}

test_the_table_marks_what_is_estimated_or_unknown() {
    fake_jobs cam10 cam9 encoder served unseen 'alone: it uses libnpp'
    hwslim status -v | sed -E 's/^0 +[0-9]+ +[56]min/0 PID AGE/' | tr -s ' ' >out
    has out 'jobs: 6, NVENC sessions: 1'
    has out 'GPU PID AGE CURRENT PEAK CAP SAVED NVDEC NVENC SERVER NAME'
    has out '0 PID AGE 296MiB 302MiB - 280MiB 1 0 no cam9'
    has out '0 PID AGE ~346MiB ~352MiB 360MiB 280MiB 1 1 no encoder'
    has out ' context 260MiB, decoders 20MiB, frames 16MiB, encoders ~50MiB'
    has out '~ includes an estimate'
    has out '0 PID AGE ? ? - ? 1 0 no unseen'
    has out ' yes served'
    has out ' not on the server: alone: it uses libnpp'
    equal "$(grep -o 'cam[0-9]*' out | xargs)" 'cam9 cam10'
}

test_json_marks_what_is_estimated_or_unknown() {
    fake_jobs alone capped encoder served unseen
    status '.gpus[0] | .jobs == 5 and .decoders == 5 and .sessions == 1'
    status '[.jobs[].estimated] == [false, false, true, false, false]'
    status '[.jobs[].server] == [false, false, false, true, false]'
    status '[.jobs[].server_note] == ["alone", null, null, null, null]'
    status '.jobs[0] | .current_bytes == 296 * 1048576 and .limit_bytes == null and .age_seconds >= 300'
    status '.jobs[2] | .limit_bytes == 360 * 1048576 and .kinds.frames.estimated == false and
        .kinds.encoders == {current_bytes: 52428800, peak_bytes: 52428800, estimated: true}'
    status '.jobs[4] | [.current_bytes, .peak_bytes, .saved_bytes, .kinds.frames.current_bytes] == [null, null, null, null]'
    status '.failures | .capped == 1 and .refused == 0 and [.recent[] | .kind, .cause] == ["capped", "capped"]'
}

test_metrics_have_a_series_for_each_job_and_none_for_the_unknown() {
    fake_jobs twin twin encoder unseen capped "${AWKWARD[@]}"
    hwslim status --prometheus | sed 's/,gpu_uuid="[^"]*"//' >out
    has out 'hwslim_jobs 13'
    has out 'hwslim_job_memory_bytes{name="twin",index="0"} 310378496'
    has out 'hwslim_job_memory_bytes{name="twin",index="1"} 310378496'
    has out 'hwslim_job_memory_bytes{name="latin ?",index="1"}'
    has out 'hwslim_job_memory_bytes{name="capped \"\\\"} 1?",index="0"}'
    has out 'hwslim_job_memory_estimated{name="encoder",index="0"} 1'
    has out '{name="encoder",index="0",kind="encoders",estimated="1"} 52428800'
    has out 'hwslim_gpu_encoder_sessions{gpu="0"} 1'
    has out 'hwslim_failures_total{kind="capped"} 2'
    has out 'hwslim_failures_total{kind="refused"} 0'
    lacks out 'hwslim_job_memory_bytes{name="unseen"'
    equal "$(grep -c '^hwslim_job_memory_limit_bytes' out)" 1
    equal "$(grep -v '^#' out | sed 's/ [^ ]*$//' | sort | uniq -d)" ''
}

test_promtool_accepts_the_metrics() {
    need_promtool
    hwslim status --prometheus | promtool check metrics
    fake_jobs twin twin encoder served unseen "${AWKWARD[@]}"
    hwslim status --prometheus | promtool check metrics
}

test_names_stay_text() {
    fake_jobs "${AWKWARD[@]}"
    for format in --verbose --json --prometheus; do
        hwslim status $format >out
        is_plain_text out
        has out 'Tür 前門'
        has out '%s%n'
        equal "$(grep -c '^forged' out)" 0
    done
    status '[.jobs[].name] | contains(["alone \u001b[2J\nforged", "c1 \u009b31m", "bidi \u202egpj.exe", "latin \ufffd"])'
}

test_watch_follows_the_jobs() {
    "$HWSLIM_BIN" status --watch --interval 100ms >table &
    "$HWSLIM_BIN" status --json --interval 0.1 >stream &
    eventually grep -q 'No job' table
    eventually grep -q '"jobs": \[\]' stream
    fake_jobs door
    eventually grep -q ' door$' table
    eventually grep -q '"door"' stream
    is_plain_text table
}

test_watch_redraws_a_terminal_and_fits_it() {
    command -v script >/dev/null || skip "no script(1) to make a terminal"
    fake_jobs camera{1..40}
    SHELL=/bin/sh script -qec "stty rows 20; exec '$HWSLIM_BIN' status --interval 100ms" /dev/null >screen &
    eventually awk '/Failures/ { n++ } END { exit n < 2 }' screen
    has screen $'\e[H\e[JGPU 0'
    has screen ' more'
    [ "$(sed '/Failures/q' screen | wc -l)" -lt 20 ]
}

test_watch_ends_when_nobody_reads() {
    exits 1 timeout 60 sh -c "exec '$HWSLIM_BIN' status --watch >/dev/full"
    has err 'cannot write'
}

test_bad_usage_is_explained() {
    exits 0 hwslim status --help
    has out --prometheus
    exits 2 hwslim status --json --prometheus
    exits 2 hwslim status --prometheus --watch
    has err 'timer'
    exits 2 hwslim status --interval 0
    has err '100ms to 1h'
    exits 2 hwslim status --watch 5
    has err '--interval'
    exits 2 hwslim status --jsno
    touch "$HWSLIM_RUNTIME_DIR"
    exits 1 hwslim status --prometheus
    has err "cannot read the runtime folder $HWSLIM_RUNTIME_DIR"
    [ ! -s out ]
}

test_a_program_named_status_can_still_be_run() {
    printf '#!/bin/sh\necho "mine $*"\n' >status
    chmod +x status
    equal "$(PATH=$PWD:$PATH hwslim -- status --json)" 'mine --json'
}

# camera COUNT [OPTION...]: starts one, and waits until that many jobs are decoding.
camera() {
    "$HWSLIM_BIN" "${@:2}" "${CAMERA[@]}" &
    await_decoding "$1"
}

await_decoding() {
    await_status "[.jobs[] | select(.decoders == 1 and .kinds.frames.current_bytes > 0)] | length == $1"
}

test_running_jobs_are_shown_and_a_killed_one_is_not() {
    camera 1
    local first=$!
    camera 2 -o 'name=Front door,max_memory=1GiB'
    status "[.jobs[] | .name, .pid, .limit_bytes] == [\"Front door\", $!, 1073741824, \"h264.mp4\", $first, null]"
    status '.gpus[0].jobs == 2 and .gpus[0].decoders == 2 and .jobs[0].gpu_uuid == .gpus[0].uuid'
    status 'all(.jobs[]; .current_bytes == ([.kinds[].current_bytes] | add) and .peak_bytes >= .current_bytes and
        .kinds.context.current_bytes > 0 and .kinds.decoders.peak_bytes > 0 and .saved_bytes > 0 and
        .kinds.encoders.peak_bytes == 0 and .server == false and .other_pid_namespace == false)'
    hwslim status -v >out
    lacks out 'frames 0MiB'
    kill -STOP $first
    status '.jobs | length == 2'
    kill -KILL $first
    exits 137 wait $first
    status '[.jobs[].name] == ["Front door"] and .failures.recent == []'
    kill $!
    exits 255 wait $!
    status '.jobs == []'
}

test_an_encoders_sessions_are_counted_and_its_memory_is_an_estimate() {
    need_nvenc
    "$HWSLIM_BIN" "${FF[@]}" -re -stream_loop -1 -i "$CLIP" -c:v h264_nvenc -f null - -c:v h264_nvenc -f null - &
    await_status '.gpus[0].sessions == 2 and (.jobs[0] | .sessions == 2 and .estimated and .kinds.encoders.estimated)'
    hwslim status >out
    grep -q '~[0-9]*MiB .* h264.mp4$' out
}

test_failures_are_counted_with_their_causes() {
    local job=("${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -) total
    total=$(hwslim status --json | jq '.gpus[0].total_bytes')
    hwslim -o name=fine "${job[@]}"
    exits nonzero hwslim -o name=small,max_memory=64MiB "${job[@]}"
    exits nonzero hwslim -o "name=greedy,min_free=$((total + 1)),wait=0" "${job[@]}"
    status '.jobs == [] and (.failures | [.refused, .capped, .out_of_memory, .other] == [1, 1, 0, 0])'
    status '[.failures.recent[] | .kind, .name] == ["refused", "greedy", "capped", "small"]'
    status '.failures.recent | (.[0].cause | contains("min_free")) and (.[1].cause | contains("max_memory"))'
    hwslim status >out
    has out 'Failures: 1 refused, 1 capped, 0 out of memory'
    has out 'ago, capped: small: '
}

test_a_full_gpu_and_the_session_cap_are_counted() {
    need_simulator
    HWSIM_MEMORY_MIB=100 exits nonzero hwslim "${CAMERA[@]}"
    HWSIM_SESSION_CAP=1 exits nonzero hwslim "${FF[@]}" -i "$CLIP" -c:v h264_nvenc -f null - -c:v h264_nvenc -f null -
    status '.failures | [.refused, .capped, .out_of_memory, .other] == [0, 0, 1, 1]'
    status '.failures.recent[0].cause | contains("session")'
}

test_a_urls_credentials_are_stored_nowhere() {
    # The job is refused before it opens its input, and would not be allowed to connect.
    exits nonzero hwslim -o max_memory=64MiB,report=report.json "${FF[@]}" -init_hw_device cuda -protocol_whitelist file \
        -i 'rtsp://admin:hunter2@127.0.0.1:8554/door?token=sesame' -f null -
    status '[.failures.recent[].name] == ["127.0.0.1:8554/door"]'
    equal "$(cat report.json "$HWSLIM_RUNTIME_DIR"/status-* | grep -ac 'admin\|hunter2\|sesame')" 0
}

# As in containers: each job is process 1, and sees the folder under another name.
test_jobs_in_other_namespaces_are_told_apart() {
    local contain=(unshare --mount --pid --mount-proc --kill-child) jobs=()
    "${contain[@]}" true 2>/dev/null || skip "cannot make namespaces"
    mkdir -m 1777 run inside
    # shellcheck disable=SC2016
    contain+=(env HWSLIM_RUNTIME_DIR="$PWD/inside" sh -c 'mount --bind -o "$0" run inside && exec "$@"')
    for _ in 1 2; do
        "${contain[@]}" rw "$HWSLIM_BIN" "${CAMERA[@]}" &
        jobs+=($!)
    done
    await_decoding 2
    status '[.jobs[] | .pid, .other_pid_namespace] == [1, true, 1, true]'
    "${contain[@]}" ro "$HWSLIM_BIN" status >out
    equal "$(grep -c '^0 *1\* .* h264.mp4$' out)" 2
    kill -KILL "${jobs[0]}"
    await_status '.jobs | length == 1'
}

test_a_full_runtime_folder_does_not_hurt_a_job() {
    unshare --mount true 2>/dev/null || skip "cannot make namespaces"
    mkdir run
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount -t tmpfs -o size=4k none run; head -c 4096 /dev/zero >run/filler
        "$0" "$@" >slim.md5; "$0" -o max_memory=64MiB "$@" || echo $? >capped; "$0" status --json >status.json' \
        "$HWSLIM_BIN" "${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f framemd5 -
    equal "$(grep -c '^0,' slim.md5)" 30
    [ "$(kill -l "$(cat capped)" 2>/dev/null)" != BUS ]
    json status.json '.jobs == [] and .skipped_records == 0'
}

test_users_see_each_others_jobs_and_write_only_their_own_files() {
    local other=(setpriv --reuid 65534 --regid 65534 --clear-groups env -u HWSIM_LOG -u HWSIM_LEDGER)
    "${other[@]}" "$HWSLIM_BIN" "$FFMPEG" -version &>/dev/null || skip "needs root, and a build that others can run"
    chmod 755 .
    umask 077
    camera 1 -o name=mine
    "${other[@]}" "$HWSLIM_BIN" -o name=theirs "${CAMERA[@]}" &
    await_decoding 2
    "${other[@]}" "$HWSLIM_BIN" status --json >seen.json
    json seen.json '[.jobs[] | .name, .uid] == ["mine", 0, "theirs", 65534]'

    "${other[@]}" install -m 666 /dev/null run/status-failures-0-0
    exits nonzero hwslim -o max_memory=64MiB "${CAMERA[@]}"
    exits nonzero "${other[@]}" "$HWSLIM_BIN" -o max_memory=64MiB "${CAMERA[@]}"
    status '.failures | .capped == 2 and [.recent[].uid] == [65534, 0]'
    [ ! -s run/status-failures-0-0 ]
}
