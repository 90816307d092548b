/* Requests for contexts while another job holds them up. */
#include <pthread.h>
#include <semaphore.h>

#include "core/instance/context.h"
#include "core/instance/gate.h"
#include "tests/test.h"

static HwsContextPool pool = HWS_CONTEXT_POOL_EMPTY;
static HwsGpu gpus[2];
static sem_t waiting;

static bool note_waiting(void *unused)
{
    sem_post(&waiting);
    return false;
}

static HwsContext *acquire(int gpu, const char *text)
{
    HwsOptions options;
    const HwsRequest request = { &gpus[gpu], &options, .pool = &pool, .interrupted = note_waiting };
    HwsContext *context;

    hws_options_init(&options);
    OK(hws_options_parse(&options, text, HWS_IN_ANY, NULL));
    OK(hws_context_acquire(&context, &request, NULL));
    return context;
}

static void *wait_for_first_gpu(void *unused)
{
    return acquire(0, "wait=1h");
}

/* Each step would last the hour if the waiting thread held a lock that it needs. */
TEST(a_request_that_waits_for_its_turn_holds_up_no_other)
{
    HwsContext *existing, *same, *fresh, *hasty;
    HwsLockFile turn = { 0 };
    pthread_t thread;
    void *patient;

    need_simulator();
    setenv("HWSIM_GPUS", "2", 1);
    OK(hws_driver_init(&test_log) | hws_gpu_get(&gpus[0], 0, NULL) |
       hws_gpu_get(&gpus[1], 1, NULL));
    OK(sem_init(&waiting, 0, 0));
    existing = acquire(1, "");
    hws_gate_take_turn(&turn, &gpus[0], &(HwsWait){ 0 }, NULL);
    OK(pthread_create(&thread, NULL, wait_for_first_gpu, NULL));
    OK(sem_wait(&waiting));

    CHECK((same = acquire(1, "wait=0")) == existing);
    CHECK((fresh = acquire(1, "wait=0,stack_size=64")) != existing);
    /* This one goes ahead without a turn, and the waiting thread then shares its context. */
    hasty = acquire(0, "wait=0");
    OK(pthread_join(thread, &patient));
    CHECK(patient == hasty);
    EQUAL(sim_count("contexts"), 3);

    hws_lockfile_close(&turn);
    EQUAL(hws_context_release(&same, NULL, NULL), 1);
    OK(hws_context_release(&existing, NULL, NULL) | hws_context_release(&fresh, NULL, NULL));
    EQUAL(hws_context_release(&hasty, NULL, NULL), 1);
    OK(hws_context_release((HwsContext **)&patient, NULL, NULL));
}
