# shellcheck shell=bash
# What the server and the simulator believe of NVENC's structures, against NVIDIA's headers: the one
# that is installed, and NVENC_HEADERS/VERSION/nvEncodeAPI.h as .ci/nvenc-headers lays them out.

LAYOUTS=$CHECK/helpers/nvenc_layouts

# Sets HEADERS.
find_headers() {
    local folder
    command -v clang >/dev/null || skip "needs clang, to list the fields of a header"
    folder=$(pkg-config --variable=includedir ffnvcodec 2>/dev/null) || skip "needs nv-codec-headers"
    HEADERS=("$folder/ffnvcodec/nvEncodeAPI.h")
    [ -z "${NVENC_HEADERS-}" ] || HEADERS+=("$NVENC_HEADERS"/*/nvEncodeAPI.h)
}

version_of() {
    clang -E -P -include "$1" -xc - <<<'NVENCAPI_MAJOR_VERSION NVENCAPI_MINOR_VERSION' | tail -n 1 | tr ' ' .
}

# Runs a function for each header of a version that the server knows, as FUNCTION HEADER VERSION.
each_header() {
    local header version checked=
    find_headers
    for header in "${HEADERS[@]}"; do
        version=$(version_of "$header")
        if "$LAYOUTS" claims "$version" >/dev/null; then
            "$1" "$header" "$version"
            checked+=" $version"
        else
            [ "$header" = "${HEADERS[0]}" ] || fail "the server does not know API $version"
        fi
    done
    [ -n "$checked" ] || skip "the installed header is newer than the server's layouts"
    echo "checked:$checked"
}

# fields HEADER: "STRUCTURE.PATH OFFSET TYPE" for every field, however deep, that crosses the wire.
fields() {
    local types
    types=$("$LAYOUTS" claims 13.0 | sed -n 's/^CLAIM(sizeof(\([A-Z_]*\)) <=.*/\1/p')
    types+=" NV_ENCODE_API_FUNCTION_LIST"
    # What carried pointers lead to, which must hold no further ones.
    ! grep -q MASTERING_DISPLAY_INFO "$1" ||
        types+=" MASTERING_DISPLAY_INFO CONTENT_LIGHT_LEVEL HEVC_3D_REFERENCE_DISPLAY_INFO"
    for type in $types; do
        echo "struct Of_$type { $type $type; }; int size_$type = sizeof(struct Of_$type);"
    done | clang -include "$1" -xc - -fsyntax-only -Xclang -fdump-record-layouts -Xclang -fdump-record-layouts-canonical |
        awk -F '|' '
            $2 ~ /^ (struct|union) / { wanted = $2 ~ / Of_/; next }
            wanted && $2 !~ /sizeof=/ && match($2, /^ +/) {
                depth = (RLENGTH - 1) / 2
                count = split($2, words, " ")
                path[depth] = (depth > 1 ? path[depth - 1] "." : "") words[count]
                gsub(/ /, "", $1)
                print path[depth], $1, $2
            }'
}

check_claims() {
    {
        cat <<'END'
#include <stddef.h>
#include <stdio.h>
#define MEMBER(type, name) ((type *)0)->name
#define CLAIM(condition) if (!(condition)) failed = printf("not true: %s\n", #condition)
#define FIELD(type, name, offset, size) CLAIM(offsetof(type, name) == offset && sizeof(MEMBER(type, name)) == size)
#define TARGET(type, name, size) CLAIM(sizeof(*MEMBER(type, name)) == size)
#define FLAG(type, name, offset, bit) CLAIM(((unsigned char *)&(type){ .name = 1 })[offset] == 1 << bit)
int main(void) {
int failed = 0;
END
        "$LAYOUTS" claims "$2"
        echo 'return !!failed; }'
    } >claims.c
    clang -w -include "$1" claims.c -o claims
    ./claims || fail "wrong for API $2"
}

test_sizes_offsets_and_version_words_are_the_headers() {
    each_header check_claims
}

check_pointers() {
    fields "$1" | awk '/\*/ && !/^NV_ENCODE_API_FUNCTION_LIST/ { print $1 }' | sort >in_header
    "$LAYOUTS" pointers "$2" | sort >known
    [ "$(wc -l <in_header)" -gt 50 ] || fail "too few pointers found in $1"
    diff in_header known || fail "the pointers of API $2 (<) are not those of its layouts (>)"
}

test_every_pointer_is_carried_or_refused() {
    each_header check_pointers
}

# The server reads these fields through the header that it was built with, whichever that is.
check_shared_fields() {
    local moved='reserved|codecPicParams\.|encodeCodecConfig\.|resetEncoder|forceIDR|enableOutputInVidmem'
    moved+='|meHint|meExternal|qpDeltaMap|alpha|MBCount|averageMV'
    fields "${HEADERS[0]}" | cut -d ' ' -f 1,2 | grep -Ev "$moved" | sort >ours
    fields "$1" | cut -d ' ' -f 1,2 | sort | join ours - >both
    [ "$(wc -l <both)" -gt 300 ] || fail "too few fields found in $1"
    equal "$(awk '$2 "" != $3 ""' both)" ''
}

test_other_fields_are_where_every_version_has_them() {
    each_header check_shared_fields
}

# FFmpeg names the version that it needs when the driver is too old.
needed_api() {
    HWSIM_NVENC_API=10 "$1" -f lavfi -i testsrc2=d=0.1 -c:v h264_nvenc -f null - 2>&1 |
        sed -n 's/.*Required: \([0-9.]*\) Found.*/\1/p' || :
}

test_the_api_of_an_ffmpeg_is_found_before_it_loads_nvenc() {
    local library
    need_simulator
    library=$(ldd "$FFMPEG" | awk '/libavcodec/ { print $3 }')
    equal "$("$LAYOUTS" api "${library:-$FFMPEG}")" "$(needed_api "$FFMPEG")"
    [ -z "$FFMPEG_STATIC" ] || equal "$("$LAYOUTS" api "$FFMPEG_STATIC")" "$(needed_api "$FFMPEG_STATIC")"
    echo text >text
    for file in text missing /dev/null "$(command -v bash)"; do
        equal "$("$LAYOUTS" api "$file")" 0.0
    done
}

test_the_api_is_found_in_code_for_either_architecture() {
    local target words='0x7101000d 0x7102000d 0x7104000d 0x7002000b'
    command -v clang >/dev/null || skip "needs clang"
    for word in $words; do
        echo "void set_$word(unsigned *version) { *version = $word; }"
    done >words.c
    for target in x86_64-linux-gnu aarch64-linux-gnu; do
        command -v $target-ld >/dev/null || skip "needs $target-ld"
        clang --target=$target -O2 -c words.c
        $target-ld -shared words.o -o words.so
        equal "$("$LAYOUTS" api words.so)" 13.1
    done
}
