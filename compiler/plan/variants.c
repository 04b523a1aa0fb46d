// Variants by size. A kernel is planned for the typical sizes, and may suit a much smaller or
// larger run badly: its tile has rows that the run lacks, or its blocks no longer fit a cache. So
// its stages are planned again at each size profile, going outwards from the typical sizes. A new
// plan is kept only if it is estimated to be clearly faster than the one that would run otherwise.
// The host picks a variant by the sizes alone, so the bits do not depend on threads.
#include "compiler/ir/profiles.h"
#include "compiler/passes/access.h"
#include "compiler/plan/planner.h"

#include <math.h>

// Each variant costs code, and the time to compile it.
static const double most_cycles_kept = 0.8;

// How many times shorter or longer than is typical the further profiles are.
enum { LENGTH_RATIO = 16, LARGE_BATCH = 32 };

typedef LIST(const SizeProfile *) Profiles;

static bool is_image_side(const Graph *graph, const Expr *dim) {
    FOR_EACH (port, graph->inputs) {
        Dims shape = port.tensor->shape;
        if (!is_state(port) && shape.rank >= 4 &&
            (shape.at[shape.rank - 1] == dim || shape.at[shape.rank - 2] == dim))
            return true;
    }
    return false;
}

// Lengths vary most from run to run. Where there are none, the batch does.
static Profiles profiles_to_try(const Graph *graph) {
    SizeProfile *shorter = NEW(SizeProfile);
    SizeProfile *longer = NEW(SizeProfile);
    SizeProfile *batched = NEW(SizeProfile);
    bool has_length = false;
    bool has_batch = false;
    FOR_EACH (dim, graph->dims) {
        int64_t typical = typical_value(dim);
        if (typical <= 1) {
            table_set(&batched->sizes, dim, integer(LARGE_BATCH));
            has_batch = true;
        } else if (!is_image_side(graph, dim)) {
            table_set(&shorter->sizes, dim, integer(MAX(typical / LENGTH_RATIO, 1)));
            table_set(&longer->sizes, dim, integer(MIN(typical * LENGTH_RATIO, MAX_EXTENT)));
            has_length = true;
        }
    }
    Profiles profiles = {0};
    if (has_length)
        PUSH(profiles, shorter);
    if (has_length || has_batch)
        PUSH(profiles, has_length ? longer : batched);
    for (int i = 0; i < graph->profiles.count; i++)
        PUSH(profiles, &graph->profiles.at[i]);
    return profiles;
}

// What tells a kernel's variants apart: the rows of its last product, or else its results.
static Expr *size_of(const KernelPlan *kernel) {
    for (int i = kernel->stages.count - 1; i >= 0; i--) {
        const Node *node = kernel->stages.at[i].node;
        Dims shape = result_of(node)->shape;
        for (int axis = 0; node->factor && axis < shape.rank; axis++)
            shape.at[axis] = uses_axis(node->factor, axis) ? integer(1) : shape.at[axis];
        if (node->factor && !dims_are_static(shape))
            return element_count(shape);
    }
    return element_count(result_of(root_of(kernel))->shape);
}

// One way to run a kernel, and the least and the most of the profiles' sizes that it serves.
typedef struct {
    KernelPlans kernels;
    const SizeProfile *profile; // the first of those
    double size, least, most;
} Option;

typedef struct {
    KernelPlan *kernel;
    Expr *size;
    KernelPlans typical;
    LIST(Option) options; // from the smallest sizes to the largest
} Choice;

static double cycles_of(const PlanRequest *request, KernelPlans kernels) {
    double cycles = kernels.count ? 0 : INFINITY;
    FOR_EACH (kernel, kernels)
        cycles += request->planner->cycles(kernel, request->graph, request->machine);
    return cycles;
}

// The kernels for the sizes that are now assumed, given those for the nearest other sizes.
static KernelPlans best_kernels(PlanRequest request, const Choice *choice, KernelPlans nearest,
                                bool is_smaller) {
    enum { MOST_DOUBLINGS = 4 };
    KernelPlans planned = plan_again(request, choice->kernel, is_smaller);
    // If no block fits the cache, the one that comes nearest is best.
    Machine roomier = *request.machine;
    for (int i = 0; i < MOST_DOUBLINGS && !planned.count; i++) {
        roomier.l2_bytes *= 2;
        request.machine = &roomier;
        planned = plan_again(request, choice->kernel, is_smaller);
    }
    // Partial results must not take memory in proportion to the largest sizes.
    if (!is_smaller && planned.count == 1 && nearest.count > 1)
        return planned;
    double cycles = cycles_of(&request, nearest);
    double typical =
        nearest.at == choice->typical.at ? cycles : cycles_of(&request, choice->typical);
    if (cycles_of(&request, planned) < most_cycles_kept * fmin(cycles, typical))
        return planned;
    return typical <= cycles ? choice->typical : nearest;
}

