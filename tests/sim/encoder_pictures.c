/* libnvidia-encode: from a picture and its parameters to a packet. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/sim/encoder.h"

enum { NAL_SEI = 6, SEI_USER_DATA = 5 };

static void append(Buffer *output, const void *data, size_t size)
{
    if (!(output->bytes = realloc(output->bytes, output->size + size)))
        abort();
    memcpy(output->bytes + output->size, data, size);
    output->size += size;
}

/* Append an H.264 SEI unit with one message. */
static void append_sei(Buffer *output, uint32_t type, const uint8_t *data, uint32_t size)
{
    const uint32_t numbers[] = { type & 0xffff, size };
    int zeros = 0;

    append(output, (const uint8_t[]){ 0, 0, 0, 1, NAL_SEI }, 5);
    for (int i = 0; i < HWS_COUNT(numbers); i++)
        for (int64_t rest = numbers[i]; rest >= 0; rest -= 255)
            append(output, &(uint8_t){ (uint8_t)HWS_MIN(rest, 255) }, 1);
    for (uint32_t i = 0; i < size; i++) {
        if (zeros == 2 && data[i] <= 3) {
            append(output, "\3", 1);
            zeros = 0;
        }
        append(output, &data[i], 1);
        zeros = data[i] ? 0 : zeros + 1;
    }
    append(output, "\x80", 1);
}

/* Remove the pointer at an offset from a copy of the parameters. Offset 0 has none. */
static const void *take_pointer(uint8_t *copy, unsigned offset)
{
    const void *pointer = NULL;

    if (offset) {
        memcpy(&pointer, copy + offset, sizeof(pointer));
        memset(copy + offset, 0, sizeof(pointer));
    }
    return pointer;
}

static uint32_t number_at(const uint8_t *copy, unsigned offset)
{
    uint32_t number;

    memcpy(&number, copy + offset, sizeof(number));
    return number;
}

