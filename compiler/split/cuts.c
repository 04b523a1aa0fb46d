// A part's load is the larger of its shares of the work and of the memory, plus the time that it
// spends on what crosses its two boundaries. Dynamic programming finds the boundaries with the
// least sum of the loads' eighth powers, which the heaviest part dominates.
#include "compiler/split/steps.h"

#include "compiler/ir/profiles.h"
#include "compiler/support/text.h"

#include <math.h>

// The link between two parts, in a core's cycles. About 10 Gbit/s.
static const double cycles_per_byte = 2, cycles_per_message = 2000;

// Boundary `u` lies just before unit `u`.
typedef struct {
    const Units *units;
    const Machine *machine;
    double *cycles, *bytes; // of each unit; in the end, of all before it
    double memory_weight;   // against the work
    double *crossing;       // the cycles that a cut costs at each boundary
} Costs;

typedef struct {
    const Tensor *tensor;
    int first, last;  // of the units that hold or read it
    Integers readers; // of a weight: the units that multiply by it or look it up
} Reach;

// The boundaries that a loop's trips cross towards later units, and towards earlier ones.
typedef struct {
    bool *forwards, *backwards;
    double cycles;
} Traffic;

typedef struct {
    Costs *costs;
    double runs;
    LIST(Reach *) reaches;
    LIST(const Node *) loops;
    Table reach_of, traffic_of;
} Tally;

static double typical_bytes(const Tensor *tensor) {
    return (double)typical_value(tensor_bytes(tensor));
}

static double node_cycles(const Costs *costs, const Node *node, Tensors roots) {
    enum { CYCLES_PER_STEP = 8 };
    const Machine *machine = costs->machine;
    double count = typical_count(result_of(node)->shape);
    if (node->kind == NODE_CONCAT)
        return count / machine->lanes;
    if (!is_compute(node))
        return CYCLES_PER_STEP * MAX(count, typical_count(node_extents(node)));
    double terms = node->term ? count * typical_count(node->extents) : 0;
    if (node->kind != NODE_CONTRACT)
        return (terms + count * (1 + node->value->work_depth)) / machine->lanes;
    double cycles = terms / (machine->lanes * machine->costs.multiply_adds_per_cycle);
    FOR_EACH (root, roots)
        if (is_weight(costs->units, root))
            cycles += typical_bytes(root) / machine->costs.memory_bytes_per_cycle;
    return cycles;
}

static Traffic *traffic_of(Tally *tally, const Node *loop) {
    if (!table_get(&tally->traffic_of, loop)) {
        int count = tally->costs->units->names.count + 1;
        Traffic *traffic = NEW(Traffic);
        *traffic = (Traffic){NEW_ARRAY(bool, count), NEW_ARRAY(bool, count)};
        table_set(&tally->traffic_of, loop, traffic);
        PUSH(tally->loops, loop);
    }
    return table_get(&tally->traffic_of, loop);
}

static Reach *reach_of(Tally *tally, const Tensor *tensor) {
    if (!table_get(&tally->reach_of, tensor)) {
        int home = unit_of(tally->costs->units, tensor);
        Reach *reach = NEW(Reach);
        *reach = (Reach){tensor, home, home};
        table_set(&tally->reach_of, tensor, reach);
        PUSH(tally->reaches, reach);
    }
    return table_get(&tally->reach_of, tensor);
}

// `loop` is the innermost one in which the unit reads these, or NULL.
static void note_reads(Tally *tally, Tensors roots, int unit, const Node *loop) {
    const Units *units = tally->costs->units;
    FOR_EACH (root, roots) {
        Reach *reach = reach_of(tally, root);
        reach->first = MIN(reach->first, unit);
        reach->last = MAX(reach->last, unit);
        if (!reach->readers.count || LAST(reach->readers) != unit)
            PUSH(reach->readers, unit);
        const Node *producer = root->producer;
        if (!loop || !producer || (producer != loop && enclosing_loop(units, producer) != loop))
            continue;
        int home = unit_of(units, root);
        Traffic *traffic = traffic_of(tally, loop);
        for (int boundary = MIN(home, unit) + 1; boundary <= MAX(home, unit); boundary++)
            (home < unit ? traffic->forwards : traffic->backwards)[boundary] = true;
    }
}

