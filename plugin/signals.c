#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/base/util.h"
#include "plugin/signals.h"

/* With -nostdin, ffmpeg 7.1.1 ignores a first SIGTERM. A second one interrupts its reading. */
#define SECOND_SIGNAL_DELAY (2 * HWS_SECOND)

/* From 7.0, a decoder that fails without taking its packet loops for ever, whatever the signal. */
#define PATIENCE (5 * HWS_SECOND)

static const int numbers[] = { SIGINT, SIGTERM };
static struct sigaction theirs[HWS_COUNT(numbers)];
static atomic_uint caught;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards theirs and the next two */
static int watchers;
static bool always;

static _Thread_local bool watching;
static _Thread_local unsigned caught_before;

static void on_signal(int number, siginfo_t *info, void *context)
{
    const struct sigaction *action = &theirs[number == SIGTERM];

    caught++;
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

/* Puts our handler in front of the program's, where it has one. The caller holds the lock. */
static void chain(void)
{
    for (int i = 0; i < HWS_COUNT(numbers); i++) {
        struct sigaction action;

        if (sigaction(numbers[i], NULL, &action) < 0 || action.sa_handler == SIG_DFL ||
            action.sa_handler == SIG_IGN || action.sa_sigaction == on_signal)
            continue;
        theirs[i] = action;
        action.sa_sigaction = on_signal;
        action.sa_flags |= SA_SIGINFO;
        sigaction(numbers[i], &action, NULL);
    }
}

static void unchain(void)
{
    for (int i = 0; i < HWS_COUNT(numbers); i++) {
        struct sigaction action;

        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_sigaction == on_signal)
            sigaction(numbers[i], &theirs[i], NULL);
    }
}

bool hws_signals_interrupted(void *unused)
{
    if (!watching) {
        pthread_mutex_lock(&lock);
        caught_before = always ? 0 : caught;
        watchers++;
        chain();
        pthread_mutex_unlock(&lock);
        watching = true;
    }
    return caught != caught_before;
}

void hws_signals_unwatch(void)
{
    if (!watching)
        return;
    watching = false;
    pthread_mutex_lock(&lock);
    if (!--watchers && !always)
        unchain();
    pthread_mutex_unlock(&lock);
}

void hws_signals_watch_always(void)
{
    pthread_mutex_lock(&lock);
    always = true;
    chain();
    pthread_mutex_unlock(&lock);
}

bool hws_signals_end_ffmpeg(void)
{
    static _Atomic int64_t first;
    static atomic_int sent;
    int64_t none = 0, now = hws_now();
    int due;

    atomic_compare_exchange_strong(&first, &none, now);
    due = now - first < SECOND_SIGNAL_DELAY ? 1 : 2;
    if (sent < due && atomic_compare_exchange_strong(&sent, &(int){ due - 1 }, due))
        kill(getpid(), SIGTERM);
    return now - first >= PATIENCE;
}
