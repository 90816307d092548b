# shellcheck shell=bash disable=SC2034,SC2153
# Makes an ffmpeg command, and the machine that it runs on, from a seed. For the script "compare".
#
# generate SEED reads CLIPS, ON_GPU and RELEASES, and sets:
#   RELEASE      the ffmpeg to run
#   ARGUMENTS    its arguments; the outputs are files named out*.md5
#   SETTINGS     variables for both runs
#   OPTIONS      hwslim's options
#   STREAMS      a pattern for the lines of output to compare

# Sets N to a number below $1. Not $RANDOM, whose sequence differs between releases of bash.
roll() {
    STATE=$(((STATE * 1103515245 + 12345) % 2147483648))
    N=$((STATE / 65536 % $1))
}

# chance PERCENT
chance() {
    roll 100
    [ "$N" -lt "$1" ]
}

# Sets PICK to one of the arguments.
pick() {
    roll $#
    shift "$N"
    PICK=$1
}

# Adds the words of one of the arguments to the command.
add_one_of() {
    local words
    pick "$@"
    read -ra words <<<"$PICK"
    ARGUMENTS+=("${words[@]}")
}

# Whether the release is 6.0 or later, where decoded frames are copied unless unsafe_output is set.
copies_frames() {
    [ "${LIBAVUTIL[$RELEASE]}" -ge 58 ]
}

choose_machine() {
    pick 1 2 4 8 8 12 16 16 16 64
    SETTINGS=("TEST_CPUS=$PICK")
    OPTIONS=
    ! chance 6 || OPTIONS=decode_surfaces=fixed
    [ -z "$ON_GPU" ] || return 0
    ! chance 15 || SETTINGS+=(HWSIM_DRIVER_VERSION=12040)
    if chance 15; then
        # A context takes 527 MiB, and a decoder for these clips 10 to 30.
        roll 50
        SETTINGS+=("HWSIM_MEMORY_MIB=$((524 + N))")
        # The smaller stack would leave room for anything here. On a small card it saves little.
        ! chance 70 || OPTIONS+=${OPTIONS:+,}stack_size=960
    fi
}

# Sets CLIP, and its FORMAT and SIZE.
choose_clip() {
    if [ "$1" = cuvid ]; then # the simulator parses only H.264
        pick sound.mp4 h264.mp4 refs16.mp4 camera.mp4
    else
        pick sound.mp4 sound.mp4 sound.mp4 sound.mp4 h264.mp4 refs16.mp4 refs16.mp4 camera.mp4 \
            interlaced.mp4 hevc10.mp4 fast.mp4 vp9.webm mpeg2.ts resized.h264
    fi
    CLIP=$PICK FORMAT=nv12 SIZE=320:180
    [ -e "$CLIPS/$CLIP" ] || CLIP=mpeg2.ts
    case $CLIP in
    sound.mp4) SIZE=160:96 ;;
    interlaced.mp4) SIZE=320:192 ;;
    hevc10.mp4) FORMAT=p010le ;;
    esac
}

# add_input FRAMES: they come out on the "gpu" or on the "host".
add_input() {
    local decoder=hwaccel
    ! chance 15 || decoder=cuvid
    choose_clip $decoder
    [[ $decoder = cuvid && $1 = host ]] || ARGUMENTS+=(-hwaccel cuda)
    [ "$1" = host ] || ARGUMENTS+=(-hwaccel_output_format cuda)
    if [ $decoder = cuvid ]; then
        ARGUMENTS+=(-c:v h264_cuvid)
        add_one_of '' '' '-surfaces 24' '-surfaces 12' '-resize 160x96'
    elif chance 60 && copies_frames; then
        ARGUMENTS+=(-hwaccel_flags +unsafe_output)
    fi
    ! chance 15 || add_one_of '-threads 1' '-threads 2' '-threads 8' '-flags low_delay'
    ! chance 12 || add_one_of '-extra_hw_frames 2' '-extra_hw_frames 8' '-extra_hw_frames:v 4'
    ! chance 40 || add_one_of '-readrate 50' '-readrate 50' '-readrate 20' '-re -t 0.2'
    if [ "$CLIP" != resized.h264 ]; then # which has no time stamps to seek by
        ! chance 15 || add_one_of '-stream_loop 1' '-stream_loop 2'
        ! chance 15 || add_one_of '-ss 0.2' '-ss 0.5' '-noaccurate_seek -ss 0.5'
    fi
    ARGUMENTS+=(-i "$CLIPS/$CLIP")
}

