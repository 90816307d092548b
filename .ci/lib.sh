# shellcheck shell=bash
# For the checks of what is installed. They start at the top of a checkout that has built its tests.
set -eEu -o pipefail
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
TOP=$PWD
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"

simulated() {
    LD_LIBRARY_PATH=$TOP/build/check/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        HWSLIM_RUNTIME_DIR=$WORK/run HWSIM_LEDGER=$WORK/ledger "$@"
}

# main_job HWSLIM: that launcher gives the same frames as stock from a smaller context.
main_job() {
    local job=(ffmpeg -nostdin -v error -hwaccel cuda -hwaccel_output_format cuda
        -i "$TOP/build/check/clips/h264.mp4" -vf 'scale_cuda=160:90,hwdownload,format=nv12' -f framemd5 -)
    simulated "${job[@]}" >"$WORK/stock"
    simulated "$1" -o "report=$WORK/report" "${job[@]}" | cmp - "$WORK/stock"
    jq -e '.contexts[0].saved_bytes > 0' "$WORK/report" >/dev/null
}
