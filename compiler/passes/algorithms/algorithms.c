// Chooses how each product is computed. Every algorithm in the table makes an offer, in the
// machine's cycles, and the lowest wins if it beats the product as it stands.
#include "compiler/passes/algorithms/algorithms.h"

#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/graph/hidden.h"

#include <math.h>

typedef struct {
    void (*offer)(Node *node, const Machine *machine, Offer *best);
    bool is_exact;    // wherever the direct sum is
    bool is_bfloat16; // it is asked only with --bf16; the others always, except with --no-winograd
    // It adds up rows of the data, so a large one swamps its partner. The caller's own numbers may
    // be of any size, like the loud and silent frames of a sound, so only hidden layers ask it.
    bool mixes_rows;
    bool takes_variables; // as the factor, and not only constant weights
} Algorithm;

static const Algorithm algorithms[] = {
    {offer_bfloat16, .is_bfloat16 = true},
    {offer_small_groups, .is_exact = true},
    {offer_winograd, .takes_variables = true},
    {offer_winograd_for_filters, .takes_variables = true},
    {offer_strassen, .mixes_rows = true},
};

double products_cycles(const Machine *machine, double count, double rows, int64_t columns,
                       int64_t depth) {
    const CostModel *costs = &machine->costs;
    double arithmetic =
        count * costs->product_cycles(machine, (int64_t)MIN(rows, MAX_EXTENT), columns, depth);
    double streaming =
        count * (double)columns * (double)depth * sizeof(float) / costs->memory_bytes_per_cycle;
    // Weights stream in while the arithmetic runs. The shorter of the two hides behind the longer,
    // and hides better the shorter it is.
    return hypot(arithmetic, streaming);
}

double direct_cycles(const Node *node, const Machine *machine, int terms_per_lane) {
    Dims shape = result_of(node)->shape;
    int columns = column_axis(node);
    double count = 1, rows = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != columns)
            *(uses_axis(node->factor, axis) ? &count : &rows) *=
                typical_count(DIMS(shape.at[axis]));
    return products_cycles(machine, count, rows, planned_extent(shape.at[columns]),
                           (int64_t)typical_count(node->extents) / terms_per_lane);
}

typedef struct {
    const PassSettings *settings;
    Table exact; // the products whose sums must not be rounded
    Table hidden;
} Chooser;

static bool is_allowed(const Algorithm *algorithm, const Node *node, const Chooser *chooser) {
    const PassSettings *settings = chooser->settings;
    return (algorithm->is_bfloat16 ? settings->allows_bfloat16 : !settings->avoids_winograd) &&
           (algorithm->is_exact || !table_get(&chooser->exact, result_of(node))) &&
           (algorithm->takes_variables || reads_only_constants(node->factor)) &&
           (!algorithm->mixes_rows || reads_only_hidden(&chooser->hidden, node->term));
}

static bool choose_algorithm(Node *node, void *context) {
    const Chooser *chooser = context;
    if (node->kind != NODE_CONTRACT || !is_kernel(node) || node->term->type != TYPE_F32 ||
        column_axis(node) < 0)
        return true;
    const PassSettings *settings = chooser->settings;
    Offer best = {direct_cycles(node, settings->machine, 1)};
    for (int i = 0; i < COUNT_OF(algorithms); i++)
        if (is_allowed(&algorithms[i], node, chooser))
            algorithms[i].offer(node, settings->machine, &best);
    if (best.apply)
        best.apply(best.choice);
    return true;
}

void choose_algorithms(Graph *graph, const PassSettings *settings) {
    visit_nodes(graph->body, choose_algorithm,
                &(Chooser){settings, find_exact_products(graph), find_hidden_tensors(graph)});
    inline_views(graph);
}