# Sets CHAIN to filters for frames on the GPU, which pass them on or hold any number of them.
choose_chain() {
    local count held
    CHAIN=
    pick 1 1 1 2 2 3
    for ((count = PICK; count > 0; count--)); do
        roll 26
        held=$((N + 2))
        pick scale_cuda=96:64 scale_cuda=96:64 "scale_cuda=$SIZE" "scale_cuda=$SIZE" yadif_cuda \
            "thumbnail_cuda=$held" "thumbnail_cuda=$held" fps=10 fps=45 setpts=PTS/2 null \
            "scale_cuda=$SIZE,random=$held:1" "scale_cuda=$SIZE,loop=1:$held" "framestep=3"
        CHAIN+=${CHAIN:+,}$PICK
    done
}

add_nvenc() {
    ARGUMENTS+=(-c:v h264_nvenc)
    add_one_of '' '' '-bf 0' '-bf 2' '-bf 4' '-bf 0 -tune ll -delay 0'
    ! chance 35 || add_one_of '-rc-lookahead 4' '-rc-lookahead 8' '-rc-lookahead 16' '-rc-lookahead 32'
}

# Whether an output goes to NVENC. The simulator's takes 8 bits, and the real GPU may have none.
chooses_nvenc() {
    chance 45 && [[ -z $ON_GPU && $FORMAT = nv12 ]]
}

end_output() {
    if chance 10; then
        add_one_of '-frames:v 5' '-frames:v 20'
        # How much audio comes before the last frame depends on the threads, in stock too.
        STREAMS='^0,'
    fi
    ! chance 40 || ARGUMENTS+=(-an)
    ARGUMENTS+=(-f framemd5 "out$((OUTPUTS++)).md5")
}

# add_output FRAMES
add_output() {
    CHAIN=
    if [ "$1" = gpu ]; then
        ! chance 90 || choose_chain
    elif chance 30; then
        choose_chain
        CHAIN=format=$FORMAT,hwupload_cuda,$CHAIN
    else
        pick null scale=96:64 fps=10
        ARGUMENTS+=(-vf "$PICK")
        ! chooses_nvenc || add_nvenc
        end_output
        return
    fi
    if chooses_nvenc; then
        ARGUMENTS+=(-vf "${CHAIN:-null}")
        add_nvenc
    else
        ARGUMENTS+=(-vf "$CHAIN${CHAIN:+,}hwdownload,format=$FORMAT")
    fi
    end_output
}

# Two inputs in one graph, where one's frames wait for the other's.
add_stack() {
    local graph='' i
    for i in 0 1; do
        add_input gpu
        choose_chain
        graph+="[$i:v]$CHAIN,hwdownload,format=$FORMAT,scale=64:48,format=yuv420p[v$i];"
    done
    ARGUMENTS+=(-filter_complex "${graph}[v0][v1]hstack")
    end_output
}

generate() {
    local i frames
    STATE=$(($1 * 2654435761 % 2147483648)) ARGUMENTS=() OUTPUTS=0 STREAMS='^[0-9]'
    RELEASE=${RELEASES[$1 % ${#RELEASES[@]}]}
    choose_machine
    pick gpu gpu gpu gpu host
    frames=$PICK
    pick one one one one one one one two_outputs two_inputs stack
    case $PICK in
    stack) add_stack ;;
    two_inputs)
        for i in 0 1; do
            add_input "$frames"
            ARGUMENTS+=(-map "$i:v")
            add_output "$frames"
            pick gpu host
            frames=$PICK
        done
        ;;
    one) add_input "$frames" && add_output "$frames" ;;
    two_outputs) add_input "$frames" && add_output "$frames" && add_output "$frames" ;;
    esac
}
