# shellcheck shell=bash disable=SC2016

# The arguments that an ffmpeg gets, on one line.
passed_on() {
    [ -e ffmpeg ] || cp "$STANDIN" ffmpeg
    LD_PRELOAD=$CHECK/differential/cpus.so TEST_CPUS=${TEST_CPUS:-8} \
        hwslim "${OPTIONS[@]}" ./ffmpeg "$@" | paste -sd ' '
}
OPTIONS=()

unchanged() {
    equal "$(passed_on "$@")" "$*"
}

test_help_version_and_options() {
    exits 0 hwslim --help
    has out 'Usage: hwslim'
    exits 0 hwslim --version
    grep -qE '^hwslim [0-9]+\.[0-9]+\.[0-9]+$' out
    exits 0 hwslim options
    has out '0 to 512KiB, auto or driver; default: auto'
    exits 0 hwslim options --json
    json out '.options[0] | .name == "stack_size" and .default == "auto"'
    for command in options doctor load mps wrap; do
        exits 0 hwslim $command --help
        has out "Usage: hwslim $command"
        exits 2 hwslim $command --nonsense
    done
    exits 2 hwslim
    exits 2 hwslim -x true
}

test_a_bad_option_stops_the_job_before_any_work() {
    for text in stack_sise=1 stack_size= stack_size=-1 stack_size=1x wait=99999999999999999999 \
        report=. sm_share=10; do
        exits 2 hwslim -o "$text" touch ran
        has err 'hwslim: '
    done
    HWSLIM=shar=1 exits 2 hwslim touch ran
    has err "variable HWSLIM: unknown option 'shar'. Did you mean 'share'?"
    exits 2 hwslim -o context=primary "${FF[@]}" -i "$CLIP" -f nut ran
    exits 2 hwslim "${FF[@]}" -hwaccel_device 0,stack_sise=1 -hwaccel cuda -i "$CLIP" -f nut ran
    has err "Did you mean 'stack_size'?"
    exits 2 hwslim "${FF[@]}" -init_hw_device cuda=g:0,share=maybe -i "$CLIP" -f nut ran
    [ ! -e ran ]
}

test_it_becomes_the_program() {
    equal "$(echo text | hwslim cat)" text
    exits 42 hwslim sh -c 'exit 42'
    exits 143 hwslim sh -c 'kill $$'
    "$HWSLIM_BIN" sh -c 'echo $$' >pid &
    wait
    equal "$(cat pid)" $!
    exits 127 hwslim no-such-program
    touch plain
    exits 126 hwslim ./plain
    printf '#!/bin/sh\necho mine\n' >doctor
    chmod +x doctor
    equal "$(PATH=.:$PATH hwslim -- doctor)" mine
}

test_the_environment_is_kept_and_added_to() {
    local other=$CHECK/helpers/next_preload.so
    [[ $(LD_PRELOAD=$other hwslim "$HWSLIM_BIN" printenv LD_PRELOAD) =~ ^[^:]*libhwslim-plugin.so:"$other"$ ]]
    equal "$(HWSLIM='share=0, wait=1s' hwslim -o share=1 -o stack_size=1Ki printenv HWSLIM)" \
        stack_size=1KiB,share=1,wait=1s
    equal "$(hwslim printenv CUDA_DEVICE_MAX_CONNECTIONS)" 1
    equal "$(hwslim -o connections=4 printenv CUDA_DEVICE_MAX_CONNECTIONS)" 4
    equal "$(CUDA_DEVICE_MAX_CONNECTIONS=8 hwslim printenv CUDA_DEVICE_MAX_CONNECTIONS)" 8
    exits 1 hwslim -o connections=driver printenv CUDA_DEVICE_MAX_CONNECTIONS
}

test_the_plugin_is_found_under_any_prefix() {
    mkdir -p 'a prefix/bin' 'a prefix/lib/hwslim' alone
    cp "$HWSLIM_BIN" 'a prefix/bin'
    cp "$HWSLIM_BIN" alone
    cp "$CHECK/../lib/hwslim/libhwslim-plugin.so" 'a prefix/lib/hwslim'
    ln -s 'a prefix/bin/hwslim' link
    equal "$(./link "$STANDIN" ffmpeg)" 'ffmpeg stack=128'
    exits 1 alone/hwslim true
    has err 'cannot find libhwslim-plugin.so'
}

