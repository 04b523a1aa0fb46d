#include "compiler/tools/quantize/calibration.h"

#include "compiler/onnx/write/excerpt.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/quantize/feedback.h"
#include "compiler/tools/quantize/smoothing.h"
#include "compiler/tools/quantize/windows.h"
#include "runtime/core/bundle_scalar.h"

// Of each channel.
typedef struct {
    double *sums, count;
} Means;

// What is collected about one value. Any part may be absent.
typedef struct {
    const char *name;
    Histogram *histogram;
    Means means;
    Layers gram_owners;
} Observed;

typedef struct {
    Calibration result;
    LIST(Observed *) values;
    Table by_name;
    Table grams; // by layer
} Calibrator;

static Observed *observed(Calibrator *calibrator, const char *name) {
    if (!table_get_named(&calibrator->by_name, name)) {
        PUSH(calibrator->values, NEW(Observed));
        LAST(calibrator->values)->name = name;
        table_set_named(&calibrator->by_name, name, LAST(calibrator->values));
    }
    return table_get_named(&calibrator->by_name, name);
}

// Of a layer that gets four bits; or else 0. Whoever calibrates wants accuracy, so they are short.
static int64_t nibble_block(const Calibrator *calibrator, const Layer *layer) {
    Matrix row = {layer->matrix.at, 1, layer->matrix.depth};
    return calibrator->result.type == WEIGHT_INT4 && layer->kind == LAYER_MATRIX &&
                   !tied_table(layer)
               ? block_for(WEIGHT_INT4, row)
               : 0;
}

// The work grows with the cube of the depth, which eight bits do not repay for long. Shared weights
// get the nearest bytes, which are the same for each layer, and so are stored once.
static bool gets_feedback(const Calibrator *calibrator, const Layer *layer) {
    enum { DEEPEST = 1536 };
    if (calibrator->result.type == WEIGHT_INT4)
        return nibble_block(calibrator, layer);
    return (layer->kind == LAYER_MATRIX || layer->kind == LAYER_CONVOLUTION) &&
           layer->groups == 1 && layer->matrix.depth <= DEEPEST && !layer->is_shared;
}

// Matrix products with the same data share one.
static Gram *gram_for(Calibrator *calibrator, Layer *layer) {
    Observed *data = observed(calibrator, layer->data);
    FOR_EACH (owner, data->gram_owners)
        if (owner->kind == LAYER_MATRIX && layer->kind == LAYER_MATRIX)
            return table_get(&calibrator->grams, owner);
    PUSH(data->gram_owners, layer);
    return new_gram(layer->matrix.depth);
}

// Those of one group.
static int64_t input_channels(const Layer *layer) {
    return layer->kind == LAYER_MATRIX ? layer->matrix.depth : layer->weights->shape.at[1]->lo;
}

static void observe_layer(Calibrator *calibrator, Layer *layer) {
    if (gets_feedback(calibrator, layer))
        table_set(&calibrator->grams, layer, gram_for(calibrator, layer));
    if (calibrator->result.type == WEIGHT_INT8 && layer->bias && layer->kind != LAYER_TRANSPOSED)
        observed(calibrator, layer->data)->means.sums =
            NEW_ARRAY(double, layer->groups *input_channels(layer));
}

// A layer with a bias has its channels on the second axis.
static void add_to_means(Means *means, const Tensor *data) {
    int64_t channels = data->shape.at[1]->lo;
    int64_t places = element_count(dims_from(data->shape, 2))->lo;
    const float *value = data->data;
    for (int64_t line = 0; line < data->shape.at[0]->lo * channels; line++) {
        double sum = 0;
        for (int64_t i = 0; i < places; i++)
            sum += *value++;
        means->sums[line % channels] += sum;
    }
    means->count += (double)(data->shape.at[0]->lo * places);
}

static void observe_rows(const Calibrator *calibrator, const Layer *layer, const Tensor *data,
                         Stretch batch) {
    enum { FEWEST_ROWS = 8192, ROWS_FOR_CHANNEL = 16 }; // beyond which more tell little
    Gram *gram = table_get(&calibrator->grams, layer);
    int64_t wanted = ceil_quotient(MAX(FEWEST_ROWS, ROWS_FOR_CHANNEL * gram->depth) * batch.count,
                                   calibrator->result.program.examples->calibrating.count);
    add_to_gram(gram, sample_rows(layer, data, wanted, gram->depth));
}

static void observe_batch(Stretch batch, void *context) {
    const Calibrator *calibrator = context;
    const ExampleProgram *program = &calibrator->result.program;
    Tensor **outputs = run_batch(program, batch);
    FOR_EACH (value, calibrator->values) {
        const Tensor *data = output_named(program, outputs, value->name);
        const Tensor *factors = table_get_named(&calibrator->result.factors, value->name);
        ASSERT(data && data->type == TYPE_F32);
        data = factors ? smoothed(data, factors->data) : data;
        if (value->histogram)
            add_to_histogram(value->histogram, data->data, static_count(data));
        FOR_EACH (layer, value->gram_owners)
            observe_rows(calibrator, layer, data, batch);
        if (value->means.sums)
            add_to_means(&value->means, data);
    }
}

typedef struct {
    Layer *layer;
    Gram gram;
} Feedback;

static void feed_errors_back(void *context) {
    const Feedback *it = context;
    round_with_feedback(it->layer->matrix, it->gram, &it->layer->rounded);
}

static void round_to_nibbles(Layer *layer, int64_t block, Gram gram) {
    if (!is_finite_gram(gram))
        fail("the examples give '%s' values that are NaN or too large", layer->data);
    layer->factors = gram.factors = balancing_factors(layer->matrix, gram);
    layer->matrix = divided_by(layer->matrix, layer->factors);
    layer->rounded = round_matrix(layer->matrix, WEIGHT_INT4, block, importance_of_places(gram));
    in_own_session(feed_errors_back, &(Feedback){layer, gram});
}

