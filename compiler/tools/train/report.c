#include "compiler/tools/train/report.h"

#include "compiler/support/terminal.h"
#include "runtime/training/bundle_checkpoint.h"

#include <inttypes.h>
#include <math.h>

enum { REPORT_FORMAT = 1 };

void print_training(FILE *out, const Training *training) {
    int64_t numbers = 0;
    int learned = 0;
    FOR_EACH (parameter, training->parameters) {
        numbers += parameter.is_statistic ? 0 : static_count(parameter.value);
        learned += !parameter.is_statistic;
    }
    int statistics = training->parameters.count - learned;
    if (out)
        fprintf(out, "learns:    %" PRId64 " number%s in %d tensor%s, by %s on %s%s\n", numbers,
                plural(numbers), learned, plural(learned), training->program.info.optimizer,
                training->program.info.loss,
                statistics
                    ? format("; and keeps %d running statistic%s", statistics, plural(statistics))
                    : "");
    for (int i = 0; out && i < learned; i++)
        fprintf(out, "  %s %s\n", as_terminal_text(training->parameters.at[i].name),
                dims_text(training->parameters.at[i].value->shape));
    FOR_EACH (note, training->notes)
        say(format("note: %s", note));
}

static const float *row_of(const Tensor *history, int64_t step) {
    return (const float *)history->data + step * HISTORY_COLUMNS;
}

static void put_epoch(Json *entry, const Tensor *history, int64_t first, int64_t stop,
                      bool has_accuracy) {
    EpochMeans means = mean_of_rows(row_of(history, first), stop - first);
    const float *last = row_of(history, stop - 1);
    put_number(entry, "steps", (double)stop);
    put_number(entry, "loss", means.loss);
    // What is NaN becomes null.
    put_number(entry, "accuracy", has_accuracy ? means.accuracy : NAN);
    put_number(entry, "validation_loss", last[HISTORY_VALIDATION_LOSS]);
    put_number(entry, "validation_accuracy", last[HISTORY_VALIDATION_ACCURACY]);
}

static void put_column(Json *report, const char *key, const Tensor *history, int column) {
    Json *array = put_array(report, key);
    for (int64_t step = 0; step < history->shape.at[0]->lo; step++)
        put_number(array, NULL, row_of(history, step)[column]);
}

Json *training_report(const Training *training, const Tensor *history) {
    const bundle_training_info *info = &training->program.info;
    int64_t steps = history->shape.at[0]->lo;
    Json *report = new_json_object();
    put_number(report, "format", REPORT_FORMAT);
    put_text(report, "loss_kind", info->loss);
    put_text(report, "optimizer", info->optimizer);
    Json *parameters = put_array(report, "parameters");
    Json *statistics = put_array(report, "statistics");
    FOR_EACH (parameter, training->parameters)
        put_text(parameter.is_statistic ? statistics : parameters, NULL, parameter.name);
    put_texts(report, "notes", training->notes);
    Json *epochs = put_array(report, "epochs");
    for (int64_t first = 0, stop = 1; stop <= steps; stop++) {
        if (stop < steps &&
            row_of(history, stop)[HISTORY_EPOCH] == row_of(history, first)[HISTORY_EPOCH])
            continue;
        put_epoch(put_object(epochs, NULL), history, first, stop, info->has_accuracy);
        if (stop == steps)
            put_epoch(report, history, first, stop, info->has_accuracy);
        first = stop;
    }
    put_column(report, "losses", history, HISTORY_LOSS);
    put_column(report, "gradient_norms", history, HISTORY_GRADIENT_NORM);
    put_column(report, "learning_rates", history, HISTORY_LEARNING_RATE);
    return report;
}

// ---- The chart

enum { WIDTH = 720, HEIGHT = 400, LEFT = 70, RIGHT = 690, TOP = 44, BOTTOM = 350 };

typedef struct {
    double low, high, tick;
} Scale;

