# shellcheck shell=bash disable=SC2016

SMALL=(-i "$CLIP" -s 160x90)

# load STATUS ARGS...: leaves the report in the file out.
load() {
    exits "$1" hwslim load --json -t 0.5 "${@:2}"
}

gpu_is_empty() {
    hwslim doctor --ffmpeg "$FFMPEG" --json | jq -e '.gpus[0] | .free_bytes == .total_bytes'
}

test_silly_values_are_refused_at_once() {
    local line
    echo text >notes.txt
    for line in '-n 0' '-n 1000000' '-n -1' '-t 0' '-t soon' '-i missing.mp4' '-i notes.txt' '-s 3x3' '--free 1' \
        '-c:v nonsense' '-c:v aac' '-o stack=1' '-o device=auto' '--svg no/such/chart.svg' '--' \
        '-- no-such-program' '-re -- true' '--max -- true'; do
        # shellcheck disable=SC2086
        exits 2 hwslim load $line
        has err hwslim
    done
}

test_threads_are_compared_three_ways_alone() {
    load 0 -n 3 --compare -c:v libx264 "${SMALL[@]}"
    json out '.format_version == 1 and .mode == "threads" and ([.setups[].result] |
        all(.encoder == "libx264" and .failed == 0 and .slowest_fps > 0 and .total_fps >= 3 * .slowest_fps and
            .host_bytes > 0 and .cpu_cores > 0 and .first_frame_slowest_seconds > 0 and .peak_bytes >= .steady_bytes) and
        .[0].steady_bytes > 2 * .[1].steady_bytes and .[1].steady_bytes > .[2].steady_bytes)'
}

test_processes_are_compared_three_ways_alone() {
    local input=(-re -stream_loop -1 "${CUDA[@]}" -hwaccel_device 0 -i "$CLIP")
    load 0 -n 2 --compare -- "${FF[@]}" "${input[@]}" "${input[@]}" -map 0 -map 1 -vf "$SCALE" -f framemd5 'out{n}-{n}'
    [ -s out0-0 ]
    [ -s out1-1 ]
    json out '[.setups[].result] | all(.slowest_fps > 0 and (.disturbed | not)) and
        .[0].steady_bytes > 1.5 * .[1].steady_bytes and .[1].steady_bytes > .[2].steady_bytes'
    ! on_simulator || json out '.setups.stock.result.per_instance_bytes / 1048576 | . > 2 * 537 and . < 2 * 550'
}

test_it_makes_its_own_source_and_names_the_encoder_alone() {
    HWSIM_NO_NVENC=1 exits 0 hwslim load -n 1 -t 0.5 -s 160x90
    if on_simulator; then has out 'Encoder: libx264'; else has out 'Encoder: '; fi
    load 0 -n 1 -re -c:v none -i "$CLIP"
    json out '.setups.hwslim.result | .encoder == null and .total_fps > 20 and .total_fps < 40'
}

test_256_nvenc_instances_share_one_context() {
    need_simulator
    load 0 -n 256 -re "${SMALL[@]}" -c:v h264_nvenc
    json out '.setups.hwslim.result | .instances == 256 and .failed == 0 and .encoder == "h264_nvenc"'
    equal "$(logged ^create) $(logged ^encoder)" '1 256'
}

test_max_finds_a_memory_limit() {
    need_simulator
    load 0 --max --free 1400MiB --compare -- "${CAMERA[@]}"
    json out '[.setups[] | .max, .limit] == [2, "memory", 2, "memory", 4, "memory"]'
    gpu_is_empty
}

test_max_finds_a_session_cap() {
    need_simulator
    HWSIM_SESSION_CAP=5 exits 0 hwslim load -t 0.5 --max "${SMALL[@]}"
    has out 'hwslim: 5 fit; then NVENC sessions run out'
}

