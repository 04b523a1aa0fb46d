// A CPU bundle for several instruction sets. The passes run once, so all sets have the same
// algorithms and layouts. Each then chooses its own microkernels, tiles and fusion. All pack their
// weights into panels of one width, which gives the same bytes, and those are stored once.
#include "compiler/passes/access.h"
#include "targets/cpu/isa.h"
#include "targets/target.h"

// Whole vectors of every set, and a line of the cache.
enum { PANEL_WIDTH = 16 };

// Of quantised operands, or of 4-bit weights. Only those gain from a dot product of bytes.
static bool has_integer_products(const Graph *graph) {
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        Exprs loads = node->kind == NODE_CONTRACT ? parts_of(node->factor, OP_LOAD) : (Exprs){0};
        FOR_EACH (part, loads)
            if (part->type == TYPE_U4 || (part->type == TYPE_I8 && node->term->type == TYPE_I32))
                return true;
    }
    return false;
}

// Algorithms follow the costs of the commonest processors, with 8 lanes, or else of the best set.
// Quantised data are bytes if any set multiplies those.
static const Machine *common_machine(const Target *target) {
    Machine *common = NEW(Machine);
    *common = *target->backends.at[0].machine;
    FOR_EACH (backend, target->backends)
        if (backend.machine->lanes == 8)
            *common = *backend.machine;
    FOR_EACH (backend, target->backends) {
        common->dot_group = MAX(common->dot_group, backend.machine->dot_group);
        common->has_saturating_dots |= backend.machine->has_saturating_dots;
    }
    return common;
}

static Backend backend_for(const InstructionSet *set, bool vectorizes) {
    Backend backend = cpu_target(set->name, vectorizes)->backends.at[0];
    Machine *machine = NEW(Machine);
    *machine = *backend.machine;
    machine->common_panel_width = vectorizes ? PANEL_WIDTH : 0;
    backend.machine = machine;
    backend.name = set->name;
    backend.isa = set;
    return backend;
}

const Target *several_sets_target(const char *isas, bool vectorizes) {
    // The run functions and the runtime are built for any processor.
    Target *target = cpu_target("portable", vectorizes);
    target->isa = isas;
    target->backends.count = 0;
    InstructionSets sets = find_isas(isas);
    FOR_EACH (set, sets) {
        // An extension comes straight before the set that it extends.
        if (set_index && same_text(sets.at[set_index - 1]->machine.name, set->name))
            LAST(target->backends).is_useful = has_integer_products;
        PUSH(target->backends, backend_for(set, vectorizes));
    }
    target->common_machine = common_machine(target);
    return target;
}
