# shellcheck shell=bash
# Jobs that start together: turns, min_free and device=auto.

# start_jobs COUNT OPTIONS: each holds a context. Returns when all have got one or failed.
start_jobs() {
    for i in $(seq "$1"); do
        "$HWSLIM_BIN" -o "$2" "$STANDIN" hold >"job$i" 2>&1 &
    done
    for i in $(seq "$1"); do
        eventually grep -qE 'holding|failed' "job$i"
    done
}

holders() {
    cat job* | grep -c holding
}

test_turns_let_jobs_fit_that_would_collide() {
    need_simulator
    export HWSIM_MEMORY_MIB=$((7 * 263 + 527)) HWSIM_CREATE_MS=150
    start_jobs 8 stack_size=0
    equal "$(holders)" 8
}

test_an_unusable_folder_costs_only_the_turns() {
    need_simulator
    export HWSIM_MEMORY_MIB=$((7 * 263 + 527)) HWSIM_CREATE_MS=1500 HWSLIM_RUNTIME_DIR=/proc/hwslim
    start_jobs 8 stack_size=0
    [ "$(holders)" -ge 4 ]
    [ "$(holders)" -lt 8 ]
    HWSIM_MEMORY_MIB=9000 HWSIM_CREATE_MS=0 exits 0 hwslim -v -o min_free=1MiB "$STANDIN" ffmpeg
    has err 'starting without a turn, as /proc/hwslim cannot be used'
}

test_min_free_waits_for_room_or_refuses_with_the_figures() {
    need_simulator
    export HWSIM_MEMORY_MIB=1000
    start_jobs 1 stack_size=0
    local holder=$!
    exits nonzero hwslim -o min_free=800MiB,wait=200ms "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    has err 'after 200ms, GPU 0 has 737 MiB free'
    hwslim -o min_free=800MiB,wait=30s "$STANDIN" ffmpeg >waiter &
    sleep 0.5
    [ ! -s waiter ]
    kill $holder
    wait $!
    has waiter 'ffmpeg stack=128'
}

test_min_free_admits_only_as_many_as_fit() {
    need_simulator
    HWSIM_MEMORY_MIB=2000 start_jobs 6 min_free=600MiB,wait=500ms
    equal "$(holders)" 3
    equal "$(cat job* | grep -c 'min_free is 600 MiB')" 3
}

test_min_free_counts_what_a_decoder_may_grow_by() {
    need_simulator
    export HWSIM_MEMORY_MIB=1000
    "$HWSLIM_BIN" "${CAMERA[@]}" -progress progress &
    eventually grep -q '^frame=[1-9]' progress
    exits 1 hwslim -o min_free=900MiB,wait=0 "$STANDIN" ffmpeg
    grep -q 'about to use [1-9] MiB' err
}

test_auto_spreads_over_the_visible_gpus() {
    need_simulator
    HWSIM_GPUS=4 HWSIM_CREATE_MS=100 CUDA_VISIBLE_DEVICES=3,1 start_jobs 1 device=GPU-a1
    equal "$(logged '^create: gpu=1')" 1
    local job=("${FF[@]}" -hwaccel cuda -hwaccel_device 0 -re -stream_loop -1 -i "$CLIP" -f null -)
    for i in 1 2 3 4 5; do
        HWSIM_GPUS=4 HWSIM_CREATE_MS=100 CUDA_VISIBLE_DEVICES=3,1 "$HWSLIM_BIN" -o device=auto "${job[@]}" &
    done
    eventually awk '/^create/ { n++ } END { exit n < 6 }' "$HWSIM_LOG"
    equal "$(logged '^create: gpu=1') $(logged '^create: gpu=3')" '3 3'
}

