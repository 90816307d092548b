# shellcheck shell=bash
# The dlsym() hook and the sharing of contexts, with the stand-in for a static ffmpeg.

# An emulator cannot exec the launcher's program, so under one the plugin is preloaded directly.
# usage: standin OTHER_PRELOADS STEP...
standin() {
    local others=$1
    shift
    if [ -n "${EMULATOR-}" ]; then
        $EMULATOR -E "LD_PRELOAD=$CHECK/../lib/hwslim/libhwslim-plugin.so:$others" "$STANDIN" "$@"
    else
        LD_PRELOAD=$others "$HWSLIM_BIN" "$STANDIN" "$@"
    fi | paste -sd ' '
}

test_only_ffmpegs_look_ups_are_wrapped() {
    equal "$(HWSLIM=stack_size=64 standin '' other ffmpeg other primary)" \
        'other stack=1024 ffmpeg stack=64 other stack=1024 primary stack=1024'
}

test_dlerror_is_intact() {
    equal "$(standin '' dlerror)" 'looked up'
}

test_rtld_next_still_means_after_the_caller() {
    equal "$(standin "$CHECK/helpers/next_preload.so" text ffmpeg)" 'wrapped text ffmpeg stack=128'
}

test_a_second_dlsym_hook_works_beside_ours() {
    equal "$(standin "$CHECK/helpers/other_preload.so" ffmpeg 2>err)" 'ffmpeg stack=128'
    has err 'other preload: cuInit'
}

test_a_shared_context_is_pushed_and_popped_like_a_new_one() {
    equal "$(standin '' share)" shared
}

test_threads_create_and_destroy_at_once() {
    equal "$(standin '' churn)" churned
    ! on_simulator || has "$HWSIM_LOG" 'exit: contexts=0 objects=0'
}

test_a_fork_does_no_harm() {
    need_simulator
    equal "$(HWSLIM=report=%p.json standin '' fork ffmpeg 2>/dev/null)" 'forked ffmpeg stack=128'
    equal "$(find . -name '*.json' | wc -l)" 1
}

test_a_programs_own_look_ups_get_the_drivers_functions() {
    need_simulator
    equal "$(HWSIM_GPUS=2 HWSLIM=device=1 standin '' own_names own_run choose own_names)" \
        'own names own gpu=0 chosen gpu=1 own names'
}
