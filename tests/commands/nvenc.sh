# shellcheck shell=bash
# For the tests of encoders in the server.
# shellcheck source=tests/commands/server.sh
. "$CHECK/server.sh"

# same_files_on_server ARGS...: with server=1, ffmpeg writes the same bytes as stock to all its
# files, which are left in stock/ and served/. STDIN may name a file for its standard input.
same_files_on_server() {
    local input
    input=$(realpath "${STDIN:-/dev/null}")
    rm -rf stock served && mkdir stock served
    env -C stock "${FF[@]}" "$@" <"$input" >stock/stdout || fail "stock failed: $*"
    env -C served "$HWSLIM_BIN" -o server=1,report=../served.json "${FF[@]}" "$@" <"$input" >served/stdout 2>served.err ||
        fail "failed on the server: $* $(head -n 5 served.err)"
    [ "$(cat stock/* | wc -c)" -gt 400 ] || fail "no output from $*"
    diff -r stock served >&2 || fail "the output differs on the server: $*"
    lacks served.err hwslim:
    json served.json .on_server
}

# start_encoder NAME [ARGS...]: an endless encoding job on the server, like start_camera's.
start_encoder() {
    "$HWSLIM_BIN" -o server=1 "${FF[@]}" -re -f lavfi -i testsrc2=s=64x48 "${@:2}" -c:v h264_nvenc \
        -flush_packets 1 -f framemd5 "$1.md5" 2>"$1.err" &
}