/* The caller may free what the parameters point to on return, so all of it is read now. */
static bool read_attachments(const Session *session, uint8_t *copy, Buffer *output)
{
    const SimApi *api = session->api;
    int codec = session->codec;
    const NV_ENC_SEI_PAYLOAD *payloads = take_pointer(copy, api->payloads[codec]);
    uint32_t count = number_at(copy, api->payload_count[codec]);
    const struct {
        const char *name;
        const void *data;
        size_t size;
    } parts[] = {
        { "qp_map", take_pointer(copy, api->qp_map), number_at(copy, api->qp_map + 8) },
        { "light_level", take_pointer(copy, api->light_level[codec]), SIM_LIGHT_LEVEL_SIZE },
        { "mastering", take_pointer(copy, api->mastering[codec]), SIM_MASTERING_SIZE },
        { "displays", take_pointer(copy, api->displays[codec]), SIM_DISPLAYS_SIZE },
    };

    if (count && !sim_readable(payloads, count * sizeof(*payloads)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (payloads[i].payloadSize && !sim_readable(payloads[i].payload, payloads[i].payloadSize))
            return false;
        append_sei(output, payloads[i].payloadType, payloads[i].payload, payloads[i].payloadSize);
        sim_log("attached: sei type=%u size=%u", payloads[i].payloadType, payloads[i].payloadSize);
    }
    for (int i = 0; i < HWS_COUNT(parts); i++) {
        if (!parts[i].data)
            continue;
        if (!sim_readable(parts[i].data, parts[i].size))
            return false;
        output->checksum = sim_hash(output->checksum + i, parts[i].data, parts[i].size);
        sim_log("attached: %s", parts[i].name);
    }
    return true;
}

/* Write the start of a packet: the headers of a key frame, and the caller's SEI messages. */
static bool start_packet(const Session *session, const NV_ENC_PIC_PARAMS *params, Buffer *output)
{
    size_t size = session->api->sizes[SIM_PIC_PARAMS];
    uint8_t copy[SIM_STRUCT_MAX], headers[256];

    output->size = 0;
    output->checksum = session->checksum;
    if (!output->number || params->encodePicFlags & NV_ENC_PIC_FLAG_OUTPUT_SPSPPS)
        append(output, headers, sim_h264_headers(headers, session->width, session->height));
    memcpy(copy, params, size);
    if (!read_attachments(session, copy, output))
        return false;
    /* Where a picture lies makes no difference to its packet. */
    take_pointer(copy, offsetof(NV_ENC_PIC_PARAMS, inputBuffer));
    take_pointer(copy, offsetof(NV_ENC_PIC_PARAMS, outputBitstream));
    memset(copy + offsetof(NV_ENC_PIC_PARAMS, inputPitch), 0, sizeof(params->inputPitch));
    output->checksum = sim_hash(output->checksum, copy, size);
    return true;
}

/* Formats other than 4:2:0 come out as their first bytes, in all three planes. */
static Picture find_planes(const Session *session, const Buffer *input, const uint8_t *data)
{
    int size = sim_row_size(input->format, 1), pitch = input->pitch;
    const uint8_t *luma = data + size - 1, *chroma = luma + (size_t)pitch * input->rows;
    Picture picture = { session->width,
                        session->height,
                        { luma, chroma, chroma + size },
                        { pitch, pitch, pitch },
                        { size, 2 * size, 2 * size } };

    if (input->format == NV_ENC_BUFFER_FORMAT_YV12 || input->format == NV_ENC_BUFFER_FORMAT_IYUV) {
        int first = input->format == NV_ENC_BUFFER_FORMAT_YV12 ? 2 : 1;
        picture.planes[first] = chroma;
        picture.planes[3 - first] = chroma + (size_t)pitch / 2 * ((input->rows + 1) / 2);
        picture.pitches[1] = picture.pitches[2] = pitch / 2;
        picture.steps[1] = picture.steps[2] = 1;
    } else if (input->format != NV_ENC_BUFFER_FORMAT_NV12 &&
               input->format != NV_ENC_BUFFER_FORMAT_YUV420_10BIT) {
        picture.planes[1] = picture.planes[2] = luma;
    }
    return picture;
}

/* For the formats that the packet's picture does not hold in full. */
static uint32_t hash_samples(uint32_t hash, const Session *session, const Buffer *input,
                             const uint8_t *data)
{
    int rows = (int)(sim_picture_size(input) / input->pitch);

    if (input->format <= NV_ENC_BUFFER_FORMAT_IYUV)
        return hash;
    for (int row = 0; row < rows; row++) {
        bool halved = row >= input->rows && input->format == NV_ENC_BUFFER_FORMAT_YUV420_10BIT;

        if (row % input->rows < session->height >> halved)
            hash = sim_hash(hash, data + (size_t)row * input->pitch,
                            sim_row_size(input->format, session->width));
    }
    return hash;
}

/* Whether this process is hwslim's server: "hwslim server ...". */
static bool in_server(void)
{
    char arguments[4096] = "";
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, arguments, sizeof(arguments) - 2);

    if (fd >= 0)
        close(fd);
    return size > 0 && !strcmp(arguments + strlen(arguments) + 1, "server");
}

static int finish_packet(Session *session, Buffer *output)
{
    const Buffer *input = output->source;
    const uint8_t *data = sim_memory_at(input->address, sim_picture_size(input));
    uint8_t note[20] = "hwslim simulator", *slice;
    Picture picture;

    output->source = NULL;
    if (!data || input->locked)
        return VIOLATION(NV_ENC_ERR_RESOURCE_NOT_MAPPED, "the input is gone or locked");
    if (sim_setting("HWSIM_STALE_INPUTS", 0))
        sim_log("padding: %s", data[sim_picture_size(input) - 1] ? "stale" : "clear");
    picture = find_planes(session, input, data);
    output->checksum = hash_samples(output->checksum, session, input, data);
    if (sim_setting("HWSIM_UNREPEATABLE", 0))
        output->checksum += (uint32_t)hws_now();
    memcpy(note + 16, &output->checksum, 4);
    append_sei(output, SEI_USER_DATA, note, sizeof(note));

    session->idr_count += !output->number;
    if (!(slice = malloc(sim_h264_bound(session->width, session->height))))
        abort();
    append(output, slice, sim_h264_picture(slice, &picture, output->number, session->idr_count));
    free(slice);
    /* One bit of the last sample, which leaves the packet valid. */
    if (output->number == 1 && sim_setting("HWSIM_CORRUPT_FORWARDED", 0) && in_server())
        output->bytes[output->size - 2] ^= 0x40;
    output->written = true;
    return 0;
}