test_a_program_that_takes_no_preload_is_named() {
    [ -e "$CHECK/helpers/static" ] || skip "no static libc to link with"
    cp "$CHECK/helpers/static" ffmpeg
    exits 7 hwslim ./ffmpeg
    has err 'is fully static, so it cannot take the plugin'
    exits 2 hwslim -o stack_size=0 ./ffmpeg
    exits 2 hwslim ./ffmpeg -init_hw_device cuda=g:0,stack_size=0
    exits 7 hwslim -o stack_size=0 "$CHECK/helpers/static"
    has err 'reaches only programs that it starts'
    exits 2 hwslim -o stack_size=0 "$CHECK/helpers/musl"
    has err 'built for musl'
}

test_a_setuid_program_is_named() {
    cp "$STANDIN" program
    chown 65534 program 2>/dev/null || skip "only root can give a file away"
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "the folder ignores setuid"
    chmod u+s program
    exits 2 hwslim -o stack_size=0 ./program
    has err 'is setuid'
}

test_cuda_inputs_without_a_fallback_get_few_threads() {
    equal "$(passed_on "${CUDA[@]}" -i a -vf 'fps=5, scale_cuda=8:8' b)" \
        "${CUDA[*]} -threads:v 3 -extra_hw_frames 6 -i a -vf fps=5, scale_cuda=8:8 b"
    equal "$(passed_on -i a "${CUDA[@]}" -i b -map 1:v -filter:v hwdownload c -map 0:v d)" \
        "-i a ${CUDA[*]} -threads:v 3 -extra_hw_frames 6 -i b -map 1:v -filter:v hwdownload c -map 0:v d"
    equal "$(passed_on -i a "${CUDA[@]}" -i b -filter_complex '[0:v]null[x];[1:v]yadif_cuda[y]' c)" \
        "-i a ${CUDA[*]} -threads:v 3 -extra_hw_frames 6 -i b -filter_complex [0:v]null[x];[1:v]yadif_cuda[y] c"
}

# The count that a CUDA input with these options gets.
threads_given() {
    passed_on "${CUDA[@]}" "$@" -vf hwdownload out | sed -n 's/.*-threads:v \([0-9]*\).*/\1/p'
}

test_inputs_in_real_time_get_one_thread() {
    equal "$(threads_given -re -i a) $(threads_given -readrate 1.5 -i a) $(threads_given -i rtsp://a)" '1 1 1'
    equal "$(threads_given -readrate 0 -i a) $(threads_given -i rtsp) $(threads_given -i http://a)" '3 3 3'
    equal "$(passed_on -re "${CUDA[@]}" -i a "${CUDA[@]}" -i b -map 0 -map 1 -vf hwdownload c)" \
        "-re ${CUDA[*]} -threads:v 1 -extra_hw_frames 9 -i a ${CUDA[*]} -threads:v 3 -extra_hw_frames 6 -i b -map 0 -map 1 -vf hwdownload c"
}

# What is added to a CUDA input with these options.
added() {
    passed_on "$@" "${CUDA[@]}" -i a -vf scale_cuda=8:8 -c:v h264_nvenc b | sed 's/.*_format cuda *//; s/ *-i a.*//'
}

test_the_surfaces_of_the_lost_threads_are_given_back() {
    equal "$(TEST_CPUS=1 added -re)$(TEST_CPUS=1 added)$(TEST_CPUS=2 added)" ''
    equal "$(TEST_CPUS=2 added -re)" '-threads:v 1 -extra_hw_frames 3'
    equal "$(TEST_CPUS=15 added -re)" '-threads:v 1 -extra_hw_frames 16'
    equal "$(TEST_CPUS=64 added)" '-threads:v 3 -extra_hw_frames 13'
    equal "$(TEST_CPUS=2 added -cpucount 12)" '-threads:v 3 -extra_hw_frames 10'
    equal "$(added -extra_hw_frames 4)" '-threads:v 3 -extra_hw_frames 10'
    equal "$(added -display_hflip)" '-threads:v 3 -extra_hw_frames 6'
}

