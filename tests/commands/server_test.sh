# shellcheck shell=bash
# The server's life, and its jobs' independence of each other.
# shellcheck source=tests/commands/server.sh
. "$CHECK/server.sh"

ONCE=("${FF[@]}" "${DECODE[@]}" -frames:v 3 -f null -)

used_mib() {
    hwslim status --json | jq '.gpus[0] | (.total_bytes - .free_bytes) / 1048576 | round'
}

test_jobs_share_one_context_and_start_no_cuda() {
    start_camera a report=a.json
    first=$!
    start_camera b
    goes_on a
    goes_on b
    servers_show 'length == 1 and .[0].jobs == 2 and .[0].decoders == 2 and .[0].frame_bytes > 0'
    hwslim server status >text
    has text '2 jobs, 2 of 192 places taken'
    hwslim status --json >status.json
    json status.json '[.jobs[] | select(.server and .current_bytes > 0 and .current_bytes < 100e6)] | length == 2'
    if on_simulator; then
        equal "$(logged '^init') $(logged '^create')" '1 1'
        has "$HWSIM_LOG" 'decoder: surfaces=1 '
    fi
    kill $first
    wait $first || :
    json a.json .on_server
}

test_it_is_off_by_default_and_queries_start_none() {
    hwslim "${ONCE[@]}"
    hwslim -o server=1 "$FFMPEG" -version >/dev/null
    hwslim -o server=1 "${FF[@]}" -i "$CLIP" -frames:v 1 -f null -
    exits 1 hwslim server status
    has out 'no server is running'
}

test_a_wrapper_is_all_that_it_takes() {
    PATH=$(dirname "$FFMPEG"):$PATH hwslim wrap wrapped -o server=auto 2>/dev/null
    "$(find wrapped -name ffmpeg)" "${ONCE[@]:1}"
    servers_show 'any(.gpu_uuid)'
}

test_a_server_keeps_nothing_of_the_job_that_started_it() {
    mkdir folder
    # cat ends only when the pipe has no writer left.
    (cd folder && HWSLIM_SERVER_IDLE=1000s hwslim -o server=1 "${ONCE[@]}" 2>&1 7>&1) | timeout 60 cat
    pid=$(servers '.[0].pid')
    equal "$(readlink "/proc/$pid/cwd")" /
    lacks "/proc/$pid/maps" libhwslim-plugin
    [ "$(cut -d ' ' -f 6 "/proc/$pid/stat")" != "$(cut -d ' ' -f 6 /proc/$$/stat)" ] || fail "the same session"
}

test_a_server_does_not_inherit_a_jobs_limits() {
    # Only root can lift a hard limit. Anyone else's job must go without a server.
    (ulimit -t 500 && taskset -c 0 "$HWSLIM_BIN" -o server=auto "${ONCE[@]}")
    hwslim -o server=1 "${ONCE[@]}"
    pid=$(servers '.[0].pid')
    grep -q 'Max cpu time *unlimited *unlimited' "/proc/$pid/limits"
    [ "$(nproc)" = 1 ] || ! grep -x 'Cpus_allowed_list:.0' "/proc/$pid/status"
}

test_a_job_that_waits_for_a_suspended_server_can_be_ended() {
    hwslim -o server=1 "${ONCE[@]}"
    pid=$(servers '.[0].pid')
    kill -STOP "$pid"
    start_camera a
    for _ in $(seq 200); do
        sleep 0.1
        ! find "/proc/$!/fd" -lname 'socket:*' | grep -q . || break
    done
    sleep 0.5
    kill $!
    (eventually is_gone $!) || stuck=1
    kill -CONT "$pid"
    [ -z "${stuck-}" ] && has a.err 'interrupted while waiting for the server'
}

test_a_context_that_cannot_be_entered_is_replaced() {
    need_simulator
    HWSIM_FAIL=cuCtxPushCurrent_v2:30- start_camera a
    ends_with $! a 'has faulted'
    same_on_server "${DECODE[@]}"
}

test_an_idle_server_leaves_and_frees_everything() {
    export HWSLIM_SERVER_IDLE=200ms
    start_camera a
    goes_on a
    pid=$(servers '.[0].pid')
    eventually has_frames a 40
    kill $!
    eventually is_gone "$pid"
    equal "$(find run -type s)" ''
    ! on_simulator || equal "$(used_mib)" 0
}

test_killed_jobs_harm_no_neighbour_and_their_memory_comes_back() {
    start_camera bystander
    goes_on bystander
    for round in 1 2 3 4 5 6 7 8; do
        start_camera "victim$round"
        if ((round % 2)); then goes_on "victim$round"; else sleep "0.$((round / 2))"; fi
        kill -KILL $!
    done
    eventually servers_show '.[0] | .jobs == 1 and .decoders == 1 and .places_taken == 1'
    goes_on bystander
    has_stock_pictures bystander
    kill -KILL %1
    eventually servers_show '.[0].frame_bytes == 0 and .[0].decoders == 0'
}