static void tally_node(Tally *tally, const Node *node) {
    Costs *costs = tally->costs;
    const Units *units = costs->units;
    double trips = tally->runs * typical_trips(units, node->region);
    if (trips == 0 || !node->results.count || is_made_on_demand(units, result_of(node)))
        return;
    const Node *loop = enclosing_loop(units, node);
    for (int i = 0; regions_of(node).count && i < node->results.count; i++)
        note_reads(tally, roots_of(units, sources_of_result(node, i)),
                   unit_of(units, node->results.at[i]), node->kind == NODE_LOOP ? node : loop);
    if (regions_of(node).count)
        return;
    int unit = unit_of(units, result_of(node));
    Tensors roots = roots_of(units, node_operands(node));
    note_reads(tally, roots, unit, loop);
    if (result_of(node)->storage == STORAGE_OUTPUT)
        reach_of(tally, result_of(node))->first = 0;
    double cycles = trips * node_cycles(costs, node, roots);
    costs->cycles[unit] += cycles;
    if (loop)
        traffic_of(tally, loop)->cycles += cycles;
}

static double crossing_cycles(const Tally *tally, const Tensor *tensor) {
    enum { CACHE_GROWTH = 1000 }; // a cache is often far longer than is typical
    const Units *units = tally->costs->units;
    const Learnable *parameter = table_get(&units->variables, tensor);
    // A running statistic changes during the step, so only its own part may read it.
    if (parameter && parameter->gradient == tensor)
        return INFINITY;
    double trips = tensor->producer ? typical_trips(units, tensor->producer->region) : 1;
    double cycles = cycles_per_message + cycles_per_byte * typical_bytes(tensor);
    return tally->runs * trips * cycles * (tensor->whole ? CACHE_GROWTH : 1);
}

// A weight that two units read, as a tied embedding is, has a copy for each of them.
static void add_memory(Costs *costs, const Reach *reach) {
    enum { PARAMETER_COPIES = 4 }; // with its gradient and its moments
    const Tensor *tensor = reach->tensor;
    int count = reach->readers.count;
    for (int i = 0; tensor->storage == STORAGE_WEIGHTS && i < count; i++)
        costs->bytes[reach->readers.at[i]] += typical_bytes(tensor) * MIN(count, 2) / count;
    if (tensor->storage == STORAGE_STATE)
        costs->bytes[unit_of(costs->units, tensor)] +=
            typical_bytes(tensor) * (is_weight(costs->units, tensor) ? PARAMETER_COPIES : 1);
}

// If values cross both ways within a loop, or every trip decides whether to go on, then the parts
// take turns.
static void add_waiting(const Tally *tally, const Node *loop) {
    const Traffic *traffic = table_get(&tally->traffic_of, loop);
    int directions = is_true(loop->loop.again) ? 2 : 1;
    for (int boundary = 0; boundary < tally->costs->units->names.count; boundary++)
        if (traffic->forwards[boundary] + traffic->backwards[boundary] >= directions)
            tally->costs->crossing[boundary] += traffic->cycles / 2;
}

static void add_costs(Costs *costs, const SizeProfile *profile) {
    assume_profile(profile);
    Tally tally = {costs, profile ? profile->runs : 1};
    FOR_EACH (node, costs->units->nodes)
        tally_node(&tally, node);
    FOR_EACH (reach, tally.reaches) {
        if (!profile)
            add_memory(costs, reach);
        if (reach->tensor->storage == STORAGE_WEIGHTS || reach->first == reach->last)
            continue;
        double cycles = crossing_cycles(&tally, reach->tensor);
        for (int boundary = reach->first + 1; boundary <= reach->last; boundary++)
            costs->crossing[boundary] += cycles;
    }
    FOR_EACH (loop, tally.loops)
        add_waiting(&tally, loop);
    assume_profile(NULL);
}

// A cut before a map may part it from the product whose epilogue it would be.
static void prefer_whole_layers(Costs *costs) {
    const Units *units = costs->units;
    bool *reduces = NEW_ARRAY(bool, units->names.count);
    FOR_EACH (node, units->nodes)
        if (is_compute(node) && node->term && !is_made_on_demand(units, result_of(node)))
            reduces[unit_of(units, result_of(node))] = true;
    for (int unit = 0; unit < units->names.count; unit++)
        costs->crossing[unit] *= reduces[unit] ? 1 : 1.1;
}