test_jobs_killed_at_random_strand_nothing_slow() {
    need_simulator
    export HWSIM_CREATE_MS=10 HWSIM_MEMORY_MIB=200000 PATH=$CHECK/helpers/mps:$PATH CUDA_MPS_PIPE_DIRECTORY=$PWD/none
    local pids=()
    RANDOM=1
    hwslim mps start --jobs 200 2>/dev/null
    for _ in $(seq 200); do
        "$HWSLIM_BIN" -o mps=1,min_free=600MiB "$STANDIN" hold >/dev/null &
        pids+=($!)
        sleep "0.00$((RANDOM % 10))"
        [ $((RANDOM % 2)) = 0 ] || kill -KILL "${pids[RANDOM % ${#pids[@]}]}" 2>/dev/null || :
    done 2>/dev/null
    kill -KILL "${pids[@]}" 2>/dev/null || :
    wait 2>/dev/null
    [ "$(logged ^create)" -gt 20 ]
    exits 0 hwslim -v -o min_free=200000MiB,wait=0 "$STANDIN" ffmpeg
    lacks err 'starting without'
    exits 0 hwslim mps status --json
    json out '[.daemons[].jobs] | add == 0'
    hwslim mps stop
}

test_a_claim_counts_a_surface_as_the_driver_does() {
    need_simulator
    export HWSIM_MEMORY_MIB=1000
    "${FF[@]}" -f lavfi -i testsrc2=s=1920x1080:r=5:d=60 -frames:v 100 -c:v libx264 -preset ultrafast -g 1 hd.mp4
    "$HWSLIM_BIN" -o report=report.json "${FF[@]}" -re -c:v h264_cuvid -surfaces 20 -i hd.mp4 -progress progress -f null - &
    eventually grep -q '^frame=[1-9][0-9]' progress
    exits 1 hwslim -o min_free=900MiB,wait=0 "$STANDIN" ffmpeg
    kill $!
    wait $! || :
    has err "about to use $(jq '.decoders[0] | 4 * (.surfaces_asked - .surfaces_used)' report.json) MiB"
}

test_min_free_also_waits_for_room_for_a_new_context() {
    need_simulator
    export HWSIM_MEMORY_MIB=763
    start_jobs 1 stack_size=0
    local holder=$!
    exits 1 hwslim -o min_free=400MiB,wait=300ms "$STANDIN" ffmpeg
    has err 'it has 500 MiB free of 763, and a new context needs'
    HWSIM_LOG=waiter.log HWSIM_FAIL=cuCtxCreate_v2:1=2 "$HWSLIM_BIN" -o min_free=400MiB,wait=60s "$STANDIN" ffmpeg >waiter &
    eventually grep -q ^injected waiter.log
    sleep 0.3
    [ ! -s waiter ]
    kill $holder
    wait $!
    has waiter 'ffmpeg stack=128'
}

# ends_on SIGNAL OPTIONS ARGS...: a job that would wait for an hour ends.
ends_on() {
    rm -f waiter.log
    # A shell starts its background jobs with SIGINT ignored.
    HWSIM_LOG=waiter.log env --default-signal=INT "$HWSLIM_BIN" -o "wait=1h,$2" "${FF[@]}" "${@:3}" -f null - 2>err &
    eventually grep -q ^init waiter.log
    sleep 0.3
    kill "-$1" $!
    eventually eval "! kill -0 $!"
    if wait $!; then fail "status 0 after SIG$1"; fi
}

test_a_signal_ends_any_wait() {
    need_simulator
    export HWSIM_MEMORY_MIB=763
    start_jobs 1 stack_size=0
    ends_on TERM min_free=600MiB -hwaccel cuda -i "$CLIP"
    has err 'a signal ended the wait for min_free'
    ends_on INT min_free=600MiB -i "$CLIP" -c:v h264_nvenc
    ends_on TERM min_free=400MiB -hwaccel cuda -i "$CLIP"
    has err 'a signal ended the wait for room'

    # A job that takes minutes over its context keeps the turn.
    export HWSIM_MEMORY_MIB=9000
    HWSIM_LOG=slow.log HWSIM_CREATE_MS=300000 "$HWSLIM_BIN" "$STANDIN" hold &
    eventually grep -q ^create slow.log
    ends_on INT '' -hwaccel cuda -re -stream_loop -1 -i "$CLIP"
}

test_a_search_by_uuid_gets_true_answers() {
    need_simulator
    HWSIM_GPUS=3 exits 0 hwslim -o device=1 "$STANDIN" derive choose
    equal "$(paste -sd ' ' out)" 'derived gpu=2 chosen gpu=1'
    has err 'device=1 cannot apply to a CUDA device that is derived from another'
}
