#include "targets/addresses.h"

#include "targets/print/printer.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *macro, *heading;
} kinds[] = {
    [ADDRESS_INPUT] = {"INPUT", "The inputs' positions."},
    [ADDRESS_WEIGHT] = {"WEIGHT", "The weights' offsets in bytes. They may be scaled, padded and "
                                  "reordered for the kernels."},
    [ADDRESS_BUFFER] = {"BUFFER", "Offsets in the workspace. Tensors that are never needed at the "
                                  "same time share memory."},
    [ADDRESS_SLOT] = {"SLOT", "Slots of the workspace, whose offsets depend on the largest sizes."},
    [ADDRESS_PARAMETER] = {"PARAMETER", "The parameters' offsets in their slot."},
    [ADDRESS_GRADIENT] = {"GRADIENT", "The gradients' offsets in theirs."},
};

static const char *unique_name(NamedAddresses *names, AddressKind kind, const char *name) {
    const char *key = format("%s %s", kinds[kind].macro, name);
    int *uses = table_get_named(&names->uses, key);
    if (!uses)
        table_set_named(&names->uses, key, uses = NEW(int));
    return ++*uses == 1 ? name : unique_name(names, kind, format("%s_v%d", name, *uses));
}

Expr *name_address(NamedAddresses *names, AddressKind kind, const char *hint, int64_t position,
                   const Tensor *tensor) {
    hint = lower_case(as_identifier(hint));
    const char *key = format("%s %s %" PRId64, kinds[kind].macro, hint, position);
    if (!table_get_named(&names->known, key)) {
        const char *name = unique_name(names, kind, hint);
        Expr *address = verbatim(TYPE_I64, format("%s(%s)", kinds[kind].macro, name));
        PUSH(names->all, (NamedAddress){kind, name, position, tensor, address});
        table_set_named(&names->known, key, address);
    }
    return table_get_named(&names->known, key);
}

// A folded BatchNorm's shift comes from four vectors of one length, of which the bias says most.
static int64_t importance(const Tensor *source) {
    return 2 * static_count(source) + (strstr(source->name, "bias") != NULL);
}

const char *source_name(const Tensor *weight) {
    enum { MOST_VISITS = 32 };
    const Tensor *best = NULL;
    LIST(const Tensor *) visited = {0};
    PUSH(visited, weight);
    for (int i = 0; i < MIN(visited.count, MOST_VISITS); i++) {
        const Tensor *tensor = visited.at[i];
        bool is_telling = tensor->name && (tensor == weight || static_count(tensor) > 1);
        if (is_telling && (!best || importance(tensor) > importance(best)))
            best = tensor;
        Tensors operands = tensor->producer ? node_operands(tensor->producer) : (Tensors){0};
        FOR_EACH (operand, operands)
            PUSH(visited, operand);
    }
    return best ? best->name : NULL;
}

const char *print_addresses(const NamedAddresses *names, const char *name) {
    Text text = {0};
    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        int count = 0;
        FOR_EACH (it, names->all) {
            if ((int)it.kind != kind)
                continue;
            if (!count++)
                text_printf(&text, "\n// %s\n", kinds[kind].heading);
            text_printf(&text, "#define %s_%s_%s %" PRId64 " // %s%s\n", upper_case(name),
                        kinds[kind].macro, it.name, it.position, type_name(it.tensor->type),
                        as_comment(dims_text(it.tensor->shape)));
        }
    }
    return text_string(&text);
}
