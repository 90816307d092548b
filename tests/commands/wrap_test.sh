# shellcheck shell=bash disable=SC2016

test_the_scripts_behave_as_the_originals() {
    hwslim wrap slim --ffmpeg "$FFMPEG" -o "report=$PWD/report.json" >/dev/null 2>&1
    equal "$(slim/bin/ffmpeg -version)" "$("$FFMPEG" -version)"
    "${FF[@]}" -i "$CLIP" -c copy -f h264 raw.h264
    equal "$(slim/bin/ffmpeg -v error -hwaccel cuda -i pipe: -f md5 - <raw.h264)" \
        "$("${FF[@]}" -hwaccel cuda -i raw.h264 -f md5 -)"
    json report.json '.contexts[0].stack_size.final == 0'
    exits "$("${FF[@]}" -i missing 2>/dev/null || echo $?)" slim/bin/ffmpeg -i missing

    mkfifo keys
    for how in q TERM; do
        rm -f progress
        slim/bin/ffmpeg "${CAMERA[@]:1}" -progress progress <>keys &
        eventually grep -q '^frame=[1-9]' progress
        if [ $how = q ]; then printf q >keys; else kill $!; fi
        exits "$([ $how = q ] && echo 0 || echo 255)" wait $!
        json report.json ".pid == $!"
    done
}

test_any_characters_stay_text() {
    local odd=$'it\'s "$(touch ran)" `touch ran`;\n*'
    mkdir "$odd"
    cp "$STANDIN" "$odd/ffmpeg"
    cp "$STANDIN" "$odd/ffprobe"
    hwslim wrap "$odd/slim" --ffmpeg "$odd/ffmpeg" -o "report=$PWD/$odd/r" >/dev/null
    equal "$("$odd/slim/bin/ffmpeg" "$odd" '' ffmpeg)" "$odd"$'\n\nffmpeg stack=0'
    equal "$("$odd/slim/bin/ffprobe" "$odd")" "$odd"
    [ -s "$odd/r" ]
    [ ! -e ran ]
}

test_the_scripts_never_call_themselves() {
    mkdir real
    cp "$STANDIN" real/ffmpeg
    export PATH=$PWD/slim/bin:$PWD/real:$PATH
    hwslim wrap slim >/dev/null 2>&1
    hwslim wrap slim -o stack_size=32 >/dev/null 2>&1
    equal "$(ffmpeg ffmpeg)" 'ffmpeg stack=32'
    exits 1 hwslim wrap slim --ffmpeg slim/bin/ffmpeg
    has err 'it is a wrapper itself'
}

test_it_overwrites_nothing_of_anybody_elses() {
    mkdir -p real mine/bin linked/bin
    cp "$STANDIN" real/ffmpeg
    cp "$STANDIN" real/ffprobe
    echo precious >mine/bin/ffprobe
    ln -s ../../real/ffmpeg linked/bin/ffmpeg
    for folder in mine linked; do
        exits 1 hwslim wrap $folder --ffmpeg real/ffmpeg
        has err 'did not write it'
    done
    equal "$(ls mine/bin) $(cat mine/bin/ffprobe)" 'ffprobe precious'
    exits 2 hwslim wrap new -o stack=1
    [ ! -e new ]
}
