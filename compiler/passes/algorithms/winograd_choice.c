// Chooses Winograd's form for each axis of a convolution, by trying them all. A larger tile needs
// less arithmetic, but has more weights to stream, fewer rows to share them, and larger errors.
#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/passes/algorithms/winograd.h"

#include <math.h>

// The transforms are unrolled. Tiles of 8 x 8 positions measure slower than those of 6 x 6.
enum { MOST_POSITIONS = 49, MOST_OUTPUTS = 64 };

typedef struct {
    const Machine *machine;
    Layer layer; // the sizes that the forms apply to
    Tiling trial;
    Offer *best;
} Search;

// The transformed tiles of a large image do not fit in L2. Either they pass through L3, or the
// image is cut into blocks, each of which reads all the weights again.
static double overflow_cycles(const Machine *machine, double tile_bytes, double weight_bytes) {
    const CostModel *costs = &machine->costs;
    double l2_bytes = (double)machine->l2_bytes;
    double blocks = tile_bytes / (costs->cache_share.scratch * l2_bytes);
    if (blocks <= 1 || weight_bytes <= costs->cache_share.panel * l2_bytes)
        return 0;
    return MIN(2.5 * tile_bytes, 0.7 * (blocks - 1) * weight_bytes) / costs->l3_bytes_per_cycle;
}

static double estimate_cycles(const Search *search) {
    enum { POSITIONS_IN_REGISTERS = 36 }; // beyond about these, a transform spills ever more
    const Layer *layer = &search->layer;
    const Machine *machine = search->machine;
    const CostModel *costs = &machine->costs;
    double batch = typical_count(DIMS(layer->shape.at[0]));
    double tiles = batch, input_tiles = batch, pixels = batch, positions = 1;
    int64_t depth = layer->inputs;
    for (int axis = 0; axis < layer->rank; axis++) {
        Slide slide = layer->along[axis];
        Form form = search->trial.forms[axis];
        tiles *= typical_count(DIMS(count_tiles(slide, form)));
        input_tiles *= typical_count(DIMS(count_input_tiles(slide, form)));
        pixels *= typical_count(DIMS(slide.places));
        positions *= side_of(form);
        depth *= count_chunks(slide, form);
    }
    double groups = (double)layer->groups;
    double cycles = products_cycles(machine, positions * groups, tiles, layer->outputs, depth);

    double vector_bytes = (double)machine->lanes * sizeof(float);
    double inputs = (double)ceil_quotient(layer->groups * layer->inputs, machine->lanes);
    double outputs = groups * (double)ceil_quotient(layer->outputs, machine->lanes);
    double vectors = positions * (input_tiles * inputs + tiles * outputs);
    double spilling = pow(MAX(positions / POSITIONS_IN_REGISTERS, 1), 2);
    cycles += vectors * costs->data_transform_cycles * spilling;
    if (search->trial.removes_stride)
        cycles += pixels * groups * (double)layer->inputs;

    // A direct sum hides its reading and writing of the image behind arithmetic; a transform
    // cannot.
    double image_bytes = pixels * (inputs + outputs) * vector_bytes;
    if (image_bytes > (double)machine->l2_bytes)
        cycles += 0.7 * image_bytes / costs->l3_bytes_per_cycle;

    double weights = positions * (double)depth * outputs; // in vectors
    cycles += overflow_cycles(machine, vectors * vector_bytes, weights * vector_bytes);
    if (transforms_in_each_run(layer->node))
        cycles += weights * costs->weight_transform_cycles;
    double added = MAX(weights - typical_count(layer->node->extents) * outputs, 1);
    return cycles + added * vector_bytes * costs->weight_byte_cycles;
}

