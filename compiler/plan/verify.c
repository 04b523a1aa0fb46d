// The rules that every plan keeps, whichever planner made it.
#include "compiler/ir/profiles.h"
#include "compiler/plan/footprint.h"
#include "compiler/support/text.h"

static void expect(bool holds, Strings origins, const char *rule) {
    if (!holds)
        fail_as(FAILURE_BUG, "the plan breaks a rule at %s: %s", join(origins, ", "), rule);
}

static bool contains(Span outer, Span inner) {
    return !outer.step ||
           (outer.source == inner.source && outer.step == inner.step &&
            outer.offset <= inner.offset && outer.offset + outer.size >= inner.offset + inner.size);
}

// Returns how many later stages read the result.
static int verify_readers(const KernelPlan *kernel, const Stage *stage) {
    int readers = 0;
    for (const Stage *reader = stage + 1; reader <= &LAST(kernel->stages); reader++) {
        bool reads = false;
        Exprs loads = node_loads(reader->node);
        FOR_EACH (part, loads) {
            if (part->tensor != result_of(stage->node))
                continue;
            reads = true;
            for (int axis = 0; axis < part->tensor->shape.rank; axis++)
                expect(contains(stage->spans[axis], span_read(access_of(part->args[axis]), reader)),
                       kernel->origins, "a task reads a part of a stage that it has not computed");
        }
        readers += reads;
    }
    return readers;
}

static void verify_kernel(const KernelPlan *kernel, const Table *users) {
    const Stage *root = &LAST(kernel->stages);
    for (const Stage *stage = kernel->stages.at; stage < root; stage++) {
        const Tensor *result = result_of(stage->node);
        expect(stage->tile && root->tile && stage->node->region == root->node->region,
               kernel->origins, "these nodes cannot share a kernel");
        expect(result->storage == STORAGE_WORKSPACE && !result->whole &&
                   verify_readers(kernel, stage) == table_count(users, result),
               kernel->origins, "a result in scratch is needed outside its kernel");
    }
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Span span = root->spans[axis];
        expect(!span.step || (span.source == axis && span.size == span.step && !span.offset),
               kernel->origins, "the blocks overlap or leave gaps");
    }
    expect(keeps_work_bound(kernel->stages.at, kernel->stages.count), kernel->origins,
           "the tasks repeat work that grows with an open size");
}

void verify_plan(const Plan *plan) {
    Nodes nodes = all_nodes(plan->graph->body);
    FOR_EACH (node, nodes)
        expect(is_kernel(node) == (table_get(&plan->kernel_of, node) != NULL), node->origins,
               "a node that computes something must be in a kernel, and no other");
    Table users = count_users(plan->graph->body);
    FOR_EACH (kernel, plan->kernels) {
        Variants variants = variants_of(kernel);
        FOR_EACH (variant, variants) {
            expect(result_of(root_of(LAST(variant.kernels))) == result_of(root_of(kernel)),
                   kernel->origins, "a variant makes another result than its kernel");
            FOR_EACH (part, variant.kernels) {
                assume_profile(part->profile);
                verify_kernel(part, &users);
                assume_profile(NULL);
            }
        }
    }
}