test_a_stopped_job_holds_up_nobody_and_can_go_on() {
    start_camera a
    stopped=$!
    start_camera b
    goes_on a
    kill -STOP $stopped
    goes_on b
    same_on_server "${DECODE[@]}"
    kill -CONT $stopped
    goes_on a
    has_stock_pictures a
}

test_a_killed_server_ends_its_jobs_and_the_next_job_starts_another() {
    start_camera paced
    paced=$!
    # Always in a call, and in none.
    "$HWSLIM_BIN" -o server=1 "${FF[@]}" -stream_loop -1 "${DECODE[@]}" -flush_packets 1 -f framemd5 busy.md5 2>busy.err &
    busy=$!
    mkfifo silent
    "$HWSLIM_BIN" -o server=1,report=idle.json "${FF[@]}" -init_hw_device cuda -i silent -f null - 2>idle.err &
    idle=$!
    goes_on paced
    goes_on busy
    eventually servers_show '.[0].jobs == 3'
    kill -KILL "$(servers '.[0].pid')"
    ends_with $paced paced 'hwslim: the server has died'
    ends_with $busy busy 'hwslim: the server has died'
    ends_with $idle idle 'hwslim: the server has died'
    has_stock_pictures paced
    has_stock_pictures busy
    hwslim status --json >status.json
    json status.json '.failures.other == 3'
    [ -n "$(find run -type s)" ] || fail "no stale socket to get past"
    same_on_server "${DECODE[@]}"
}

# FFmpeg ignores a download that fails, and passes the frame on.
test_a_failed_download_never_becomes_a_picture() {
    need_simulator
    for call in 40 41 42 43; do
        HWSIM_FAIL=cuMemcpy2DAsync_v2:$call start_camera a
        ends_with $! a 'failed with CUDA_ERROR_UNKNOWN'
        has_stock_pictures a
        hwslim server stop --wait
    done
    # Nor in a program that is not known to be ffmpeg.
    ln -s "$FFMPEG" transcoder
    FF[0]=./transcoder
    HWSIM_FAIL=cuMemcpy2DAsync_v2:43 start_camera b
    ends_with $! b 'failed with CUDA_ERROR_UNKNOWN'
    has_stock_pictures b
}

test_a_faulted_context_ends_its_jobs_and_the_next_job_starts_another() {
    need_simulator
    export HWSIM_FAULT=$PWD/fault
    start_camera a
    first=$!
    mkfifo silent
    "$HWSLIM_BIN" -o server=1 "${FF[@]}" -init_hw_device cuda -i silent -f null - 2>idle.err &
    goes_on a
    eventually servers_show '.[0].jobs == 2'
    pid=$(servers '.[0].pid')
    touch fault
    ends_with $first a 'has faulted (CUDA_ERROR_ILLEGAL_ADDRESS)'
    ends_with $! idle 'has faulted (CUDA_ERROR_ILLEGAL_ADDRESS)'
    has_stock_pictures a
    same_on_server "${DECODE[@]}"
    eventually is_gone "$pid"
}

test_a_hundred_first_jobs_start_one_server() {
    [ -z "$FFMPEG_STATIC" ] || FF[0]=$FFMPEG_STATIC # It starts much faster.
    export HWSLIM_SERVER_IDLE=1000s
    pids=()
    for job in $(seq 100); do
        "$HWSLIM_BIN" -o server=1 "${FF[@]}" -threads 1 -hwaccel cuda -i "$CLIP" -frames:v 1 -f md5 "$job.md5" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    equal "$(cat ./*.md5 | uniq -c | awk '{ print $1 }')" 100
    servers_show 'length == 1'
    ! on_simulator || equal "$(logged '^init') $(logged '^create')" '1 1'
}

test_two_releases_have_a_server_each() {
    mkdir -p other/bin other/lib/hwslim
    version=$(hwslim --version | cut -d ' ' -f 2)
    for file in bin/hwslim lib/hwslim/libhwslim-plugin.so; do
        LC_ALL=C sed "s/${version//./\\.}\x00/${version//[0-9]/9}\x00/g" "$CHECK/../$file" >other/$file
    done
    chmod +x other/bin/hwslim
    start_camera own
    HWSLIM_BIN=other/bin/hwslim start_camera other
    goes_on own
    goes_on other
    servers_show '(map(.release) | unique | length) == 2 and all(.jobs == 1)'
    kill %1 %2
    hwslim server stop --wait
    servers_show 'length == 0'
    cp "$HWSLIM_BIN" other/bin/hwslim
    exits nonzero other/bin/hwslim -o server=1 "${ONCE[@]}"
    has err 'Install them together'
}

