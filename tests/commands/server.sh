# shellcheck shell=bash disable=SC2034
# For the tests of the server. Each has a runtime folder, and so servers, of its own.

# The servers' status, or an empty list. servers EXPRESSION evaluates it with jq.
servers() {
    { hwslim server status --json || :; } | jq -r ".servers | $1"
}

# servers_show CONDITION
servers_show() {
    [ "$(servers "$1")" = true ]
}

is_gone() {
    [[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"
}

end_servers() {
    local pid
    # shellcheck disable=SC2046
    kill -KILL $(jobs -p) 2>/dev/null || :
    for pid in $(servers '.[].pid'); do
        kill "$pid" 2>/dev/null || :
        eventually is_gone "$pid"
    done
    # A sanitizer reports to the log of a server in the background.
    if grep -sE -A 30 'Sanitizer|runtime error' "$HWSLIM_RUNTIME_DIR"/server-*/*.log* >&2; then exit 1; fi
}
trap end_servers EXIT

# On a busy machine, a server must not leave between two steps of a test.
export HWSLIM_SERVER_IDLE=100s

# run_both ARGS...: as stock and with server=1, into stock.md5 and server.md5.
run_both() {
    "${FF[@]}" "$@" -f framemd5 stock.md5 2>stock.err || fail "stock failed: $* $(head -n 5 stock.err)"
    hwslim -o server=1 "${FF[@]}" "$@" -f framemd5 server.md5 2>server.err ||
        fail "failed on the server: $* $(head -n 5 server.err)"
    grep -q '^0,' stock.md5 || fail "no frames from $*"
    lacks server.err hwslim:
    servers_show 'any(.gpu_uuid)' || fail "no server ran $*"
}

same_on_server() {
    run_both "$@"
    cmp -s stock.md5 server.md5 || fail "the output differs: $*"
}

DECODE=("${CUDA[@]}" -i "$CLIP" -vf "$SCALE")

# start_camera NAME [OPTIONS]: an endless job on the server, whose pid goes to $! and whose frames and
# messages go to NAME.md5 and NAME.err.
start_camera() {
    "$HWSLIM_BIN" -o "server=1${2:+,$2}" "${FF[@]}" -re -stream_loop -1 "${DECODE[@]}" \
        -flush_packets 1 -f framemd5 "$1.md5" 2>"$1.err" &
}

# has_frames NAME COUNT
has_frames() {
    [ "$(grep -c '^0,' "$1.md5")" -ge "$2" ]
}

# goes_on NAME: a camera makes more frames.
goes_on() {
    eventually has_frames "$1" 1
    eventually has_frames "$1" $(($(grep -c '^0,' "$1.md5") + 5))
}

# has_stock_pictures NAME: each of a camera's complete lines so far is the picture that stock has there.
has_stock_pictures() {
    [ -s once.md5 ] || "${FF[@]}" "${DECODE[@]}" -f framemd5 once.md5
    awk '!/^0,/ { next }
        FILENAME == "once.md5" { want[count++] = $NF; next }
        NF == 6 && length($NF) == 32 && $NF != want[seen++ % count] { wrong++ }
        END { exit wrong || !seen }' once.md5 "$1.md5" || fail "$1 has a wrong picture, or none"
}

# ends_with PID NAME TEXT: a camera ends by itself, with a non-zero status and this cause.
ends_with() {
    local status=0
    eventually is_gone "$1"
    wait "$1" || status=$?
    [ $status != 0 ] || fail "$2 ended with status 0"
    has "$2.err" "$3"
}