// Between round numbers, with five or so ticks.
static Scale round_scale(double low, double high, double least_tick) {
    double rough = fmax((high - low) / 5, fmax(least_tick, 1e-6 * fabs(high)));
    double power = pow(10, floor(log10(rough)));
    double tick = power * (rough <= power       ? 1
                           : rough <= 2 * power ? 2
                           : rough <= 5 * power ? 5
                                                : 10);
    low = floor(low / tick) * tick;
    return (Scale){low, fmax(ceil(high / tick) * tick, low + tick), tick};
}

static double place(Scale scale, double value, int from, int to) {
    return from + (value - scale.low) / (scale.high - scale.low) * (to - from);
}

// Of the losses that a column has in each of some hundred stretches of steps, the mean.
static void draw_curve(Text *svg, const Tensor *history, int column, Scale across, Scale up) {
    enum { MOST_POINTS = 600 };
    bool is_training = column == HISTORY_LOSS;
    const char *colour = is_training ? "#1f6fb2" : "#d9730d";
    int64_t steps = history->shape.at[0]->lo;
    int64_t stretch = ceil_quotient(steps, MOST_POINTS);
    Text points = {0};
    Text dots = {0};
    for (int64_t first = 0; first < steps; first += stretch) {
        double sum = 0;
        double at = 0;
        double count = 0;
        for (int64_t step = first; step < MIN(first + stretch, steps); step++) {
            if (!isfinite(row_of(history, step)[column]))
                continue;
            sum += row_of(history, step)[column];
            at += (double)step + 1;
            count++;
        }
        if (count == 0)
            continue;
        double x = place(across, at / count, LEFT, RIGHT);
        double y = place(up, sum / count, BOTTOM, TOP);
        text_printf(&points, " %.1f,%.1f", x, y);
        if (!is_training || steps == 1)
            text_printf(&dots, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>\n", x, y,
                        colour);
    }
    if (!points.length)
        return;
    text_printf(svg,
                "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" points=\"%s\"/>\n%s",
                colour, text_string(&points) + 1, text_string(&dots));
    text_printf(svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" fill=\"%s\">%s</text>\n",
                is_training ? RIGHT - 90 : RIGHT, TOP - 16, colour,
                is_training ? "training" : "validation");
}

const char *loss_chart(const Tensor *history, const char *loss_name) {
    static const int columns[] = {HISTORY_LOSS, HISTORY_VALIDATION_LOSS};
    int64_t steps = history->shape.at[0]->lo;
    double low = 0;
    double high = 0;
    for (int64_t i = 0; i < 2 * steps; i++) {
        double loss = row_of(history, i / 2)[columns[i % 2]];
        low = isfinite(loss) ? fmin(low, loss) : low;
        high = isfinite(loss) ? fmax(high, loss) : high;
    }
    Scale across = round_scale(0, (double)steps, 1);
    Scale up = round_scale(low, high, 1e-30);
    Text svg = {0};
    text_printf(&svg,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" "
                "font-family=\"sans-serif\" font-size=\"13\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
                "<text x=\"%d\" y=\"%d\" font-size=\"16\">Loss (%s)</text>\n"
                "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n",
                WIDTH, HEIGHT, LEFT, TOP - 16, loss_name, (LEFT + RIGHT) / 2, HEIGHT - 10);
    for (int i = 0; i <= lround((up.high - up.low) / up.tick); i++) {
        double y = place(up, up.low + i * up.tick, BOTTOM, TOP);
        text_printf(&svg,
                    "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>"
                    "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
                    LEFT, y, RIGHT, LEFT - 8, y + 4, up.low + i * up.tick);
    }
    for (int i = 0; i <= lround(across.high / across.tick); i++)
        text_printf(&svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.0f</text>\n",
                    place(across, i * across.tick, LEFT, RIGHT), BOTTOM + 18, i * across.tick);
    for (int i = 0; i < COUNT_OF(columns); i++)
        draw_curve(&svg, history, columns[i], across, up);
    text_printf(&svg, "</svg>\n");
    return text_string(&svg);
}
