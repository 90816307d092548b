/* Reading a request, and running its calls in order. */
#include "server/daemon/serve.h"

static int flush(HwsServing *call)
{
    return 0;
}

static int synchronize(HwsServing *call)
{
    return hws_driver.cuStreamSynchronize(call->job->stream);
}

static int query(HwsServing *call)
{
    return hws_driver.cuStreamQuery(call->job->stream);
}

static int get_limit(HwsServing *call)
{
    uint64_t limit = *(uint64_t *)call->arguments;
    return limit > INT_MAX ? HWS_CUDA_INVALID_VALUE
                           : hws_driver.cuCtxGetLimit(call->reply, (int)limit);
}

static const HwsHandler context_handlers[HWS_OP_COUNT] = {
    [HWS_OP_FLUSH] = { "a flush", flush },
    [HWS_OP_SYNCHRONIZE] = { "cuStreamSynchronize", synchronize },
    [HWS_OP_QUERY] = { "cuStreamQuery", query },
    [HWS_OP_GET_LIMIT] = { "cuCtxGetLimit", get_limit, sizeof(uint64_t), sizeof(uint64_t) },
};

static const HwsHandler *find_handler(unsigned op)
{
    static const HwsHandler *const tables[] = { context_handlers, hws_memory_handlers,
                                                hws_kernel_handlers, hws_decoder_handlers };

    if (op >= HWS_OP_NVENC)
        return hws_nvenc_handler(op);
    for (int i = 0; i < HWS_COUNT(tables) && op < HWS_OP_COUNT; i++)
        if (tables[i][op].serve)
            return &tables[i][op];
    return NULL;
}

/* Decides what a handler's result means for the job. */
static int judge(HwsJob *job, const HwsHandler *handler, int result, bool deferred)
{
    char cause[HWS_CAUSE_SIZE];

    if (result < 0)
        return hws_job_end(job, "%s failed", handler->name);
    if (!result || result == CUDA_ERROR_NOT_READY)
        return result;
    if (hws_shared_has_faulted(job->shared, cause)) {
        hws_job_stop(job, cause);
        return HWS_ENDED;
    }
    if (deferred || handler->flags & HWS_VITAL)
        return hws_job_end(job, "%s failed with %s", handler->name, hws_cuda_error_name(result));
    return result;
}

static int run(HwsServing *call, HwsRecord *record, bool deferred)
{
    const HwsHandler *handler = find_handler(record->op);

    if (!handler || (deferred && !(handler->flags & HWS_DEFERRABLE)))
        return hws_job_end(call->job, "it sent an unknown call (%u)", record->op);
    if (record->size < handler->size ||
        (record->size > handler->size && !(handler->flags & HWS_VARIABLE)))
        return hws_job_end(call->job, "it sent %u bytes of arguments for %s", record->size,
                           handler->name);
    call->arguments = record + 1;
    call->size = record->size;
    call->reply_size = handler->reply_size;
    memset(call->reply, 0, call->reply_size);
    return judge(call->job, handler, handler->serve(call), deferred);
}

static void await_batches(HwsJob *job, uint64_t count)
{
    pthread_mutex_lock(&job->lock);
    while (job->batches_done < count && !job->ended)
        pthread_cond_wait(&job->batch_done, &job->lock);
    pthread_mutex_unlock(&job->lock);
}

static void finish_batch(HwsJob *job)
{
    pthread_mutex_lock(&job->lock);
    job->batches_done++;
    pthread_cond_broadcast(&job->batch_done);
    pthread_mutex_unlock(&job->lock);
}

/* The bytes that the record at the start of a request's rest takes, or 0 if it is malformed. */
static size_t record_length(const HwsRecord *record, size_t rest)
{
    size_t length;

    if (rest < sizeof(*record) || record->size > HWS_MAX_ARGUMENTS)
        return 0;
    length = sizeof(*record) + hws_align(record->size, 8);
    return length <= rest ? length : 0;
}

int hws_job_serve(HwsServing *call, uint8_t *request, size_t size)
{
    size_t offset = sizeof(HwsRequestHead), length;
    HwsJob *job = call->job;

    if (size <= offset)
        return hws_job_end(job, "it sent a malformed request");
    await_batches(job, ((HwsRequestHead *)request)->batches_before);
    for (; !job->ended; offset += length) {
        HwsRecord *record = (HwsRecord *)(request + offset);

        if (!(length = record_length(record, size - offset)))
            return hws_job_end(job, "it sent a malformed request");
        if (offset + length < size) {
            run(call, record, true);
            continue;
        }
        /* The last call may block, so the job's other threads do not wait for it. */
        if (offset > sizeof(HwsRequestHead))
            finish_batch(job);
        return run(call, record, false);
    }
    return HWS_ENDED;
}
