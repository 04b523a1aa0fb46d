// Layers that differ only in a scale or a zero point would each get a function of their own. If
// they read those numbers as weights, one function serves them all.
#include "compiler/passes/passes.h"
#include "compiler/support/text.h"

#include <inttypes.h>

enum { MOST_LIFTED = 4 }; // each is one more argument of the kernel

typedef struct {
    Node *node;
    Exprs constants;
} Member;

typedef LIST(Member) Family;

static bool is_arithmetic(const Expr *e) {
    return (e->type == TYPE_F32 || e->type == TYPE_I32) &&
           (e->op == OP_ADD || e->op == OP_SUB || e->op == OP_MUL || e->op == OP_FMA);
}

static uint64_t hash_shape(uint64_t hash, Dims shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        hash = hash_word(hash, (uint64_t)shape.at[axis]->id);
    return hash;
}

// Blind to which tensors are loaded, and to the operands that it lists in `constants`, if not NULL.
static uint64_t hash_formula(uint64_t hash, Expr *e, Table *seen, Exprs *constants) {
    if (!(e->flags & (HAS_LOAD | HAS_ACCUMULATOR)))
        return hash_word(hash, (uint64_t)e->id);
    hash = hash_word(hash_word(hash, e->op), e->type);
    if (!table_add(seen, e))
        return hash;
    if (e->op == OP_LOAD)
        hash = hash_shape(hash, e->tensor->shape);
    for (int i = 0; i < e->count; i++) {
        if (constants && is_arithmetic(e) && is_constant(e->args[i]))
            PUSH(*constants, e->args[i]);
        else
            hash = hash_formula(hash, e->args[i], seen, constants);
    }
    return hash;
}

static const char *family_name(const Node *node, Exprs *constants) {
    Table seen = {0};
    uint64_t hash = hash_shape(hash_shape(node->kind, result_of(node)->shape), node->extents);
    hash = hash_formula(hash, node->value, &seen, constants);
    if (node->term)
        hash = hash_formula(hash, reduced_term(node), &seen, NULL);
    return format("%d %" PRIx64, constants->count, hash);
}

static bool varies(const Family *family, int position) {
    FOR_EACH (member, *family)
        if (member.constants.at[position] != family->at[0].constants.at[position])
            return true;
    return false;
}

// Adds to `lifted` the constants of each member that are to become weights.
static void choose_constants(const Family *family, Table *lifted) {
    Integers positions = {0};
    for (int i = 0; i < family->at[0].constants.count; i++)
        if (varies(family, i))
            PUSH(positions, i);
    if (!positions.count || positions.count > MOST_LIFTED)
        return;
    FOR_EACH (member, *family) {
        Table *constants = NEW(Table);
        FOR_EACH (position, positions)
            table_set(constants, member.constants.at[position], member.constants.at[position]);
        table_set(lifted, member.node, constants);
    }
}

// `context` maps each chosen constant to itself, and then to the load of its weight.
static Expr *lift_operands(Expr *part, void *context) {
    if (!is_arithmetic(part))
        return part;
    Expr **args = NEW_ARRAY(Expr *, part->count);
    for (int i = 0; i < part->count; i++) {
        Expr *arg = part->args[i];
        if (table_get(context, arg) == arg) {
            Tensor *weight = map((Dims){0}, arg);
            weight->name = "constant";
            make_weight(weight);
            table_set(context, arg, load(weight, (Dims){0}));
        }
        args[i] = table_get(context, arg) ? table_get(context, arg) : arg;
    }
    return expr_rebuild(part, args);
}

static bool lift_in(Node *node, void *lifted) {
    Table *constants = table_get(lifted, node);
    if (constants)
        node->value = rewrite(
            &(Rewriter){lift_operands, constants, HAS_LOAD | HAS_ACCUMULATOR, {0}}, node->value);
    return true;
}

void share_constants(Graph *graph) {
    Table by_name = {0};
    LIST(Family *) families = {0};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        if (!is_compute(node) || !is_kernel(node))
            continue;
        Member member = {node};
        const char *name = family_name(node, &member.constants);
        Family *family = table_get_named(&by_name, name);
        if (!family) {
            family = NEW(Family);
            table_set_named(&by_name, name, family);
            PUSH(families, family);
        }
        PUSH(*family, member);
    }
    Table lifted = {0};
    FOR_EACH (family, families)
        choose_constants(family, &lifted);
    visit_nodes(graph->body, lift_in, &lifted);
}
