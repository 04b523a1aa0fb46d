#include "targets/lower/starts.h"

#include "compiler/ir/polynomial.h"

// The part of an access's offset that the host can compute. It must lie within the tensor, which
// is not sure if the access has a guard, or runs backwards from there.
static Expr *start_of(const Expr *access, int multiple) {
    Expr *start = integer(0);
    Expr *offset = tensor_offset(access->tensor, load_index(access));
    Terms terms = terms_of(offset);
    FOR_EACH (term, terms)
        if (!(term.product->flags & ~(unsigned)(HAS_INPUT_DIM | HAS_SYMBOL)))
            start = add(start, term_value(term));
    Expr *excess = modulo(start, integer(multiple));
    return is_true(load_guard(access)) && start->lo >= 0 && sub(offset, start)->lo >= 0 &&
                   is_constant(excess)
               ? sub(start, excess)
               : integer(0);
}

Table find_starts(const KernelPlan *kernel, const Machine *machine) {
    Tensor *result = result_of(root_of(kernel));
    Exprs accesses = parts_of(load(result, index_over(result->shape)), OP_LOAD);
    Table inside = {0};
    int multiple = 1;
    FOR_EACH (stage, kernel->stages) {
        multiple = stage.tile->lanes > 1 ? MAX(machine->address_multiple, 1) : multiple;
        Exprs loads = node_loads(stage.node);
        FOR_EACH (part, loads)
            if (part->tensor->storage != STORAGE_WEIGHTS && !table_get(&inside, part->tensor))
                PUSH(accesses, part);
        table_add(&inside, result_of(stage.node));
    }
    Table starts = {0};
    FOR_EACH (access, accesses) {
        Expr *start = start_of(access, multiple);
        const Expr *other = table_get(&starts, tensor_owner(access->tensor));
        table_set(&starts, tensor_owner(access->tensor),
                  other && other != start ? integer(0) : start);
    }
    return starts;
}
