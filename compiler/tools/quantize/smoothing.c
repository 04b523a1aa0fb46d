#include "compiler/tools/quantize/smoothing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    int64_t depth;
    float *largest; // finite magnitude in each channel
} Channels;

typedef struct {
    const ExampleProgram *program;
    LIST(Channels) values;
} Survey;

// Between two layers it would bring floats back, and shared weights cannot suit two layers' data.
static bool may_smooth(Layers layers, const Activations *activations, const char *name) {
    FOR_EACH (layer, layers)
        if (layer->data && !layer->stays_float && same_text(layer->data, name) &&
            (layer->kind != LAYER_MATRIX || layer->is_shared))
            return false;
    return !table_get_named(&activations->after_layers, name);
}

static void survey_batch(Stretch batch, void *context) {
    const Survey *survey = context;
    Tensor **outputs = run_batch(survey->program, batch);
    FOR_EACH (it, survey->values) {
        const Tensor *data = output_named(survey->program, outputs, it.name);
        const float *end = (const float *)data->data + static_count(data);
        for (const float *row = data->data; row < end; row += it.depth)
            for (int64_t k = 0; k < it.depth; k++)
                if (fabsf(row[k]) > it.largest[k] && isfinite(row[k]))
                    it.largest[k] = fabsf(row[k]);
    }
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

// The square root shares a channel's excess between the data and the weights. NULL if that is
// small.
static const float *factors_for(Channels channels) {
    const float worthwhile = 4, least = 1.0F / 64;
    size_t count = (size_t)channels.depth;
    float *sorted = memcpy(NEW_ARRAY(float, count), channels.largest, count * sizeof(float));
    qsort(sorted, count, sizeof *sorted, compare_floats);
    float median = sorted[count / 2];
    if (median == 0 || sorted[count - 1] < worthwhile * median)
        return NULL;
    float *factors = NEW_ARRAY(float, count);
    for (size_t k = 0; k < count; k++)
        factors[k] = fmaxf(sqrtf(median / fmaxf(channels.largest[k], median)), least);
    return factors;
}

const Tensor *smoothed(const Tensor *data, const float *factors) {
    int64_t depth = data->shape.at[data->shape.rank - 1]->lo;
    int64_t count = static_count(data);
    float *values = NEW_ARRAY(float, count);
    for (int64_t first = 0; first < count; first += depth)
        for (int64_t k = 0; k < depth; k++)
            values[first + k] = ((const float *)data->data)[first + k] * factors[k];
    return literal(TYPE_F32, data->shape, values);
}

Table smooth_layers(Layers layers, const Activations *activations, const ExampleProgram *program) {
    Survey survey = {program};
    Table seen = {0};
    FOR_EACH (layer, layers) {
        if (!layer->data || layer->stays_float || table_get_named(&seen, layer->data))
            continue;
        table_set_named(&seen, layer->data, layer);
        int64_t depth = layer->matrix.depth;
        if (may_smooth(layers, activations, layer->data))
            PUSH(survey.values, (Channels){layer->data, depth, NEW_ARRAY(float, depth)});
    }
    if (survey.values.count)
        for_each_batch(program->examples, program->examples->calibrating,
                       "finding the largest channels", survey_batch, &survey);
    Table chosen = {0};
    FOR_EACH (it, survey.values) {
        const float *factors = factors_for(it);
        if (factors)
            table_set_named(&chosen, it.name, literal(TYPE_F32, DIMS(integer(it.depth)), factors));
    }
    FOR_EACH (layer, layers) {
        const Tensor *factors =
            layer->data && !layer->stays_float ? table_get_named(&chosen, layer->data) : NULL;
        if (factors)
            layer->matrix = divided_by(layer->matrix, factors->data);
    }
    return chosen;
}
