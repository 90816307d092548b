/* The report as an SVG chart of GPU memory against instances, with a line for each setup. */
#include <math.h>
#include <stdlib.h>

#include "core/base/json.h"
#include "tools/load/load.h"

enum {
    WIDTH = 760,
    HEIGHT = 420,
    LEFT = 72,
    RIGHT = 570,
    TOP = 72,
    BOTTOM = 366,
    LABEL_HEIGHT = 34
};

/* These stay apart for colour-blind readers, and each line has its label. */
static const char *const colours[SETUP_COUNT] = { "#6b7280", "#d97706", "#0072b2", "#009e73" };

static const char *const labels[SETUP_COUNT] = { "stock", "stock, tuned by hand", "hwslim",
                                                 "hwslim with its server" };

typedef struct Axis {
    double step, end;
} Axis;

typedef struct Curve {
    const Trial *points[MAX_TRIALS];
    int count;
    Setup setup;
    double label_y;
} Curve;

static void write_text(FILE *file, const char *text)
{
    while (*text) {
        int length = hws_utf8_length(text);

        if (!length || (unsigned char)*text < ' ')
            fputc('?', file);
        else if (strchr("<>&\"", *text))
            fprintf(file, "&#%d;", *text);
        else
            fwrite(text, 1, length, file);
        text += HWS_MAX(length, 1);
    }
}

/* Up to eight steps of 1, 2 or 5 times a power of ten. */
static Axis make_axis(double largest)
{
    double power = pow(10, floor(log10(fmax(largest / 8, 1))));
    double step = largest <= 8 * power    ? power
                  : largest <= 16 * power ? 2 * power
                  : largest <= 40 * power ? 5 * power
                                          : 10 * power;

    return (Axis){ step, fmax(ceil(largest / step), 1) * step };
}

static double x_of(Axis axis, double instances)
{
    return LEFT + (RIGHT - LEFT) * instances / axis.end;
}

static double y_of(Axis axis, double mib)
{
    return BOTTOM - (BOTTOM - TOP) * mib / axis.end;
}

static int compare_trials(const void *a, const void *b)
{
    return (*(const Trial *const *)a)->instances - (*(const Trial *const *)b)->instances;
}

static int compare_labels(const void *a, const void *b)
{
    return (int)(((const Curve *)b)->label_y - ((const Curve *)a)->label_y);
}

static Curve make_curve(const Series *series, bool searched)
{
    Curve curve = { .setup = series->setup };

    for (const Trial *trial = series->trials; trial < series->trials + series->count; trial++)
        if (!trial->failed && trial->steady > 0 && (!searched || trial->real_time))
            curve.points[curve.count++] = trial;
    qsort((void *)curve.points, curve.count, sizeof(const Trial *), compare_trials);
    return curve;
}

static void write_frame(FILE *file, const Report *report, Axis x, Axis y)
{
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%d' height='%d' "
            "font-family='sans-serif' font-size='13' fill='#374151'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='16' y='28' font-size='17' font-weight='bold'>GPU memory against %s</text>\n"
            "<text x='16' y='48'>",
            WIDTH, HEIGHT, WIDTH, HEIGHT, report->settings->command ? "processes" : "instances");
    write_text(file, report->meter->gpu.name);
    fputs(", driver ", file);
    write_text(file, *report->meter->driver ? report->meter->driver : "unknown");
    fputs("; steady state, lower is better</text>\n", file);
    for (int i = 0; i * y.step <= y.end; i++)
        fprintf(file,
                "<path d='M%d %.1fH%d' stroke='%s'/><text x='%d' y='%.1f' "
                "text-anchor='end'>%.0f</text>\n",
                LEFT, y_of(y, i * y.step), RIGHT, i ? "#e5e7eb" : "#374151", LEFT - 8,
                y_of(y, i * y.step) + 4, i * y.step);
    for (int i = 0; i * x.step <= x.end; i++)
        fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n",
                x_of(x, i * x.step), BOTTOM + 18, i * x.step);
    fprintf(file,
            "<text x='%d' y='%d' text-anchor='middle'>running at once</text>\n"
            "<text transform='translate(20 %d) rotate(-90)' text-anchor='middle'>MiB</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 40, (TOP + BOTTOM) / 2);
}

static void write_curve(FILE *file, const Curve *curve, Axis x, Axis y)
{
    const Trial *last = curve->points[curve->count - 1];
    const char *colour = colours[curve->setup];

    fprintf(file, "<g fill='%s'>\n<polyline fill='none' stroke='%s' stroke-width='2.5' points='",
            colour, colour);
    for (int i = 0; i < curve->count; i++)
        fprintf(file, "%.1f,%.1f ", x_of(x, curve->points[i]->instances),
                y_of(y, hws_mib(curve->points[i]->steady)));
    fputs("'/>\n", file);
    for (int i = 0; i < curve->count; i++)
        fprintf(file, "<circle cx='%.1f' cy='%.1f' r='4'/>\n", x_of(x, curve->points[i]->instances),
                y_of(y, hws_mib(curve->points[i]->steady)));
    fprintf(file,
            "<text x='%d' y='%.1f' font-weight='bold'>%s</text>\n"
            "<text x='%d' y='%.1f'>%d at %d MiB each</text>\n</g>\n",
            RIGHT + 16, curve->label_y - 3, labels[curve->setup], RIGHT + 16, curve->label_y + 12,
            last->instances, hws_mib(last->steady / last->instances));
}

void write_chart(FILE *file, const Report *report)
{
    Curve curves[SETUP_COUNT];
    double instances = 1, mib = 1;
    int count = 0;
    Axis x, y;

    for (int i = 0; i < report->count; i++) {
        Curve *curve = &curves[count];

        *curve = make_curve(&report->series[i], report->settings->max);
        for (int j = 0; j < curve->count; j++) {
            instances = fmax(instances, curve->points[j]->instances);
            mib = fmax(mib, hws_mib(curve->points[j]->steady));
        }
        count += curve->count > 0;
    }
    x = make_axis(instances);
    y = make_axis(mib);
    write_frame(file, report, x, y);

    /* Each label stands beside the end of its line, pushed up to clear the one below. */
    for (int i = 0; i < count; i++)
        curves[i].label_y = y_of(y, hws_mib(curves[i].points[curves[i].count - 1]->steady));
    qsort(curves, count, sizeof(*curves), compare_labels);
    for (int i = 0; i < count; i++) {
        if (i)
            curves[i].label_y = fmin(curves[i].label_y, curves[i - 1].label_y - LABEL_HEIGHT);
        write_curve(file, &curves[i], x, y);
    }
    fputs("</svg>\n", file);
}
