#include "core/command/graph.h"

#define BLANKS " \t\r\n"

/* Filters that hand each frame straight on, without looking at its pixels. */
#define PASSING_FILTERS "setpts settb setparams setsar setdar null trim"

static const char *skip_labels(const char *text)
{
    for (text += strspn(text, BLANKS); *text == '['; text += strspn(text, BLANKS)) {
        text += strcspn(text, "]");
        text += *text == ']';
    }
    return text;
}

/* Finds the first of the delimiters that is neither quoted nor escaped. */
static const char *skip_to(const char *text, const char *delimiters)
{
    bool quoted = false;

    for (; *text && (quoted || !strchr(delimiters, *text)); text++) {
        if (*text == '\'')
            quoted = !quoted;
        else if (*text == '\\' && !quoted && text[1])
            text++;
    }
    return text;
}

bool hws_graph_next(const char *graph, HwsFilter *filter)
{
    const char *text = filter->end ? filter->end : graph, *options;
    bool starts_chain = !filter->end || *text == ';';

    if (!*text)
        return false;
    text += filter->end != NULL;
    text += strspn(text, BLANKS);
    *filter = (HwsFilter){ skip_labels(text), .label = *text == '[' ? text + 1 : NULL,
                           .starts_chain = starts_chain };
    filter->length = strcspn(filter->name, "=@,;[" BLANKS);
    filter->doubtful =
        memchr(filter->name, '\'', filter->length) || memchr(filter->name, '\\', filter->length);
    options = skip_to(filter->name, "=,;[");
    filter->options = options + (*options == '=');
    text = skip_to(filter->options, ",;[");
    filter->options_length = text - filter->options;
    filter->end = skip_to(skip_labels(text), ",;");
    return true;
}

bool hws_filter_is(const HwsFilter *filter, const char *names)
{
    return hws_in_list(names, filter->name, filter->length);
}

bool hws_filter_has_suffix(const HwsFilter *filter, const char *suffixes)
{
    const char *mark = memrchr(filter->name, '_', filter->length);

    return mark && hws_in_list(suffixes, mark + 1, filter->name + filter->length - mark - 1);
}

/* Steps to the filter that gets this one's frames, if no label comes between them. */
static bool step_along_chain(const char *graph, HwsFilter *filter)
{
    return filter->options[filter->options_length] == ',' && hws_graph_next(graph, filter) &&
           !filter->label;
}

bool hws_chain_needs_cuda(const char *graph, HwsFilter filter)
{
    while (hws_filter_is(&filter, PASSING_FILTERS " fps"))
        if (!step_along_chain(graph, &filter))
            return false;
    return hws_filter_is(&filter, "hwdownload") ||
           (hws_filter_has_suffix(&filter, "cuda") && !hws_filter_is(&filter, "hwupload_cuda"));
}

bool hws_graph_downloads_at_once(const char *graph)
{
    HwsFilter filter = { 0 };
    int rate_changes = 0; /* fps holds two frames */

    if (!hws_graph_next(graph, &filter))
        return false;
    while (hws_filter_is(&filter, PASSING_FILTERS " fps scale_cuda")) {
        rate_changes += hws_filter_is(&filter, "fps");
        if (!step_along_chain(graph, &filter))
            return false;
    }
    return rate_changes <= 1 && hws_filter_is(&filter, "hwdownload");
}