test_max_stops_short_of_the_hosts_memory() {
    need_simulator
    unshare -rm true || skip "cannot mount a made-up /proc/meminfo"
    echo 'MemAvailable: 1000 kB' >meminfo
    exits 0 unshare -rm sh -c 'mount --bind meminfo /proc/meminfo && exec "$@"' sh \
        "$HWSLIM_BIN" load --json -t 0.5 --max -- "${CAMERA[@]}"
    json out '.setups.hwslim | .max == 1 and .limit == "host_memory" and (.trials | length) == 1'
}

test_max_wants_real_time() {
    need_simulator
    HWSIM_MAP_US=200000 HWSIM_DECODER_LOAD=99 load 1 -t 2 --max -c:v none -i "$CLIP"
    json out '.setups.hwslim | .max == 0 and .limit == "decoder" and .result.failed == 0'
}

test_failures_are_grouped_by_cause() {
    need_simulator
    HWSIM_MEMORY_MIB=1000 load 1 -n 4 -- "${CAMERA[@]}"
    json out '.setups.hwslim.result.failures | length == 1 and .[0].cause == "memory" and .[0].count == 2'
    load 1 -n 4 -- sh -c 'case {n} in 0) kill -SEGV $$ ;; 1 | 2) echo "\"oops\"" >&2; exit 3 ;; esac'
    json out '[.setups.hwslim.result.failures[] | .cause, .count, .example] ==
        ["crash", 1, "Segmentation fault", "other", 2, "\"oops\""]'
}

test_an_instance_that_carries_on_without_memory_has_failed() {
    load 1 -n 1 -t 1h -- sh -c 'echo CUDA_ERROR_OUT_OF_MEMORY >&2; exec sleep 1000'
    json out '[.setups.hwslim.result.failures[].cause] == ["memory"]'
    on_simulator || return 0
    HWSIM_FAIL=cuMemAlloc_v2:1- load 1 -n 1 --timeout 20 -- "${CAMERA[@]}"
    json out '[.setups.hwslim.result.failures[].cause] == ["memory"]'
}

test_a_busy_gpu_is_refused_and_a_disturbed_one_noted() {
    need_simulator
    "$STANDIN" hold >holder &
    eventually grep -q holding holder
    for flag in --max --free=4GiB; do
        load 1 $flag -c:v none -i "$CLIP"
        has err 'other programs are using GPU 0'
    done
    load 0 -n 1 --free 4GiB --force -c:v none -i "$CLIP"
    json out '.setups.hwslim.result.steady_bytes / 1048576 | . > 296 and . < 320'
    local holder=$!
    (eventually grep -q '^decoder' second.log && kill $holder) &
    HWSIM_LOG=second.log load 0 -n 1 -c:v none -i "$CLIP"
    has err 'other programs changed their use of the GPU'
}

test_without_nvml_memory_comes_from_cuda() {
    need_simulator
    HWSIM_GPUS=2 HWSIM_FAIL=nvmlInit_v2 load 0 -n 1 -o device=1 -- "${CAMERA[@]}"
    json out '.gpu.memory_source == "cuda" and (.setups.hwslim.result.steady_bytes / 1048576 | . > 273 and . < 280)'
    equal "$(logged 'create: gpu=0')" 0
}

test_a_hung_instance_times_out() {
    need_simulator
    HWSIM_MAP_US=60000000 load 1 -n 2 --timeout 1 -c:v none -i "$CLIP"
    json out '[.setups.hwslim.result.failures[] | .cause, .count] == ["timeout", 2]'
    gpu_is_empty
}

test_an_interrupt_stops_every_child_gracefully() {
    "$HWSLIM_BIN" load -n 2 -t 60 -o report=%p.json -- "${CAMERA[@]}" -f framemd5 -vf "$SCALE" -flush_packets 1 'frames{n}' 2>err &
    eventually grep -q ^0, frames0
    eventually grep -q ^0, frames1
    kill -INT $!
    exits 130 wait $!
    equal "$(find . -name '*.json' | wc -l)" 2
}