test_an_unpaced_input_on_the_server_gets_one_thread_more() {
    OPTIONS=(-o server=auto)
    equal "$(threads_given -i a) $(threads_given -re -i a)" '4 1'
    equal "$(added)" '-threads:v 3 -extra_hw_frames 6' # NVENC may keep it off the server.
    OPTIONS=(-o server=1)
    equal "$(added)" '-threads:v 4 -extra_hw_frames 5'
    equal "$(TEST_CPUS=3 added)" ''
    OPTIONS=(-o 'server=auto,share=0')
    equal "$(threads_given -i a)" 3
}

test_other_commands_keep_their_threads() {
    unchanged -threads 2 "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
    unchanged "${CUDA[@]}" -i a -c:v h264_nvenc b
    unchanged -hwaccel cuda -i a -vf hwupload_cuda,scale_cuda=8:8 b
    unchanged "${CUDA[@]}" -i a -vf hwupload_cuda,scale_cuda=8:8 b
    unchanged -hwaccel auto -hwaccel_output_format cuda -i a -vf scale_cuda=8:8 b
    unchanged -hwaccel:v:1 cuda -hwaccel_output_format cuda -i a -vf scale_cuda=8:8 b
    unchanged "${CUDA[@]}" -i a -/vf file -vf scale_cuda=8:8 b
    unchanged -future_switch -re "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
    unchanged "${CUDA[@]}" -i a "${CUDA[@]}" -i b -map 1:v -vf hwdownload c -map 0:v d
    unchanged "${CUDA[@]}" -c:v h264_cuvid -i a -vf scale_cuda=8:8 -c:v h264_nvenc b
    unchanged -threads 8 -autorotate 0 "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
    unchanged -flags low_delay "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
    unchanged -extra_hw_frames '2*4' "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
    unchanged -hwaccel vaapi -hwaccel_device /dev/dri/x,y=z -i a b
    exits 0 hwslim -v ./ffmpeg -threads 2 "${CUDA[@]}" -i a b
    has err '-threads 1 before its -i would save'
    exits 0 hwslim -v ./ffmpeg -threads 2 "${CUDA[@]}" -i a -c:v h264_nvenc b
    lacks err '-threads 1'
    exits 0 hwslim -v ./ffmpeg -hwaccel cuda -i a b
    has err 'as it could be decoded in software'
}

test_decode_threads_can_be_forced_or_kept() {
    OPTIONS=(-o decode_threads=3)
    equal "$(passed_on -hwaccel cuda -i a -i b -threads 2 -hwaccel cuda -i c d)" \
        '-hwaccel cuda -threads:v 3 -i a -i b -threads 2 -hwaccel cuda -i c d'
    exits 2 hwslim "${OPTIONS[@]}" ./ffmpeg -hwaccel auto -i a b
    OPTIONS=(-o decode_threads=keep)
    unchanged "${CUDA[@]}" -i a -vf scale_cuda=8:8 b
}

test_arguments_that_look_like_options_pass_byte_for_byte() {
    unchanged -i -hwaccel -i cuda_slim -metadata -hwaccel_device=0,x=y $'\xff "' -- -init_hw_device
    unchanged -i '' -vf
    equal "$(hwslim "$STANDIN" -hwaccel cuda_slim | paste -sd ' ')" '-hwaccel cuda_slim'
}

test_without_a_shared_libavutil_device_options_are_refused() {
    equal "$(passed_on -hwaccel cuda_slim -init_hw_device cuda_slim=g:0,primary_ctx=1 -i a b)" \
        '-hwaccel cuda -init_hw_device cuda=g:0,primary_ctx=1 -i a b'
    exits 2 hwslim ./ffmpeg -hwaccel cuda -hwaccel_device 0,stack_size=64 -i a b
    has err 'hwslim -o stack_size=64 ffmpeg'
    exits 2 hwslim ./ffmpeg -init_hw_device cuda=g:0,primary_ctx=true
    has err 'primary_ctx=1'
    exits 1 hwslim sh -c './ffmpeg ffmpeg -init_hw_device cuda=g,share=0'
    has err 'hwslim -o share=0 ffmpeg'
}

# warns_once TEXT COMMAND...: it succeeds, and TEXT is in its only message.
warns_once() {
    local text=$1
    shift
    exits 0 "$@"
    has err "$text"
    equal "$(grep -c '^hwslim: ' err)" 1
}

