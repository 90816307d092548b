# shellcheck shell=bash disable=SC2034
# For the tests of commands. Each is a function named test_*, run in an empty folder with set -e.
set -eEu -o pipefail
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
trap 'kill $(jobs -p) 2>/dev/null || :' EXIT

STANDIN=$CHECK/helpers/standin
CUDA=(-hwaccel cuda -hwaccel_output_format cuda)
SCALE=scale_cuda=160:90,hwdownload,format=nv12
# Input is empty already, and with -nostdin, ffmpeg 7.1.1 would outlive the SIGTERM above.
FF=("$FFMPEG" -y -v error)

hwslim() {
    "$HWSLIM_BIN" "$@"
}

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

on_simulator() {
    [ -z "$ON_GPU" ]
}

need_simulator() {
    on_simulator || skip "needs the simulated driver"
}

need_nvenc() {
    on_simulator || hwslim doctor --ffmpeg "$FFMPEG" --json | jq -e '.gpus[0].nvenc != []' >/dev/null ||
        skip "the GPU has no NVENC"
}

# Whether ffmpeg's release is at least this one, as in 61 for 6.1.
ffmpeg_is() {
    local major
    major=$("$FFMPEG" -version | awk '$1 == "libavutil" { print int($2 * 1000 + $3) }')
    case $1 in
    60) [ "$major" -ge 58000 ] ;;
    61) [ "$major" -ge 58029 ] ;;
    70) [ "$major" -ge 59000 ] ;;
    *) fail "no such release: $1" ;;
    esac
}

equal() {
    [ "$1" = "$2" ] || fail "got '$1', expected '$2'"
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "no '$2' in $1: $(head -c 2000 "$1")"
}

lacks() {
    ! grep -F -- "$2" "$1" || fail "'$2' is in $1"
}

# json FILE CONDITION
json() {
    jq -e "$2" "$1" >/dev/null || fail "not true: $2, in $(jq -c . "$1" | head -c 3000)"
}

# exits STATUS COMMAND...: its output goes to the files out and err. "nonzero" stands for 1 to 255.
exits() {
    local expected=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    [ $status = "$expected" ] || [[ $expected = nonzero && $status != 0 ]] ||
        fail "status $status, not $expected, from $*: $(head -c 2000 err) $(head -c 2000 out)"
}

# eventually COMMAND...: waits up to a minute for it to succeed.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || fail "never true: $*"
        sleep 0.05
    done
}

# How many lines of the simulator's log match.
logged() {
    grep -c -- "$1" "$HWSIM_LOG" || :
}

# same_output ARGS...: ffmpeg gives the same frames with and without hwslim. Leaves report.json.
same_output() {
    "${FF[@]}" "$@" -f framemd5 stock.md5 2>stock.err || fail "stock failed: $* $(head -n 5 stock.err)"
    hwslim -o report=report.json "${FF[@]}" "$@" -f framemd5 slim.md5 2>slim.err ||
        fail "failed under hwslim: $* $(head -n 5 slim.err)"
    grep -q '^0,' stock.md5 || fail "no frames from $*"
    cmp -s stock.md5 slim.md5 || fail "the output differs: $*"
    lacks slim.err hwslim:
}

# The checksums of a file's pictures, with their time stamps, decoded in software.
pictures() {
    "${FF[@]}" -i "$1" -pix_fmt yuv420p -f framemd5 - | grep '^0,'
}

# An endless job in real time, to be given to hwslim or to its load test.
CAMERA=("$FFMPEG" -v error -re -stream_loop -1 "${CUDA[@]}" -i "$CLIP" -vf "$SCALE" -f null -)