test_the_chart_keeps_text_as_text() {
    need_simulator
    HWSIM_NAME='<b>&' exits 0 hwslim load -n 3 -t 0.5 --svg chart.svg -c:v none -re -i "$CLIP"
    has chart.svg '&#60;b&#62;&#38;, driver simulated'
    equal "$(grep -c '<circle' chart.svg)" 3
}

# In MiB, for each set-up in turn.
memory_is() {
    json out "[.setups[].result.steady_bytes / 1048576] | $1"
}

test_a_command_that_has_hwslim_is_compared_without_it() {
    need_simulator
    hwslim wrap "it's here" --ffmpeg "$FFMPEG" -o "stack_size=256,name=it's" >/dev/null
    load 0 -n 1 --compare=stock,hwslim -- "it's here/bin/ffmpeg" "${CAMERA[@]:1}"
    memory_is '.[0] > 537 and .[1] > 263 + 66 and .[1] < 345'
    json out '.setups.stock.result.total_fps > 0 and (.command[0] | endswith("here/bin/ffmpeg"))'
    load 0 -n 1 --compare=stock,hwslim -- "$HWSLIM_BIN" -vo 'stack_size=256,report=r{n}' "${CAMERA[@]}"
    memory_is '.[0] > 537 and .[1] > 263 + 66 and .[1] < 345'
    [ -s r0 ]
}

test_hwslim_inside_a_script_is_not_called_stock_alone() {
    load 0 -n 1 --compare=stock,hwslim -- sh -c '"$@"; :' sh "$HWSLIM_BIN" "${CAMERA[@]}"
    has err "stock is left out, because its instances had hwslim's plugin loaded"
    json out '.setups | keys == ["hwslim"]'
}

test_a_script_is_measured_once_all_have_started() {
    need_simulator
    load 0 -n 2 -- sh -c 'sleep $((3 + 3 * {n})); "$@"; :' sh "${CAMERA[@]}"
    memory_is '.[0] > 2 * 270 and .[0] < 2 * 280'
    json out '.setups.hwslim.result.host_bytes > 16 * 1048576'
}

test_a_script_that_never_uses_the_gpu_has_failed_alone() {
    load 1 -n 1 --timeout 1 -- sleep 1000
    json out '.setups.hwslim.result.failures[0] | .cause == "timeout" and (.example | test("no memory"))'
}

has_ended() {
    ! kill -0 "$(cat "$1")"
}

# Each instance leaves one process in its group, and one in a session of its own.
start_family() {
    setsid "$HWSLIM_BIN" load -n 1 -- sh -c 'echo $PPID >measurer; sleep 200 & echo $! >near
        setsid sh -c "echo \$\$ >far; exec sleep 200" & wait' 2>err &
    eventually test -s far
}

test_no_grandchild_outlives_a_killed_load() {
    start_family
    kill -KILL -- -$!
    eventually has_ended near
    eventually has_ended far
    rm far
    start_family
    kill -KILL "$(cat measurer)"
    exits 137 wait $!
    has_ended near
    has_ended far
}

test_a_starved_measurer_does_not_say_that_instances_ended_alone() {
    local measurer
    printf '#!/bin/sh\necho $PPID >measurer\nexec "%s" "$@"\n' "$FFMPEG" >ffmpeg
    chmod +x ffmpeg
    "$HWSLIM_BIN" load --json -n 1 -t 0.5 -- ./ffmpeg "${CAMERA[@]:1}" >out 2>err &
    eventually test -s measurer
    measurer=$(cat measurer)
    while kill -STOP "$measurer" 2>/dev/null; do
        sleep 1.1
        kill -CONT "$measurer" 2>/dev/null || :
        sleep 0.02
    done
    wait $!
    lacks err 'some ended'
    json out '.setups.hwslim.result | .overlapped and .steady_bytes > 0'
}