JOB=("${FF[@]}" -hwaccel cuda -i "$CLIP" -frames:v 1 -f null -)

test_a_value_that_was_probably_meant_otherwise_gets_one_warning() {
    warns_once "'min_free=1GiB' is taken as part of report" hwslim -o 'report=r.json;min_free=1GiB' "${JOB[@]}"
    [ -s 'r.json;min_free=1GiB' ]
    HWSLIM='report="r.json"' warns_once 'the quotes in report="r.json"' hwslim "${JOB[@]}"
    warns_once 'Did you mean min_free=600MiB?' hwslim -o min_free=600 "$HWSLIM_BIN" "${JOB[@]}"
    warns_once 'Did you mean max_memory=512MiB?' hwslim -o max_memory=512 true
    warns_once 'Did you mean min_free=600MiB?' hwslim "${FF[@]}" -hwaccel_device 0,min_free=600 "${JOB[@]:4}"
    # The launcher has not seen this one.
    warns_once 'Did you mean min_free=7MiB?' hwslim -o wait=1 env HWSLIM=min_free=7 "${JOB[@]}"
}

test_decode_threads_that_cannot_apply_is_named() {
    warns_once 'not to one that nice starts' hwslim -o decode_threads=1 nice "${JOB[@]}"
    cp "$STANDIN" ffmpeg
    warns_once 'has its own -threads 2' hwslim -o decode_threads=1 ./ffmpeg -threads 2 "${CUDA[@]}" -i a b
    warns_once 'have no threads' hwslim -o decode_threads=1 ./ffmpeg -c:v h264_cuvid "${CUDA[@]}" -i a b
    lacks out -threads
    exits 0 hwslim -o decode_threads=keep nice true
    lacks err hwslim
}

test_a_list_of_gpus_means_the_first_as_in_stock() {
    local job=(-hwaccel cuda -hwaccel_device '0,1' -i "$CLIP" -f framemd5 -)
    "${FF[@]}" "${job[@]}" >expected
    warns_once 'only the first of the list is used: 0' hwslim "${FF[@]}" "${job[@]}"
    cmp out expected
    cp "$STANDIN" ffmpeg
    warns_once 'only the first of the list is used: 0' hwslim ./ffmpeg "${job[@]}"
}

test_a_missing_report_folder_does_not_stop_the_job() {
    exits 0 hwslim -o report=missing/r.json "${FF[@]}" -hwaccel cuda -i "$CLIP" -f framemd5 -
    has err 'missing/r.json: No such file or directory. The job runs anyway'
    equal "$(grep -c '^0,' out)" 30
}

# ffmpeg's help does not show reliably which options take a value, but its debug log does. It splits
# the whole command before it acts on any of it, and gives up at the unknown option at the end.
test_every_option_of_this_ffmpeg_is_read_as_it_reads_it() {
    local name value names words=()
    names=$("$FFMPEG" -hide_banner -h long | sed -n 's/^-\([-?A-Za-z_0-9]*\).*/\1/p' | sort -u)
    [ "$(wc -l <<<"$names")" -gt 150 ]
    while read -r name; do
        words+=("-$name" 48)
    done <<<"$names"
    exits nonzero "$FFMPEG" -v debug "${words[@]}" -no_such_option
    mv err split
    cp "$STANDIN" ffmpeg
    while read -r name; do
        value=()
        has split "Reading option '-$name' ... matched as"
        ! grep -F "Reading option '-$name' " split | grep -q "with argument '48'" || value=(1)
        # A misread option swallows -hwaccel, or its value ends the input's options like an output.
        exits 0 hwslim -v ./ffmpeg -threads 8 "-$name" "${value[@]}" "${CUDA[@]}" -i a b
        grep -q 'input 0 keeps its own thread count' err || fail "-$name ${value[*]} is misread"
    done <<<"$names"
}

test_a_command_that_the_server_cannot_take_is_refused_before_it_starts() {
    cp "$STANDIN" ffmpeg
    exits 2 hwslim -o server=1 ./ffmpeg -i a -vf scale_npp=8:8 b
    has err 'it uses a libnpp filter'
    exits 0 hwslim -o server=auto ./ffmpeg -i a -vf scale_npp=8:8 b
}
