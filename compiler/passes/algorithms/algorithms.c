// Chooses how each product with constant weights is computed. Every algorithm in the table makes
// an offer, in the machine's cycles, and the lowest wins if it beats the product as it stands.
#include "compiler/passes/algorithms/algorithms.h"

#include "compiler/passes/graph/exactness.h"

static const struct {
    void (*offer)(Node *node, const Machine *machine, Offer *best);
    bool is_exact;    // wherever the direct sum is
    bool is_bfloat16; // it is asked only with --bf16; the others always, except with --no-winograd
} algorithms[] = {
    {offer_bfloat16, false, .is_bfloat16 = true},
    {offer_winograd, false},
};

double products_cycles(const Machine *machine, double count, double rows, int64_t columns,
                       int64_t depth) {
    const CostModel *costs = &machine->costs;
    double arithmetic =
        count * costs->product_cycles(machine, (int64_t)MIN(rows, MAX_EXTENT), columns, depth);
    // Weights stream in from memory while the arithmetic runs, though never quite for free.
    double streaming =
        count * (double)columns * (double)depth * sizeof(float) / costs->memory_bytes_per_cycle;
    return MAX(arithmetic, streaming) + 0.3 * MIN(arithmetic, streaming);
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
} Chooser;

static bool choose_algorithm(Node *node, void *context) {
    const Chooser *chooser = context;
    if (node->kind != NODE_CONTRACT || !is_kernel(node) || node->term->type != TYPE_F32 ||
        !reads_only_constants(node->factor) || column_axis(node) < 0)
        return true;
    const PassSettings *settings = chooser->settings;
    Offer best = {direct_cycles(node, settings->machine, 1)};
    for (int i = 0; i < COUNT_OF(algorithms); i++)
        if ((algorithms[i].is_bfloat16 ? settings->allows_bfloat16 : !settings->avoids_winograd) &&
            (algorithms[i].is_exact || !table_get(&chooser->exact, result_of(node))))
            algorithms[i].offer(node, settings->machine, &best);
    if (best.apply)
        best.apply(best.choice);
    return true;
}

void choose_algorithms(Graph *graph, const PassSettings *settings) {
    visit_nodes(graph->body, choose_algorithm, &(Chooser){settings, find_exact_products(graph)});
    inline_views(graph);
}
