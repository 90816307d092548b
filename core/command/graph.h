/* The filters in the text of a filter graph. */
#ifndef CORE_COMMAND_GRAPH_H
#define CORE_COMMAND_GRAPH_H

#include "core/base/util.h"

/* The pointers lead into the graph's text, so only the lengths say where the parts end. */
typedef struct HwsFilter {
    const char *name;
    size_t length;
    const char *options; /* after the '=', still quoted */
    size_t options_length;
    const char *label; /* after the '[' of its first input label, or NULL */
    bool starts_chain;
    bool doubtful;   /* its name is quoted or escaped */
    const char *end; /* the ',' or ';' after it, or the end of the text */
} HwsFilter;

/* Step through a graph's filters, starting from a zeroed filter. False at the end. */
bool hws_graph_next(const char *graph, HwsFilter *filter);

/* Whether a filter is one of these space-separated names. */
bool hws_filter_is(const HwsFilter *filter, const char *names);

/* Whether the part of a filter's name after its last '_' is one of these words. */
bool hws_filter_has_suffix(const HwsFilter *filter, const char *suffixes);

/*
 * Whether the chain that begins with this filter refuses software frames, because the first filter
 * in it that looks at pixels needs them on the GPU.
 */
bool hws_chain_needs_cuda(const char *graph, HwsFilter filter);

/* Whether a graph starts with a chain that reaches hwdownload and holds at most two frames. */
bool hws_graph_downloads_at_once(const char *graph);

#endif