/* Reads the oldest inputs as late as it may, and after the work on the session's stream alone. */
static int encode_pending(Session *session, int count)
{
    Buffer *outputs[MAX_PENDING];
    int status = 0;

    if (count && sim_stream_finish(session->stream ? *session->stream : NULL))
        status = NV_ENC_ERR_GENERIC;
    memcpy(outputs, session->pending, sizeof(outputs));
    session->pending_count -= count;
    for (int i = 0; i < session->pending_count; i++)
        session->pending[i] = outputs[count + i];
    for (int i = 0; i < count; i++) {
        status = status ? status : finish_packet(session, outputs[i]);
        outputs[i]->source = NULL;
    }
    return status;
}

/* How many pictures can be encoded: those past the lookahead, in whole groups of B-frames. */
static int count_ready(const Session *session)
{
    int seen = session->pending_count - session->lookahead;

    return seen > 0 && (seen >= session->delay || !session->pending[seen - 1]->number) ? seen : 0;
}

static int submit(Session *session, const NV_ENC_PIC_PARAMS *params)
{
    NEED_BUFFER(input, params->inputBuffer, INPUT | MAPPING);
    NEED_BUFFER(output, params->outputBitstream, BITSTREAM);
    size_t stack = (size_t)sim_setting("HWSIM_NVENC_STACK", 0);
    int ready;

    if (!session->width || output->source || output->locked)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "not initialized, or the output is in use");
    if (!input->written || input->width < session->width || input->rows < session->height)
        return VIOLATION(NV_ENC_ERR_INVALID_PARAM, "the input is too small, or was never written");
    /* As at the launch of a kernel of the encoder's own. */
    if (stack > session->object.context->limits[CU_LIMIT_STACK_SIZE] &&
        sim_set_stack(session->object.context, stack))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    if (params->encodePicFlags & NV_ENC_PIC_FLAG_FORCEIDR ||
        (uint32_t)session->number >= session->gop)
        session->number = 0;
    output->number = session->number;
    output->written = false;
    if (params->completionEvent || !start_packet(session, params, output))
        return VIOLATION(NV_ENC_ERR_INVALID_PTR, "a pointer that leads nowhere");
    output->source = input;
    output->time = params->inputTimeStamp;
    output->duration = params->inputDuration;
    output->type = !session->number++                                    ? NV_ENC_PIC_TYPE_IDR
                   : params->encodePicFlags & NV_ENC_PIC_FLAG_FORCEINTRA ? NV_ENC_PIC_TYPE_I
                                                                         : NV_ENC_PIC_TYPE_P;
    session->pending[session->pending_count++] = output;
    ready = count_ready(session);
    return ready ? encode_pending(session, ready) : NV_ENC_ERR_NEED_MORE_INPUT;
}

static int nvEncEncodePicture(void *handle, NV_ENC_PIC_PARAMS *params)
{
    int status;
    ENTER_RELEASING(NV_ENC_ERR_GENERIC);
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_PIC_PARAMS, params);

    if (!(params->encodePicFlags & NV_ENC_PIC_FLAG_EOS))
        return injected ? injected : submit(session, params);
    status = encode_pending(session, session->pending_count);
    return injected ? injected : status;
}

/* Sleep without the lock, as a wait for the engine holds up no other thread. */
static void wait_for_engine(void *handle)
{
    const Session *session = sim_get(SESSION, handle);
    int64_t time = sim_setting("HWSIM_PACKET_MS", 0) * HWS_MILLISECOND;

    if (!session || !time || sim_setting("HWSIM_PACKET_WIDTH", session->width) != session->width)
        return;
    sim_log("waiting for a packet");
    sim_unlock();
    hws_sleep(time);
    sim_lock();
}

static int nvEncLockBitstream(void *handle, NV_ENC_LOCK_BITSTREAM *params)
{
    ENTER_NVENC();
    wait_for_engine(handle);
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_LOCK_BITSTREAM, params);
    NEED_BUFFER(output, params->outputBitstream, BITSTREAM);

    if (!output->written)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "nothing has been encoded into it");
    if (params->sliceOffsets && !sim_readable(params->sliceOffsets, 1))
        return VIOLATION(NV_ENC_ERR_INVALID_PTR, "a pointer that leads nowhere");
    params->bitstreamBufferPtr = output->bytes;
    params->bitstreamSizeInBytes = (uint32_t)output->size;
    params->outputTimeStamp = output->time;
    params->outputDuration = output->duration;
    params->pictureType = output->type;
    params->frameAvgQP = 1;
    return sim_set_locked(handle, output, BITSTREAM, true);
}

void sim_provide_pictures(NV_ENCODE_API_FUNCTION_LIST *list)
{
    PROVIDE(nvEncEncodePicture);
    PROVIDE(nvEncLockBitstream);
}
