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
