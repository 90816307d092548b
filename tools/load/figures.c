/* A trial's figures, from its readings and its instances' reports. */
#include <math.h>
#include <stdlib.h>

#include "tools/load/watch.h"

/* An instance keeps real time if it loses no more than this, and a frame of a 5 fps output. */
#define MAX_SLOWDOWN 0.02
#define MAX_LAG 0.25 /* seconds */

void readings_add(Readings *readings, int64_t value)
{
    if (value != HWS_UNKNOWN)
        readings->values[readings->count++ % MAX_READINGS] = value;
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t percentile(Readings *readings, int percent)
{
    int64_t count = HWS_MIN(readings->count, MAX_READINGS);

    qsort(readings->values, (size_t)count, sizeof(int64_t), compare);
    return count ? readings->values[HWS_MIN(count * percent / 100, count - 1)] : HWS_UNKNOWN;
}

void add_up_speed(const Watch *watch, Trial *trial)
{
    int64_t earliest = INT64_MAX, latest = 0, frames = 0;

    trial->real_time = true;
    trial->total_fps = trial->total_speed = 0;
    for (int i = 0; i < trial->instances; i++) {
        const Instance *instance = &watch->fleet.instances[i];
        Sample begin = trial->overlapped ? watch->begin[i] : instance->first;
        Sample end = trial->overlapped ? watch->end[i] : instance->last;
        double seconds, fps, speed;

        if (instance->cause || !begin.time)
            continue;
        /* One that has stalled has no recent report, so the window's end stands in. */
        if (trial->overlapped && !instance->ended && watch->closes - end.time > HWS_SECOND)
            end.time = watch->closes;
        if (end.time <= begin.time)
            continue;
        seconds = (double)(end.time - begin.time) / HWS_SECOND;
        fps = (double)(end.frames - begin.frames) / seconds;
        speed = (double)(end.position - begin.position) / HWS_SECOND / seconds;
        trial->timed = true;
        trial->real_time &= speed >= 1 - MAX_SLOWDOWN - MAX_LAG / seconds;
        trial->total_fps += fps;
        trial->total_speed += speed;
        trial->slowest_fps = fmin(trial->slowest_fps, fps);
        trial->slowest_speed = fmin(trial->slowest_speed, speed);
        frames += end.frames - begin.frames;
        earliest = HWS_MIN(earliest, begin.time);
        latest = HWS_MAX(latest, end.time);
    }
    trial->real_time &= trial->timed;
    if (!trial->timed)
        trial->total_fps = trial->total_speed = (double)NAN;
    else if (!trial->overlapped)
        trial->total_fps = (double)frames * HWS_SECOND / (double)(latest - earliest);
}

void add_up_instances(Watch *watch, Trial *trial)
{
    for (const Instance *instance = watch->fleet.instances;
         instance < watch->fleet.instances + trial->instances; instance++) {
        if (instance->first.time)
            readings_add(&watch->first_frames, instance->first.time - watch->fleet.started);
        if (!instance->cause)
            continue;
        trial->failed++;
        if (!trial->failures[instance->cause].count++)
            memcpy(trial->failures[instance->cause].example, instance->detail,
                   sizeof(instance->detail));
    }
    trial->first_frame_median = percentile(&watch->first_frames, 50);
    trial->first_frame_slowest = percentile(&watch->first_frames, 100);
    trial->steady = percentile(&watch->memory, 50);
    trial->decoder_load = percentile(&watch->decoder_load, 50);
    trial->encoder_load = percentile(&watch->encoder_load, 50);
    memcpy(trial->encoder, watch->fleet.encoder, sizeof(trial->encoder));
}