test_a_full_server_is_followed_by_another() {
    export HWSLIM_SERVER_PLACES=2
    for name in a b c; do start_camera $name; done
    for name in a b c; do goes_on $name; done
    equal "$(servers 'map(.jobs) | sort | join(" ")')" '1 2'
    has_stock_pictures c
    # Two decoders do not fit in the one place that is left.
    hwslim -o server=1 "${FF[@]}" "${CUDA[@]}" -i "$CLIP" "${DECODE[@]}" -frames:v 1 -f null -
    servers_show 'length == 3'
}

test_only_explicit_limits_get_a_server_of_their_own() {
    hwslim -o server=1 "${ONCE[@]}"
    hwslim -o server=1,stack_size=256,report=report.json "${ONCE[@]}"
    hwslim -o server=1,stack_size=256 "${ONCE[@]}"
    servers_show 'length == 2'
    need_simulator
    hwslim -o server=1 "${FF[@]}" -i "$CLIP" -frames:v 1 -c:v h264_nvenc -f null -
    servers_show 'length == 2'
    equal "$(grep '^limit: 0' "$HWSIM_LOG" | tr '\n' ' ')" 'limit: 0=0 limit: 0=256 limit: 0=128 '
}

test_each_gpu_has_its_server_and_jobs_keep_their_own_numbering() {
    need_simulator
    export HWSIM_GPUS=2 HWSIM_MEMORY_MIB=2000,9000
    hwslim -o server=1,device=auto "${ONCE[@]}"
    equal "$(servers 'map(.gpu_uuid[:6]) | join(" ")')" GPU-a1
    hwslim -o server=1 "${ONCE[@]}"
    equal "$(servers 'map(.gpu_uuid[:6]) | join(" ")')" 'GPU-a1 GPU-a0'
    CUDA_VISIBLE_DEVICES=1 hwslim -o server=1,report=report.json "${ONCE[@]}"
    has report.json GPU-a1
    lacks report.json GPU-a0
}

test_a_second_gpu_that_ffmpeg_chooses_is_seen_beforehand() {
    need_simulator
    export HWSIM_GPUS=2
    command=("${FF[@]}" -hwaccel cuda -hwaccel_device 1 -i "$CLIP" -vf "hwupload_cuda,$SCALE" -frames:v 1 -f null -)
    exits 0 hwslim -v -o server=auto "${command[@]}"
    has err 'it may use more than one GPU'
    hwslim -o server=1,device=1 "${command[@]}"
}

test_a_default_encoder_counts_as_nvenc_where_it_can_be() {
    need_simulator
    export HWSLIM_STATE_DIR=$PWD/state
    hwslim -o server=auto,report=report.json "${FF[@]}" "${DECODE[@]}" -frames:v 1 out.h264
    json report.json .on_server
    [ -n "$FFMPEG_STATIC" ] || skip "set FFMPEG_STATIC"
    exits 0 hwslim -v -o server=auto "$FFMPEG_STATIC" -y -v error -i "$CLIP" -frames:v 1 out.h264
    has err "Run 'hwslim doctor --verify'"
}

test_a_job_ends_in_failure_though_it_cannot_be_signalled_or_heard() {
    need_simulator
    type -P perl >/dev/null || skip "needs perl"
    HWSIM_FAIL=cuvidUnmapVideoFrame64:28 exits nonzero \
        perl -MPOSIX -e 'sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGTERM)); exec @ARGV' \
        "$HWSLIM_BIN" -o server=1 "${FF[@]}" "${CUDA[@]}" -i "$CLIP" -vf "fps=5,$SCALE" -f null -
    has err 'the server has ended this job'
    # Its standard error is a pipe that is full.
    mkfifo a.err
    exec 9<>a.err
    dd if=/dev/zero of=a.err bs=1 oflag=nonblock 2>/dev/null || :
    start_camera a
    goes_on a
    kill -KILL "$(servers '.[0].pid')"
    eventually is_gone $!
}

test_caps_and_admission_apply_to_the_job_alone() {
    start_camera bystander
    goes_on bystander
    hwslim -o server=1,max_memory=60MiB "${ONCE[@]}"
    exits nonzero hwslim -o server=1,max_memory=1MiB "${ONCE[@]}"
    has err max_memory
    exits nonzero hwslim -o server=1,min_free=900GiB,wait=0 "${ONCE[@]}"
    has err min_free
    goes_on bystander
}

test_a_full_gpu_is_named_as_the_cause() {
    need_simulator
    HWSIM_MEMORY_MIB=300 exits nonzero hwslim -o server=1 "${ONCE[@]}"
    has err 'GPU 0 is out of memory'
}

