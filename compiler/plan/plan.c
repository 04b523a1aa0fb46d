#include "compiler/plan/plan.h"

#include "compiler/ir/profiles.h"
#include "compiler/plan/microkernel.h"
#include "compiler/support/text.h"

void describe_kernel_plan(KernelPlan *kernel) {
    FOR_EACH (stage, kernel->stages) {
        kernel->label = merged_label(kernel->label, stage.node->label);
        kernel->origins = merged_origins(kernel->origins, stage.node->origins);
    }
    kernel->profile = assumed_profile();
}

void add_kernel_plan(Plan *plan, KernelPlan *kernel) {
    describe_kernel_plan(kernel);
    FOR_EACH (stage, kernel->stages)
        table_set(&plan->kernel_of, stage.node, kernel);
    PUSH(plan->kernels, kernel);
}

const Node *root_of(const KernelPlan *kernel) {
    return LAST(kernel->stages).node;
}

Variants variants_of(const KernelPlan *kernel) {
    Variants variants = kernel->variants;
    if (!variants.count) {
        PUSH(variants, (Variant){boolean(true)});
        PUSH(variants.at[0].kernels, kernel);
    }
    return variants;
}

Tensors passed_tensors(KernelPlans kernels) {
    Tensors tensors = {0};
    for (int i = 0; i < kernels.count - 1; i++)
        PUSH(tensors, result_of(root_of(kernels.at[i])));
    return tensors;
}

Nodes steps_of(const Plan *plan, const Region *region) {
    Nodes steps = {0};
    FOR_EACH (node, region->nodes) {
        const KernelPlan *kernel = table_get(&plan->kernel_of, node);
        if (!kernel || root_of(kernel) == node)
            PUSH(steps, node);
    }
    return steps;
}

Tensors step_operands(const Plan *plan, const Node *node) {
    const KernelPlan *kernel = table_get(&plan->kernel_of, node);
    if (!kernel || kernel->stages.count == 1)
        return node_operands(node);
    Tensors outside = {0};
    Table seen = {0};
    FOR_EACH (stage, kernel->stages) {
        Tensors operands = node_operands(stage.node);
        FOR_EACH (operand, operands)
            if (table_add(&seen, operand))
                PUSH(outside, operand);
        table_add(&seen, result_of(stage.node));
    }
    return outside;
}

int64_t planned_span(const Stage *stage, int axis) {
    int64_t extent = MAX(typical_value(result_of(stage->node)->shape.at[axis]), 1);
    return stage->spans[axis].step ? MIN(stage->spans[axis].size, extent) : extent;
}

double largest_box(const Stage *stage) {
    Dims shape = result_of(stage->node)->shape;
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        Span span = stage->spans[axis];
        count *= (double)MAX(span.step ? span.size : shape.at[axis]->hi, 1);
    }
    return count;
}

static const char *describe_tile(const Tile *tile) {
    if (tile->microkernel)
        return format(", by %s in tiles of %d x %d", tile->microkernel->name, tile->rows,
                      tile->vectors * tile->lanes);
    return tile->group.size ? format(", by %d work-items", tile->group.size) : "";
}

static const char *describe_root(const Stage *stage) {
    if (stage->tile->attention)
        return format("%s, as attention with %d rows", describe_tile(stage->tile),
                      stage->tile->rows);
    Dims block = result_of(stage->node)->shape;
    for (int axis = 0; axis < block.rank; axis++)
        if (stage->spans[axis].step)
            block.at[axis] = integer(stage->spans[axis].size);
    return format("%s, in blocks of %s", describe_tile(stage->tile), dims_text(block));
}

static const char *describe_variants(Variants variants) {
    Strings texts = {0};
    FOR_EACH (variant, variants) {
        Strings kernels = {0};
        FOR_EACH (kernel, variant.kernels)
            PUSH(kernels, format("%d stage%s%s", kernel->stages.count, plural(kernel->stages.count),
                                 describe_root(&LAST(kernel->stages))));
        PUSH(texts, format("; %s%s: %s", is_true(variant.condition) ? "runs as" : "if ",
                           is_true(variant.condition) ? "" : expr_text(variant.condition),
                           join(kernels, ", and then ")));
    }
    return join(texts, "");
}

// The stages before a root are indented.
static const char *describe_stage(const void *plan, const Node *node, int *indent) {
    const KernelPlan *kernel = table_get(&((const Plan *)plan)->kernel_of, node);
    if (!kernel || !is_compute(node))
        return "";
    const Stage *stage = kernel->stages.at;
    while (stage->node != node)
        stage++;
    if (node != root_of(kernel)) {
        *indent += 4;
        return describe_tile(stage->tile);
    }
    return kernel->variants.count ? describe_variants(kernel->variants) : describe_root(stage);
}

const char *dump_plan(const Plan *plan) {
    return dump_with_notes(plan->graph, describe_stage, plan);
}
