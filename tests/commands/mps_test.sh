# shellcheck shell=bash

# Points hwslim at a stand-in for NVIDIA's program, and away from any daemon of the machine's.
use_standin() {
    need_simulator
    export PATH=$CHECK/helpers/mps:$PATH CUDA_MPS_PIPE_DIRECTORY=$PWD/foreign
}

jobs_are() {
    hwslim mps status --json | jq -e "[.daemons[].jobs] == $1"
}

test_a_job_joins_and_gives_the_same_frames_alone() {
    if on_simulator; then use_standin; fi
    command -v nvidia-cuda-mps-control >/dev/null || skip "no nvidia-cuda-mps-control"
    exits 1 hwslim mps status
    hwslim mps start 2>/dev/null
    trap 'hwslim mps stop --wait 2>/dev/null' EXIT
    HWSLIM=mps=1,sm_share=10 same_output "${CUDA[@]}" -i "$CLIP" -vf "$SCALE"
    if on_simulator; then
        equal "$(logged "share=10 pipes=$HWSLIM_RUNTIME_DIR/mps-$UID/0") $(logged ^create)" '1 2'
    else
        has "$HWSLIM_RUNTIME_DIR/mps-$UID/0/control.log" 'NEW CLIENT'
    fi
    equal "$(stat -c %a "$HWSLIM_RUNTIME_DIR/mps-$UID")" 700
    hwslim mps stop
    exits 1 hwslim mps status
    has out 'MPS is not running'
}

test_only_jobs_that_ask_join() {
    use_standin
    hwslim mps start 2>/dev/null
    hwslim "$STANDIN" ffmpeg
    equal "$(logged pipes=.*/mps-)" 0
    hwslim mps stop
}

test_jobs_go_on_to_the_next_daemon_and_then_without_one() {
    use_standin
    hwslim mps start 2>/dev/null
    for _ in $(seq 47); do
        "$HWSLIM_BIN" -o mps=1 sleep 60 &
    done
    eventually jobs_are '[47]'
    exits 0 hwslim -o mps=1 "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    has err 'all 47 places under MPS are taken, so this job runs on a context of its own'
    equal "$(logged share=5) $(logged ^create)" '0 1'
    hwslim mps start --jobs 48 2>/dev/null
    exits 0 hwslim -o mps=1 "${FF[@]}" -hwaccel cuda -i "$CLIP" -f null -
    equal "$(logged "share=5 pipes=.*/mps-$UID/1")" 1
    # shellcheck disable=SC2046
    kill $(jobs -p)
    hwslim mps stop --wait
}

test_stop_refuses_or_waits_while_jobs_run() {
    use_standin
    hwslim mps start 2>/dev/null
    "$HWSLIM_BIN" -o mps=1 "${CAMERA[@]}" &
    local job=$!
    eventually jobs_are '[1]'
    exits 1 hwslim mps stop
    has err 'MPS still has jobs (1)'
    hwslim mps stop --wait &
    sleep 0.3
    exits 0 hwslim mps status
    kill $job
    wait $!
    exits 1 hwslim mps status
}

test_a_missing_or_dead_daemon_is_explained() {
    use_standin
    exits 1 hwslim -o mps=1 touch ran
    has err 'no MPS daemon runs for this user'
    hwslim mps start 2>/dev/null
    kill -KILL "$(cat "$HWSLIM_RUNTIME_DIR/mps-$UID/0/nvidia-cuda-mps-control.pid")"
    eventually eval '! hwslim mps status'
    exits 1 hwslim mps status
    has out 'daemon 0: dead'
    exits 1 hwslim -o mps=1 touch ran
    has err 'the MPS daemon has died'
    [ ! -e ran ]
    exits 0 hwslim mps start
    has err 'had died; starting it again'
    hwslim mps stop
}

test_start_says_why_it_cannot() {
    use_standin
    PATH=/nonexistent exits 1 hwslim mps start
    has err 'MPS needs nvidia-cuda-mps-control on PATH'
    HWSIM_CAPABILITY=61 exits 1 hwslim mps start
    has err 'compute capability 6.1'
    MPS_CONTROL_FAILS=1 exits 1 hwslim mps start
    has err 'failed: simulated failure'
    chmod 755 "$HWSLIM_RUNTIME_DIR/mps-$UID"
    exits 1 hwslim mps start
    has err "is not a folder of this user's alone"
    exits 2 hwslim mps start --jobs 0
}

test_an_administrators_daemon_is_used_and_left_running() {
    use_standin
    mkdir foreign
    nvidia-cuda-mps-control -d >/dev/null 2>&1
    exits 1 hwslim mps start
    has err 'that hwslim did not start already runs'
    hwslim -o mps=1 "$STANDIN" ffmpeg
    equal "$(logged "share=5 pipes=$PWD/foreign")" 1
    exits 0 hwslim mps stop
    exits 0 hwslim mps status
    echo quit | nvidia-cuda-mps-control
}

test_each_context_of_a_job_takes_a_place() {
    use_standin
    hwslim mps start 2>/dev/null
    "$HWSLIM_BIN" -o mps=1,share=0 "$FFMPEG" -init_hw_device cuda=a -init_hw_device cuda=b "${CAMERA[@]:1}" -progress progress &
    eventually grep -q '^frame=[1-9]' progress
    exits 0 hwslim mps status --json
    json out ".daemons[0] | .jobs == 1 and .places_taken == $(logged ^create) and .places_taken > 1"
    kill $!
    hwslim mps stop --wait
}
