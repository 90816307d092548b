# shellcheck shell=bash
# Generated commands give the same result with and without hwslim. See tests/differential/compare.

# compare FIRST LAST: no seed differs, and the test is not idle because stock fails in all.
compare() {
    local jobs=1 identical
    on_simulator || jobs=8
    VERBOSE='' "$CHECK/differential/compare" -j $jobs "$1" "$2" | tee summary
    identical=$(sed -n 's/.* identical=\([0-9]*\).*/\1/p' summary)
    [ $((4 * ${identical:-0})) -gt $(($2 - $1)) ] || fail "stock itself fails in nearly all commands"
}

test_generated_commands() {
    compare 1 28
}

test_many_generated_commands_slow() {
    need_simulator
    compare 29 220
}