// Each product reads one position of every tile. If that is just a few cache lines from memory,
// the processor sees no stream in it. Then the transforms had better do the scattered work.
static bool needs_streams(const Search *search) {
    enum { FEW_CHANNELS = 96, TIMES_L2 = 4 };
    const Layer *layer = &search->layer;
    double bytes = (double)(layer->groups * layer->inputs) * sizeof(float);
    for (int axis = 0; axis < layer->rank; axis++) {
        Form form = search->trial.forms[axis];
        bytes *= typical_count(DIMS(count_input_tiles(layer->along[axis], form))) * side_of(form);
    }
    return layer->inputs <= FEW_CHANNELS && bytes > TIMES_L2 * (double)search->machine->l2_bytes;
}

static void consider(Search *search) {
    // A narrow win is not worth the larger code and weights, nor a small one two more stages.
    double cycles = 1.05 * estimate_cycles(search) + 2 * search->machine->costs.rendezvous_cycles;
    if (cycles >= search->best->cycles)
        return;
    Tiling *tiling = NEW(Tiling);
    *tiling = search->trial;
    tiling->has_positions_outermost = needs_streams(search);
    *search->best = (Offer){cycles, apply_winograd, tiling};
}

// What the forms of the axes so far come to.
typedef struct {
    int positions, outputs;
    double error_growth;
} Totals;

// Networks for sound pool nothing, and their decoders magnify the errors of the deep layers before
// them, whose long sums round most. Along one axis, the last steps in tile size also gain little.
static double most_error_growth(const Layer *layer) {
    enum { MANY_CHANNELS = 128, FOR_DEEP_SIGNALS = 8 };
    return layer->rank == 1 && layer->inputs > MANY_CHANNELS ? FOR_DEEP_SIGNALS : MOST_ERROR_GROWTH;
}

static void try_axes(Search *search, int axis, Totals totals);

static void try_form(Search *search, int axis, Totals totals, Form form) {
    totals.positions *= side_of(form);
    totals.outputs *= is_transformed(form) ? form.outputs * search->layer.along[axis].dilation : 1;
    if (totals.positions > MOST_POSITIONS || totals.outputs > MOST_OUTPUTS ||
        (totals.error_growth *= error_growth(form)) > most_error_growth(&search->layer))
        return;
    search->trial.forms[axis] = form;
    try_axes(search, axis + 1, totals);
}

static void try_axes(Search *search, int axis, Totals totals) {
    if (axis == search->layer.rank) {
        if (totals.outputs > 1)
            consider(search);
        return;
    }
    Slide slide = search->layer.along[axis];
    try_form(search, axis, totals, (Form){1, 1, 1});
    for (int m = 2; slide.taps > slide.stride && m < MIN(LARGEST_SIDE, slide.places->hi + 1); m++) {
        try_form(search, axis, totals, (Form){m, slide.taps, slide.stride});
        if (slide.stride == 1 && m < slide.taps)
            try_form(search, axis, totals, (Form){m, m, 1});
    }
}

// As in a short-time Fourier transform. Its silent frames must stay zero beside loud ones, since a
// logarithm or a phase usually follows.
static bool is_filter_bank(const Layer *layer) {
    enum { FEW_CHANNELS = 8 };
    int filtered_axes = 0;
    for (int axis = 0; axis < layer->rank; axis++)
        filtered_axes += layer->along[axis].taps > 1;
    return filtered_axes == 1 && layer->inputs < FEW_CHANNELS;
}

void offer_winograd(Node *node, const Machine *machine, Offer *best) {
    Search search = {machine, .best = best};
    if (!as_layer(node, &search.layer) || is_filter_bank(&search.layer))
        return;
    // Narrow weights are transformed in each run, which takes a plain load of them.
    bool is_narrow = widens_factor(node);
    if (is_narrow && (node->factor->op != OP_CAST || node->factor->args[0]->type == TYPE_U4))
        return;
    search.trial.layer = search.layer;
    try_axes(&search, 0, (Totals){1, 1, 1});
    search.layer = sizes_without_stride(&search.layer);
    search.trial.removes_stride = true;
    if (!is_narrow && search.layer.inputs > search.trial.layer.inputs)
        try_axes(&search, 0, (Totals){1, 1, 1});
}