static void round_to_bytes(Layer *layer, const Gram *gram) {
    layer->rounded = round_matrix(layer->matrix, WEIGHT_INT8, layer->matrix.depth, NULL);
    if (gram && is_finite_gram(*gram))
        in_own_session(feed_errors_back, &(Feedback){layer, *gram});
}

// A row of tiny weights gets a coarser grid if its bias would not fit in 32 bits.
static void make_room_for_bias(const Layer *layer, int64_t row, float data_scale) {
    const RoundedMatrix *rounded = &layer->rounded;
    float least = fabsf(layer->bias[row]) / data_scale * 0x1p-29F;
    float scale = grid_of(rounded, row).scale;
    if (scale > least)
        return;
    rounded->scales[row] = (uint16_t)narrow_encode(least > 0 ? least : 1, FORMAT_BFLOAT16);
    Grid grid = grid_of(rounded, row);
    for (int64_t i = row * rounded->block; i < (row + 1) * rounded->block; i++)
        rounded->codes[i] = (int8_t)nearest_step(&grid, layer->matrix.at[i]);
}

// What the rounding of a row's weights takes from its result, on average.
static double mean_loss(const Layer *layer, int64_t row, const Means *means) {
    int64_t depth = layer->matrix.depth;
    int64_t channels = input_channels(layer);
    const double *sums = means->sums + row / (layer->matrix.rows / layer->groups) * channels;
    float scale = grid_of(&layer->rounded, row).scale;
    double loss = 0;
    for (int64_t k = 0; k < depth; k++)
        loss +=
            sums[k / (depth / channels)] * (layer->matrix.at[row * depth + k] -
                                            scale * (float)layer->rounded.codes[row * depth + k]);
    return isfinite(loss / means->count) ? loss / means->count : 0;
}

static void round_bias(Layer *layer, float data_scale, const Means *means) {
    int32_t *codes = NEW_ARRAY(int32_t, layer->matrix.rows);
    for (int64_t row = 0; row < layer->matrix.rows; row++) {
        make_room_for_bias(layer, row, data_scale);
        double bias = layer->bias[row] + (means ? mean_loss(layer, row, means) : 0);
        double steps = bias / (data_scale * grid_of(&layer->rounded, row).scale);
        codes[row] = (int32_t)lrint(fmin(fmax(steps, -INT32_MAX), INT32_MAX));
    }
    layer->rounded_bias = codes;
}

// Layers that share their weights share four-bit codes too, which suit the first one's data.
static void round_layer(Calibrator *calibrator, Layer *layer) {
    int64_t block = nibble_block(calibrator, layer);
    const Gram *gram = table_get(&calibrator->grams, layer);
    const Layer *twin = layer->twin && !layer->twin->stays_float ? layer->twin : NULL;
    if (twin && (block || tied_table(layer))) {
        layer->rounded = twin->rounded;
        layer->factors = twin->factors;
    } else if (block) {
        round_to_nibbles(layer, block, *gram);
    } else {
        round_to_bytes(layer, gram);
    }
    if (calibrator->result.type == WEIGHT_INT8 && layer->bias && !tied_table(layer)) {
        const ByteGrid *grid = table_get_named(&calibrator->result.grids, layer->data);
        round_bias(layer, grid->scale,
                   layer->kind == LAYER_TRANSPOSED ? NULL
                                                   : &observed(calibrator, layer->data)->means);
    }
}

static void choose_grid(Calibration *calibration, const Observed *value) {
    if (has_nan(value->histogram))
        fail("the examples give '%s' values that are NaN", value->name);
    ByteGrid *grid = NEW(ByteGrid);
    *grid = best_byte_grid(value->histogram);
    table_set_named(&calibration->grids, value->name, grid);
}

// Zeros tell nothing of the range that the data will have, as when they are a first state.
static bool has_only_zeros(const Observed *value) {
    return value->histogram && value->histogram->least == value->histogram->most;
}

Calibration calibrate(Model *model, Layers layers, WeightType type, const Examples *examples) {
    Calibrator calibrator = {{type}};
    Activations activations =
        type == WEIGHT_INT8 ? choose_activations(model, layers) : (Activations){0};
    Strings sampled = activations.sampled;
    // In the order of the graph, so that a fault is named where it begins.
    for (int i = sampled.count - 1; i >= 0; i--)
        observed(&calibrator, sampled.at[i])->histogram = NEW(Histogram);
    FOR_EACH (layer, layers)
        if (!layer->stays_float)
            observe_layer(&calibrator, layer);
    Strings outputs = output_names(model);
    FOR_EACH (value, calibrator.values)
        PUSH(outputs, value->name);
    calibrator.result.program = build_for_examples(
        examples, cut_after(model, (int)model->proto->graph->n_node - 1, outputs));
    if (type == WEIGHT_INT8)
        calibrator.result.factors = smooth_layers(layers, &activations, &calibrator.result.program);
    for_each_batch(examples, examples->calibrating, "calibrating", observe_batch, &calibrator);
    FOR_EACH (value, calibrator.values)
        if (value->histogram)
            choose_grid(&calibrator.result, value);
    FOR_EACH (layer, layers) {
        show_progress("rounding: layer %d of %d", layer_index + 1, layers.count);
        layer->stays_float |= layer->data && has_only_zeros(observed(&calibrator, layer->data));
        if (!layer->stays_float)
            round_layer(&calibrator, layer);
    }
    return calibrator.result;
}