// Turns each unit's amount into the share of all the units before it. Returns the total.
static double accumulate_shares(double *amounts, int count) {
    double total = 0;
    for (int unit = 0; unit <= count; unit++) {
        double own = amounts[unit];
        amounts[unit] = total;
        total += own;
    }
    for (int unit = 0; unit <= count; unit++)
        amounts[unit] /= MAX(total, 1);
    return MAX(total, 1);
}

// The two ends, and the cheapest boundary in each of many equal stretches of the load.
static Integers candidate_boundaries(const Costs *costs, int count) {
    enum { STRETCHES = 512 };
    Integers boundaries = {0};
    PUSH(boundaries, 0);
    int previous = -1;
    for (int unit = 1; unit < count; unit++) {
        int stretch = count <= STRETCHES
                          ? unit
                          : (int)(STRETCHES * (costs->cycles[unit] + costs->bytes[unit]));
        if (stretch != previous)
            PUSH(boundaries, unit);
        else if (costs->crossing[unit] < costs->crossing[LAST(boundaries)])
            LAST(boundaries) = unit;
        previous = stretch;
    }
    PUSH(boundaries, count);
    return boundaries;
}

static double load_between(const Costs *costs, int64_t first, int64_t stop, double total_cycles) {
    double work = costs->cycles[stop] - costs->cycles[first];
    double memory = costs->bytes[stop] - costs->bytes[first];
    if (work <= 0)
        return INFINITY;
    return MAX(work, costs->memory_weight * memory) +
           (costs->crossing[first] + costs->crossing[stop]) / total_cycles;
}

// Returns the first unit of each part, and then the count of all; or NULL if there is no way.
static int64_t *best_boundaries(const Costs *costs, const SplitOptions *options,
                                double total_cycles) {
    Integers at = candidate_boundaries(costs, costs->units->names.count);
    int parts = options->parts.count;
    double *best = NEW_ARRAY(double, at.count); // of the parts so far, if they end there
    int *starts = NEW_ARRAY(int, parts *at.count);
    for (int stop = 1; stop < at.count; stop++)
        best[stop] = INFINITY;
    FOR_EACH (part, options->parts) {
        for (int stop = at.count - 1; stop >= 0; stop--) {
            best[stop] = INFINITY;
            for (int first = 0; first < stop; first++) {
                double load = load_between(costs, at.at[first], at.at[stop], total_cycles);
                double sum = best[first] + pow(load / part.share, 8) * part.share;
                if (sum < best[stop])
                    best[stop] = sum, starts[part_index * at.count + stop] = first;
            }
        }
    }
    int64_t *boundaries = NEW_ARRAY(int64_t, parts + 1);
    for (int part = parts, stop = at.count - 1; part > 0; part--) {
        boundaries[part] = at.at[stop];
        stop = starts[(part - 1) * at.count + stop];
    }
    return isinf(best[at.count - 1]) ? NULL : boundaries;
}

int *choose_cuts(Split *split, const Units *units, const SplitOptions *options,
                 const Machine *machine) {
    int count = units->names.count;
    // Micro-batches are for speed, which the slowest part decides.
    Costs costs = {units,
                   machine,
                   NEW_ARRAY(double, count + 1),
                   NEW_ARRAY(double, count + 1),
                   options->micro_batch ? 0.5 : 1,
                   NEW_ARRAY(double, count + 1)};
    const int64_t *boundaries = NULL;
    if (count >= options->parts.count) {
        add_costs(&costs, NULL);
        for (int i = 0; i < units->graph->profiles.count; i++)
            add_costs(&costs, &units->graph->profiles.at[i]);
        prefer_whole_layers(&costs);
        accumulate_shares(costs.bytes, count);
        boundaries = best_boundaries(&costs, options, accumulate_shares(costs.cycles, count));
    }
    if (!boundaries)
        fail("--split: the model has too few nodes with work of their own for %d parts",
             options->parts.count);
    int *part_of_unit = NEW_ARRAY(int, count);
    for (int part = 0; part < options->parts.count; part++) {
        int64_t first = boundaries[part], stop = boundaries[part + 1];
        for (int64_t unit = first; unit < stop; unit++)
            part_of_unit[unit] = part;
        PUSH(split->parts, (GraphPart){.first_node = units->names.at[first],
                                       .last_node = units->names.at[stop - 1],
                                       .work = costs.cycles[stop] - costs.cycles[first],
                                       .memory = costs.bytes[stop] - costs.bytes[first]});
    }
    split->parts.at[part_of_unit[units->head_unit]].head_node = units->head_name;
    return part_of_unit;
}
