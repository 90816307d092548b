# shellcheck shell=bash
# The recipes of the manual, taken from its text where that is possible.
# shellcheck source=tests/commands/server.sh
. "$CHECK/server.sh"

# recipe HEADING LANGUAGE: the blocks in that language under that heading.
recipe() {
    awk -v heading="## $1" -v fence='```'"$2" '
        /^## / { found = $0 == heading }
        /^```/ { inside = found && $0 == fence; next }
        inside' "$CHECK/recipes.md" | grep ''
}

need_pyav() {
    [ -n "${PYAV_PYTHON-}" ] || skip "set PYAV_PYTHON to a python that has PyAV"
}

test_python_shrinks_the_primary_context_only_when_the_device_asks() {
    need_pyav
    recipe Python python >frames.py
    hwslim -o name=frames,report=report.json "$PYAV_PYTHON" frames.py "$CLIP" >out
    equal "$(grep -c ' cuda 320 180$' out)" 30
    json report.json '[.contexts[] | .kind, .stack_size.applied] == ["primary", 0]'

    sed 's/, options={[^}]*}//' frames.py >plain.py
    hwslim -v -o stack_size=0 "$PYAV_PYTHON" plain.py "$CLIP" 2>err | cmp - out
    has err 'keeps its limits'
}

test_python_gets_the_same_frames_with_fewer_surfaces() {
    need_pyav
    cat >sums.py <<'END'
import sys, zlib, av
from av.codec.hwaccel import HWAccel

cuda = HWAccel("cuda", allow_software_fallback=False, is_hw_owned=sys.argv[2] == "primary",
               options={"stack_size": "0"} if sys.argv[2] == "primary" else None)
with av.open(sys.argv[1], hwaccel=cuda) as container:
    for frame in container.decode(video=0):
        for plane in frame.reformat(format="yuv420p").planes:
            data, pitch = bytes(plane), plane.line_size
            print(zlib.crc32(b"".join(data[y * pitch:][:plane.width] for y in range(plane.height))))
END
    for kind in own primary; do
        "$PYAV_PYTHON" sums.py "$CLIP" $kind >stock
        hwslim -o report=report.json "$PYAV_PYTHON" sums.py "$CLIP" $kind >slim
        equal "$(wc -l <slim)" 90
        cmp stock slim
        json report.json "[.contexts[] | .kind, .saved_bytes > 0] == [\"$kind\", true]"
        json report.json '.decoders[0] | .surfaces_used < .surfaces_asked'
    done
}

# metrics_as_series BEFORE AFTER: promtool's input, for ten minutes of one output and then the other.
metrics_as_series() {
    awk '/^#/ { next }
        FILENAME == ARGV[1] { before[$1] = $2; next }
        { printf "      - {series: %c%s%c, values: %s %s+0x9}\n", 39, $1, 39,
              $1 in before ? before[$1] "+0x9" : "_x10", $2 }' "$1" "$2"
}

test_the_alerts_fire_on_real_metrics() {
    command -v promtool >/dev/null || skip "no promtool on PATH; it comes with Prometheus"
    recipe 'An alert' yaml >rules.yaml
    promtool check rules rules.yaml
    hwslim status --prometheus | sed -E 's/^(hwslim_gpu_memory_(free|total).*) .*/\1 100/' >quiet
    "$CHECK/helpers/fake_jobs" GPU-0 encoder capped >ready &
    eventually test -s ready
    hwslim status --prometheus | sed -E 's/^(hwslim_gpu_memory_free.*gpu="0".*) .*/\1 1/' >busy
    cat >test.yaml <<END
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
$(metrics_as_series quiet busy)
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, kind, name) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - {value: 1, labels: '{alertname="GpuJobFailed", kind="capped"}'}
          - {value: 1, labels: '{alertname="GpuJobNearItsCap", name="encoder"}'}
          - {value: 1, labels: '{alertname="GpuNearlyFull"}'}
END
    promtool test rules test.yaml
}

# Serves $CAMERAS/NAME for each name, over RTSP on this machine only, with a password.
start_cameras() {
    local port
    command -v mediamtx >/dev/null || skip "no mediamtx on PATH, to serve RTSP"
    for _ in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        cat >mediamtx.yml <<END
rtspAddress: 127.0.0.1:$port
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers: [{user: admin, pass: hunter2, permissions: [{action: publish}, {action: read}]}]
paths: {all_others: {}}
END
        : >mediamtx.log
        mediamtx mediamtx.yml >mediamtx.log &
        eventually grep -q 'listener opened\|ERR' mediamtx.log
        grep -q ERR mediamtx.log || break
    done
    has mediamtx.log "listener opened on 127.0.0.1:$port"
    CAMERAS=rtsp://admin:hunter2@127.0.0.1:$port
    for name; do
        "${FF[@]}" -re -stream_loop -1 -i "$CHECK/clips/camera.mp4" -c copy -f rtsp -rtsp_transport tcp "$CAMERAS/$name" &
        eventually grep -q "is publishing to path '$name'" mediamtx.log
    done
}

# frigate_camera NAME: records and detects with one ffmpeg, as Frigate's presets for NVIDIA do.
frigate_camera() {
    slim/bin/ffmpeg -hide_banner -loglevel warning -threads 2 -hwaccel_device 0 "${CUDA[@]}" \
        -user_agent 'FFmpeg Frigate' -avoid_negative_ts make_zero -fflags +genpts+discardcorrupt \
        -rtsp_transport tcp -timeout 60000000 -use_wallclock_as_timestamps 1 -i "$CAMERAS/$1?token=sesame" \
        -f segment -segment_time 10 -segment_format mp4 -reset_timestamps 1 -strftime 1 -c:v copy -c:a aac \
        "$1@%Y%m%d%H%M%S%z.mp4" -r 5 -vf fps=5,scale_cuda=w=160:h=90,hwdownload,format=nv12 \
        -threads 2 -f rawvideo -pix_fmt yuv420p pipe: >"$1.yuv" 2>"$1.err" &
}

FRAME_SIZE=$((160 * 90 * 3 / 2))

# The checksum of each whole frame in a file.
frame_sums() {
    head -c $(($(stat -c %s "$1") / FRAME_SIZE * FRAME_SIZE)) "$1" | split -b $FRAME_SIZE --filter=md5sum
}

# has_frames FILE COUNT
has_frames() {
    [ "$(stat -c %s "$1")" -ge $(($2 * FRAME_SIZE)) ]
}

# recipe_in_container HEADING: the commands of its 'docker exec', with the container's paths moved here.
recipe_in_container() {
    mkdir -p lib/ffmpeg/1.2/bin lib/jellyfin-ffmpeg
    ln -s "$FFMPEG" lib/ffmpeg/1.2/bin/ffmpeg
    ln -s "$FFMPEG" lib/jellyfin-ffmpeg/ffmpeg
    recipe "$1" sh | sed -E "s|/usr/lib/|$PWD/lib/|; s|/config/|$PWD/|; s|/opt/hwslim/bin/hwslim|$HWSLIM_BIN|
        s|^docker exec [a-z]+ ||"
}

test_frigates_cameras_share_a_server_and_survive_a_restart() {
    local door yard frames
    start_cameras door yard
    recipe_in_container Frigate | DEFAULT_FFMPEG_VERSION=1.2 sh -e
    frigate_camera door
    door=$!
    frigate_camera yard
    yard=$!
    eventually has_frames door.yuv 3
    eventually has_frames yard.yuv 3
    hwslim status --json >status.json
    json status.json "[.jobs[] | select(.server) | .name] == [\"${CAMERAS#*@}/door\", \"${CAMERAS#*@}/yard\"]"
    equal "$(cat "$HWSLIM_RUNTIME_DIR"/status-* | grep -ac 'admin\|hunter2\|sesame')" 0
    ! on_simulator || equal "$(logged ^create)" 1

    kill -KILL $door
    exits 137 wait $door
    rm door.yuv door@*
    frigate_camera door
    door=$!
    eventually has_frames door.yuv 3
    frames=$(frame_sums yard.yuv | wc -l)
    eventually has_frames yard.yuv $((frames + 3))
    kill $door $yard
    exits 255 wait $door
    exits 255 wait $yard

    # Which frames a live stream gives depends on the clock, but each must be one of stock's.
    "$FFMPEG" -v error "${CUDA[@]}" -i "$CHECK/clips/camera.mp4" -vf "$SCALE" -f rawvideo -pix_fmt yuv420p stock.yuv
    frame_sums stock.yuv | sort -u >stock
    for name in door yard; do
        equal "$(frame_sums $name.yuv | sort -u | comm -23 - stock)" ''
        lacks $name.err hwslim:
        [ "$(pictures "$(compgen -G "$name@*" | head -n 1)" | wc -l)" -gt 0 ]
    done
}

test_jellyfins_transcodes_join_the_server_once_verified_slow() {
    need_nvenc
    local job=(-v error -init_hw_device cuda=cu:0 -filter_hw_device cu "${CUDA[@]}" -noautorotate -threads 1 -i "$CLIP"
        -vf scale_cuda=w=256:h=144:format=yuv420p -c:v h264_nvenc -preset p1 -f framemd5 -)
    export HWSLIM_STATE_DIR=$PWD/state HWSLIM_SERVER_IDLE=10min
    "$FFMPEG" "${job[@]}" >stock
    recipe_in_container Jellyfin >recipe.sh
    sed '/--verify/d' recipe.sh | sh -e
    HWSLIM_VERBOSE=1 slim/bin/ffmpeg "${job[@]}" 2>err | cmp - stock
    has err 'doctor --verify'
    servers_show 'length == 0'

    sh -e recipe.sh
    hwslim server stop --wait
    slim/bin/ffmpeg "${job[@]}" | cmp - stock
    servers_show 'length == 1'
}

test_the_ladder_gives_stocks_files_with_and_without_the_server() {
    need_nvenc
    export HWSLIM_STATE_DIR=$PWD/state HWSLIM_SERVER_IDLE=10min
    mkdir bin stock auto 1
    ln -s "$FFMPEG" bin/ffmpeg
    ln -s "$HWSLIM_BIN" bin/hwslim
    "${FF[@]}" -i "$CLIP" -frames:v 3 -c copy in.mp4
    for way in stock auto 1; do
        cp in.mp4 $way
        recipe 'A bitrate ladder' sh | sed "s/server=auto/server=$way/; s/^hwslim -o server=stock//" >ladder.sh
        (PATH=$PWD/bin:$PATH && cd $way && sh -e ../ladder.sh 2>../err)
        equal "$(echo $way/*0.mp4 | wc -w)" 3
        diff -r stock $way
        servers_show "any == (\"$way\" == \"1\")"
    done
}