test_max_stops_short_of_a_containers_memory_limit() {
    local line files
    need_simulator
    unshare -rm true || skip "cannot mount made-up control groups"
    for line in '0:: . memory.max memory.current' '[0-9]*:memory: memory memory.limit_in_bytes memory.usage_in_bytes'; do
        read -ra files <<<"$line"
        grep -q "^${files[0]}" /proc/self/cgroup || continue
        rm -rf groups && mkdir -p groups/memory
        echo $((1001 << 20)) >"groups/${files[1]}/${files[2]}"
        echo $((1000 << 20)) >"groups/${files[1]}/${files[3]}"
        exits 0 unshare -rm sh -c 'mount --bind groups /sys/fs/cgroup && exec "$@"' sh env HWSIM_MEMORY_MIB=1000 \
            "$HWSLIM_BIN" load --json -t 0.5 --max -- "${CAMERA[@]}"
        json out '.setups.hwslim | .max == 1 and .limit == "host_memory" and (.trials | length) == 1'
    done
    [ -e out ] || skip "this process is in no control group"
}

test_a_cause_comes_from_the_status_records_and_not_from_words() {
    need_simulator
    HWSIM_MEMORY_MIB=1000 load 1 -n 1 -o min_free=2GiB -- sh -c '"$@" 2>/dev/null; exit' sh "${CAMERA[@]}"
    json out '.setups.hwslim.result.failures[0] | .cause == "memory" and (.example | test("min_free"))'
    load 0 -n 1 -- sh -c 'echo "hwslim: not out of memory, nor at the session cap" >&2'
}

test_the_server_is_compared_with_its_own_memory_counted_alone() {
    load 0 -n 3 --compare -o server=auto --svg chart.svg -- "${CAMERA[@]}"
    json out '.setups | keys_unsorted == ["stock", "tuned", "hwslim", "server"] and
        [.[].result.on_server] == [0, 0, 0, 3] and all(.server.trials[]; .disturbed | not) and
        .server.result.steady_bytes < .hwslim.result.steady_bytes / 2 and
        .server.trials[0].steady_bytes > 0.9 * .hwslim.trials[0].steady_bytes'
    has chart.svg 'hwslim with its server'
    exits 1 hwslim server status
    ! on_simulator || gpu_is_empty
}

test_the_users_server_is_neither_joined_nor_stopped() {
    need_simulator
    "$HWSLIM_BIN" server run 2>server.err &
    eventually hwslim server status
    exits 0 hwslim load -n 2 -t 0.5 --compare=stock,server -- "${CAMERA[@]}"
    has out 'the server fits 3.'
    exits 0 hwslim server status --json
    json out "[.servers[] | .pid, .gpu_uuid] == [$!, null]"
    equal "$(find "$HWSLIM_RUNTIME_DIR" -mindepth 1 -type d -name '??????' | wc -l)" 0
    hwslim server stop
}

test_a_servers_trial_sees_the_claims_of_other_jobs() {
    need_simulator
    export HWSIM_MEMORY_MIB=4000
    HWSIM_CREATE_MS=60000 "$HWSLIM_BIN" -o min_free=3000MiB,wait=5min "$STANDIN" hold &
    eventually grep -q ^create "$HWSIM_LOG"
    load 1 -n 1 --compare=server -o min_free=1GiB,wait=0 -- "${CAMERA[@]}"
    json out '.setups.server.result.failures[0] | .cause == "memory" and (.example | test("about to use 3000 MiB"))'
    kill -KILL $!
}

test_a_script_is_seen_to_start_on_the_server() {
    need_simulator
    load 0 -n 2 -o server=1 -- sh -c 'sleep $((3 * {n})); exec "$@"' sh "${CAMERA[@]}"
    json out '.setups.hwslim.result | .on_server == 2 and .steady_bytes < 400 * 1048576'
    lacks err hwslim
}

test_a_server_that_is_not_used_is_named() {
    need_simulator
    load 0 -n 1 -o server=auto -- "${FF[@]}" -init_hw_device cuda=gpu:0,primary_ctx=1 "${CAMERA[@]:1}"
    has err 'only 0 of 1 instances used a server'
    load 0 -n 1 --compare=hwslim,server -c:v none -i "$CLIP"
    has err 'share a context without a server, so that run is left out'
}
