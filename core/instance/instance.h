/*
 * An instance: one job, or one library device. It owns its options, its admission to each GPU, its
 * contexts, its account, and what 'hwslim status' and the report say of it. Thread-safe.
 *
 * admission.h gives it a GPU, and context_use.h a context. memory.h, staging.h, encoder.h and
 * core/nvdec/ are the layers that its driver calls pass through.
 */
#ifndef CORE_INSTANCE_INSTANCE_H
#define CORE_INSTANCE_INSTANCE_H

#include <stdatomic.h>

#include "core/command/spares.h"
#include "core/instance/account.h"
#include "core/instance/process.h"
#include "core/status/status.h"

typedef struct HwsSetup {
    HwsProcess *process;
    const HwsDriver *driver; /* the table below its layers */
    HwsLog log;
    HwsOptions options;
    const char *default_name; /* read only while the instance is made */

    bool is_device;       /* a library device, which is never charged for its context */
    bool is_command;      /* an ffmpeg command, in which no other code uses CUDA */
    bool may_encode;      /* NVENC is likely to follow its decoders */
    bool may_fall_back;   /* a hwaccel that is refused may decode in software */
    bool may_deinterlace; /* in a *_cuvid decoder */
    bool names_one_gpu;   /* so a context on a second one is probably a mistake */
    HwsSpares spares;     /* surfaces that the launcher added to the command */
    int64_t auto_stack;   /* what stack_size=auto means */

    /* Either may be NULL, and both get NULL. */
    bool (*interrupted)(void *); /* polled while waiting for another job; true ends the wait */
    void (*stop)(void *);        /* carrying on would lose frames; may be called many times */
} HwsSetup;

/* An instance's dealings with one GPU. It lasts as long as the instance. */
typedef struct HwsSeat {
    HwsGpu gpu;
    struct HwsSeat *next;

    /* Guarded by the instance's lock. */
    int64_t promised; /* what decoders that grow may still take */
    int64_t claimed;  /* its part of the process's claim */

    pthread_mutex_t admission_lock; /* held while waiting for min_free; guards admission */
    HwsClaim admission;
    _Atomic int64_t
        waited; /* how long the last admission took; -1 once a context has followed it */
    atomic_bool admitted;
} HwsSeat;

typedef struct HwsInstance {
    HwsSetup setup; /* never changes */
    atomic_int references;
    atomic_bool stopping; /* hws_instance_stop() has been called */

    pthread_mutex_t choice_lock; /* held while device=auto chooses; guards chosen */
    HwsSeat *chosen;

    pthread_mutex_t lock; /* guards the rest; never held during a driver call or a wait */
    HwsSeat *seats;
    struct HwsContextUse *contexts;
    HwsAccount account;
    HwsInstanceRecord record; /* but for its usage and saving, which are filled in on publishing */
    int64_t contexts_saved;
    HwsStatus *status;
    int report_slot, last_nvenc_status;
    bool unseen; /* FFmpeg's own calls do not pass through its layers, so its figures are unknown */
    bool shown, closed;
    unsigned counted_failures, notices;
    int64_t quiet_until[HWS_FAILURE_OTHER + 1][HWS_KIND_COUNT];
} HwsInstance;

/* With one reference. NULL if host memory ran out. */
HwsInstance *hws_instance_new(const HwsSetup *setup);

/* Whatever is charged to an instance holds a reference. hws_instance_ref() returns its argument. */
HwsInstance *hws_instance_ref(HwsInstance *instance);
void hws_instance_unref(HwsInstance *instance);

/* Take it out of 'hwslim status', drop its claims and a reference, and clear *instance. */
void hws_instance_close(HwsInstance **instance);

/* Apply name and max_memory from one device's options to a whole job. The lowest cap stands. */
void hws_instance_amend(HwsInstance *instance, const HwsOptions *options);

HwsSummary hws_instance_summary(HwsInstance *instance);

/* Change the record or the seats between these two. The second passes the changes on to others. */
void hws_instance_lock(HwsInstance *instance);
void hws_instance_publish_and_unlock(HwsInstance *instance);

/* Get the seat for the GPU with this CUDA index, making it if need be. Returns 0 or -errno. */
int hws_instance_seat(HwsInstance *instance, HwsSeat **seat, int device, const HwsLog *log);

/*
 * The seat for the current context's GPU. If that cannot be had, it is the instance's first seat,
 * so that no job fails only because its memory cannot be attributed. NULL if there is none.
 */
HwsSeat *hws_instance_current_seat(HwsInstance *instance);

/* Ask whoever runs the instance to end it. */
void hws_instance_stop(HwsInstance *instance);

/* Warnings that an instance gives once. hws_instance_notice() is true the first time. */
typedef enum HwsNotice {
    HWS_NOTICE_SECOND_GPU,
    HWS_NOTICE_FIXED_SURFACES,
    HWS_NOTICE_DERIVED,
    HWS_NOTICE_WHOLE_JOB
} HwsNotice;
bool hws_instance_notice(HwsInstance *instance, HwsNotice notice);

#endif
