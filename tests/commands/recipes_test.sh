# shellcheck shell=bash
# The recipes of the manual, taken from its text where that is possible.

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