test_a_job_that_needs_its_own_context_gets_it_or_is_refused() {
    command=("${FF[@]}" -init_hw_device 'cuda=gpu:0,primary_ctx=1' -hwaccel_device gpu "${DECODE[@]}" -f null -)
    exits 0 hwslim -v -o server=auto,report=report.json "${command[@]}"
    has err 'a context of its own: it sets primary_ctx'
    json report.json '(.on_server | not) and .server_note == "it sets primary_ctx"'
    exits nonzero hwslim -o server=1 "${command[@]}"
    has err 'cannot use the server: it sets primary_ctx'
    exits 0 hwslim -v -o server=auto,share=0 "${ONCE[@]}"
    has err 'it has share=0'
    (ulimit -f 1000 && exits 0 hwslim -v -o server=auto "${ONCE[@]}")
    has err 'ulimit -f'
    servers_show 'length == 0'
}

test_where_no_server_can_start_auto_goes_without() {
    mkdir -p "run/server-$UID"
    chmod 777 "run/server-$UID"
    exits 0 hwslim -v -o server=auto "${ONCE[@]}"
    has err 'is open to others'
    exits nonzero hwslim -o server=1 "${ONCE[@]}"
    has err 'is open to others'
    chmod 700 "run/server-$UID"
    HWSLIM_SERVER_IDLE=soon exits nonzero hwslim -o server=1 "${ONCE[@]}"
    has err 'HWSLIM_SERVER_IDLE takes'
    need_simulator
    HWSIM_GPUS=0 exits nonzero hwslim -o server=1 "${ONCE[@]}"
    has err 'the server sees no GPU'
    eventually servers_show 'length == 0'
}

test_a_long_or_relative_runtime_folder_works() {
    export HWSLIM_RUNTIME_DIR
    HWSLIM_RUNTIME_DIR=$(printf 'folder with spaces %.0s' {1..10})
    same_on_server "${DECODE[@]}"
}

test_auto_forwards_nvenc_only_where_it_has_been_verified() {
    need_simulator
    export HWSLIM_STATE_DIR=$PWD/state
    command=("${FF[@]}" -i "$CLIP" -frames:v 2 -c:v h264_nvenc -f null -)
    exits 0 hwslim -v -o server=auto "${command[@]}"
    has err "Run 'hwslim doctor --verify'"
    servers_show 'length == 0'
    hwslim -o server=1,report=report.json "${command[@]}"
    json report.json .on_server
    hwslim doctor --verify --ffmpeg "$FFMPEG" >/dev/null
    hwslim -o server=auto,report=report.json "${command[@]}"
    json report.json .on_server
    # The pass is for the first GPU only.
    hwslim server stop
    export HWSIM_GPUS=2
    hwslim -o server=auto,report=report.json "${command[@]}"
    json report.json '.on_server | not'
    hwslim -o server=auto,device=0,report=report.json "${command[@]}"
    json report.json .on_server
}

test_run_stays_in_the_foreground_without_a_context_when_idle() {
    HWSLIM_SERVER_IDLE=100ms "$HWSLIM_BIN" server run 2>run.err &
    server=$!
    eventually hwslim server status
    for _ in 1 2; do
        start_camera a
        goes_on a
        servers_show "length == 1 and .[0].pid == $server and .[0].foreground and .[0].jobs == 1"
        kill -KILL $!
        rm a.md5
        eventually servers_show '.[0].gpu_uuid == null'
    done
    start_camera a
    goes_on a
    kill $server
    wait $server
    ends_with $! a 'the server has been stopped'
    equal "$(find run -type s)" ''
}

test_stop_refuses_or_waits_while_there_are_jobs() {
    exits 0 hwslim server stop
    has err 'no server was running'
    start_camera a
    job=$!
    goes_on a
    pid=$(servers '.[0].pid')
    exits 1 hwslim server stop
    has err 'still has jobs (1)'
    "$HWSLIM_BIN" server stop --wait &
    eventually servers_show '.[0].stopping'
    goes_on a
    kill -0 $!
    kill $job
    wait $!
    eventually is_gone "$pid"
    exits 2 hwslim server status --wait
    exits 2 hwslim server
}

# With so large a stack, the server has no more room than stock, which decodes in software if need be.
test_frames_do_not_take_the_room_that_a_decoder_needs_to_grow() {
    need_simulator
    local job=(-threads 8 -hwaccel cuda -i "$CHECK/clips/refs16.mp4" -f framemd5)
    for mib in $(seq 530 4 554); do
        export HWSIM_MEMORY_MIB=$mib
        "${FF[@]}" "${job[@]}" stock.md5 2>/dev/null
        hwslim -o server=1,stack_size=960 "${FF[@]}" "${job[@]}" server.md5
        equal "$(grep -c '^0,' stock.md5) $(grep -c '^0,' server.md5)" '30 30'
        hwslim server stop --wait
    done
}

test_generated_commands_give_stock_frames() {
    need_simulator
    EXTRA_OPTIONS=server=auto "$CHECK/differential/compare" 1 20
}
