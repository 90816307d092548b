/*
 * A job's default name. Other users and metrics servers see it, so it must hold no secret. People
 * put '@', '/' and '?' into passwords without escaping them, and cameras take credentials in the
 * path, so a URL is not simply split as the standard says: whatever could be secret is left out.
 */
#include <stdio.h>
#include <strings.h>

#include "core/command/command.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct Text {
    const char *start, *end;
} Text;

/* The first of these characters in text, or its end. */
static const char *find(Text text, const char *characters)
{
    while (text.start < text.end && !strchr(characters, *text.start))
        text.start++;
    return text.start;
}

static bool has(Text text, const char *characters)
{
    return find(text, characters) < text.end;
}

static bool has_only(Text text, const char *characters)
{
    while (text.start < text.end && strchr(characters, *text.start))
        text.start++;
    return text.start == text.end;
}

static Text after_last(Text text, char character)
{
    const char *last = memrchr(text.start, character, text.end - text.start);
    return (Text){ last ? last + 1 : text.start, text.end };
}

static bool is_host_and_port(Text text)
{
    const char *colon = find(text, ":");

    if (*text.start == '[')
        colon = find((Text){ find(text, "]"), text.end }, ":");
    if (!has_only((Text){ text.start, colon }, LETTERS DIGITS ".-_[]:%"))
        return false;
    return colon == text.end ||
           (text.end - colon > 1 && has_only((Text){ colon + 1, text.end }, DIGITS));
}

/* Whether an authority that reads as a host and port cannot be the start of "user:password". */
static bool is_surely_host(Text authority)
{
    Text host = after_last(authority, '@');
    int dots = 0;

    host.end = find(host, ":");
    for (const char *c = host.start; c < host.end; c++)
        dots += *c == '.';
    return !has(authority, ":@") || (dots == 3 && has_only(host, DIGITS "."));
}

/* Finds "host:port" in what follows a URL's scheme. False if it cannot be told from a secret. */
static bool find_host(Text text, bool has_key, Text *host)
{
    const char *start = text.start;

    for (;;) {
        Text authority = { start, find(text, "/?#") };
        const char *at = find((Text){ authority.end, text.end }, "@");
        bool plausible;

        *host = after_last((Text){ text.start, authority.end }, '@');
        plausible = is_host_and_port(*host);
        if (at == text.end)
            return plausible;
        /*
         * That '@' ends a password, or else it is inside a parameter or key whose rest is secret.
         */
        if (plausible && (has_key || has((Text){ authority.end, at }, "?#=;& ")))
            return is_surely_host(authority);
        text.start = at + 1;
    }
}

/* Whether a segment of a path has parameters, plain or percent-encoded, or announces a secret. */
static bool may_be_secret(Text segment)
{
    static const char *const words[] = { "user", "username", "login",  "pass", "password",
                                         "pwd",  "token",    "secret", "key",  "auth" };
    size_t length = segment.end - segment.start;

    for (int i = 0; i < HWS_COUNT(words); i++)
        if (strlen(words[i]) == length && !strncasecmp(segment.start, words[i], length))
            return true;
    for (const char *c = segment.start; c + 2 < segment.end; c++)
        if (*c == '%' && (c[1] == '3' || hws_in_list("23 25 26 40", c + 1, 2)))
            return true;
    return has(segment, "=&;:@");
}

/* Where the part of a path that can be shown ends. In RTMP all but the application is a key. */
static const char *end_of_public_path(Text path, bool rtmp)
{
    const char *end = path.start;

    path.end = find(path, "?#| ");
    while (end < path.end) {
        Text segment = { end + 1, find((Text){ end + 1, path.end }, "/") };

        if (may_be_secret(segment) || segment.start == segment.end ||
            (rtmp && (end != path.start || segment.end == path.end)))
            break;
        end = segment.end;
    }
    return end;
}

static Text label_of_url(Text scheme, Text rest)
{
    bool rtmp = scheme.end - scheme.start >= 4 && !strncasecmp(scheme.start, "rtmp", 4);
    Text host;

    if (!find_host(rest, rtmp, &host) || host.start == host.end)
        return scheme;
    return (Text){ host.start, end_of_public_path((Text){ host.end, rest.end }, rtmp) };
}

/* Steps over the protocols that only wrap another URL. Of a list, it keeps the first. */
static Text unwrap(const char *url)
{
    Text text = { url, url + strlen(url) };

    while (hws_in_list("async cache concat concatf crypto file subfile tee", text.start,
                       find(text, ":,") - text.start) &&
           has(text, ":"))
        text.start = find(text, ":") + 1;
    for (const char *bar = text.start; text.start != url && (bar = strchr(bar, '|')); bar++) {
        size_t scheme = strspn(bar + 1, LETTERS);

        /* A '|' can be part of a password, unless a URL begins after it or no '@' follows. */
        if (!strchr(bar, '@') || (hws_in_list("http https rtsp rtmp ftp sftp", bar + 1, scheme) &&
                                  hws_starts_with(bar + 1 + scheme, "://")))
            return (Text){ text.start, bar };
    }
    return text;
}

static Text label_of(const HwsInput *input)
{
    Text text = unwrap(input->url), word = { text.start, find(text, ":=,;[") };
    const char *mark = memmem(text.start, text.end - text.start, "://", 3);

    if ((input->format && !strcmp(input->format, "lavfi")) || hws_starts_with(text.start, "data:"))
        return word;
    if (mark) {
        Text scheme = { mark, mark };

        while (scheme.start > text.start && strchr(LETTERS, scheme.start[-1]))
            scheme.start--;
        return label_of_url(scheme, (Text){ mark + 3, text.end });
    }
    /* A mistyped URL, such as "rtsp:/user:password@host", is no file's name. */
    if (has(text, ":") && has((Text){ find(text, ":"), text.end }, "@?=#"))
        return (Text){ text.start, text.start };
    return after_last(text, '/');
}

void hws_command_label(const HwsCommand *command, char name[HWS_NAME_SIZE])
{
    Text text = command->input_count ? label_of(&command->inputs[0]) : (Text){ 0 };
    int length = text.start ? (int)HWS_MIN(text.end - text.start, HWS_NAME_SIZE - 1) : 0;

    /* Do not cut before a UTF-8 continuation byte. */
    while (length && (text.start[length] & 0xc0) == 0x80)
        length--;
    if (length)
        snprintf(name, HWS_NAME_SIZE, "%.*s", length, text.start);
    else
        snprintf(name, HWS_NAME_SIZE, "ffmpeg");
}