static void try_profile(PlanRequest request, Choice *choice, const SizeProfile *profile) {
    double size = (double)MAX(typical_value(choice->size), 1);
    bool is_smaller = size < choice->options.at[0].least;
    if (!is_smaller && size <= LAST(choice->options).most)
        return;
    Option *nearest = is_smaller ? choice->options.at : &LAST(choice->options);
    Option option = {best_kernels(request, choice, nearest->kernels, is_smaller), profile, size,
                     size, size};
    if (option.kernels.at == nearest->kernels.at) {
        *(is_smaller ? &nearest->least : &nearest->most) = size;
        return;
    }
    PUSH(choice->options, option);
    for (int i = choice->options.count - 1; is_smaller && i > 0; i--) {
        choice->options.at[i] = choice->options.at[i - 1];
        choice->options.at[i - 1] = option;
    }
}

// What passes between a variant's kernels gets room for the sizes that it serves, and no more.
static Expr *bound_passed_tensors(Plan *plan, const Option *option, Expr *size, double limit) {
    Expr *fits = boolean(true);
    assume_profile(option->profile);
    Tensors tensors = passed_tensors(option->kernels);
    FOR_EACH (tensor, tensors) {
        Expr *count = element_count(tensor->shape);
        int64_t most = (int64_t)ceil((double)typical_value(count) * limit / option->size);
        const Expr *other = table_get(&plan->most_elements, tensor);
        table_set(&plan->most_elements, tensor, integer(MAX(most, other ? other->lo : 0)));
        if (count != times(size, most / (int64_t)limit))
            fits = both(fits, at_most(count, integer(most)));
    }
    assume_profile(NULL);
    return fits;
}

// Two neighbours divide the sizes between them at their geometric mean.
static void settle(Plan *plan, const Choice *choice) {
    Variants variants = {0};
    Expr *is_left = boolean(true);
    bool has_room = true; // whatever the sizes below the limits so far
    FOR_EACH (option, choice->options) {
        Expr *fits = boolean(true);
        if (option_index + 1 < choice->options.count) {
            double limit = floor(sqrt(option.most * choice->options.at[option_index + 1].least));
            fits = both(at_most(choice->size, integer((int64_t)limit)),
                        bound_passed_tensors(plan, &option, choice->size, limit));
            has_room = has_room && fits == at_most(choice->size, integer((int64_t)limit));
        } else {
            Tensors unbounded = passed_tensors(option.kernels);
            FOR_EACH (tensor, unbounded)
                table_set(&plan->most_elements, tensor, NULL);
        }
        if (!is_false(both(is_left, fits)))
            PUSH(variants, (Variant){both(is_left, fits), option.kernels});
        is_left = has_room ? invert(fits) : both(is_left, invert(fits));
    }
    choice->kernel->variants = variants;
}

// The graph as a variant's planning sees it, in which no other sizes count.
static const Graph *for_one_size(const Graph *graph) {
    Graph *alone = NEW(Graph);
    *alone = *graph;
    alone->profiles.at = NEW_ARRAY(SizeProfile, graph->profiles.count);
    FOR_EACH (profile, graph->profiles)
        alone->profiles.at[profile_index] = (SizeProfile){profile.sizes};
    return alone;
}

void add_variants(Plan *plan, PlanRequest request) {
    LIST(Choice *) choices = {0};
    FOR_EACH (kernel, plan->kernels) {
        // A lone map runs about as fast in any blocks.
        if (!is_compute(root_of(kernel)) || (kernel->stages.count == 1 && !root_of(kernel)->term) ||
            is_constant(size_of(kernel)))
            continue;
        Choice *choice = NEW(Choice);
        *choice = (Choice){kernel, size_of(kernel), variants_of(kernel).at[0].kernels};
        double size = (double)MAX(typical_value(choice->size), 1);
        PUSH(choice->options, (Option){choice->typical, NULL, size, size, size});
        PUSH(choices, choice);
    }
    Profiles profiles = profiles_to_try(plan->graph);
    request.graph = for_one_size(plan->graph);
    FOR_EACH (profile, profiles) {
        assume_profile(profile);
        FOR_EACH (choice, choices)
            try_profile(request, choice, profile);
        assume_profile(NULL);
    }
    FOR_EACH (choice, choices)
        if (choice->options.count > 1)
            settle(plan, choice);
}
