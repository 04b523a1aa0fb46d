// The report's account of a split model: its parts, their balance, and what crosses between them.
#include "compiler/tools/inspect/inspect.h"

#include "targets/bundle/split.h"

static void put_part(Json *entry, const GraphPart *part, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    put_text(entry, "target", executable->target->name);
    put_text(entry, "isa", executable->target->isa);
    put_text(entry, "first_node", part->first_node);
    put_text(entry, "last_node", part->last_node);
    put_text(entry, "head_node", part->head_node);
    put_number(entry, "work_share", part->work);
    put_number(entry, "memory_share", part->memory);
    put_number(entry, "weights_bytes", (double)executable->weights->bytes);
}

void put_parts(Json *report, const Bundle *bundle) {
    const SplitBuild *build = split_of(bundle);
    Json *parts = put_array(report, "parts");
    FOR_EACH (part, build->parts)
        put_part(put_object(parts, NULL), &build->split->parts.at[part_index], part);
    Json *crossings = put_array(report, "crossings");
    FOR_EACH (crossing, build->split->crossings) {
        Json *entry = put_object(crossings, NULL);
        put_number(entry, "from", crossing.from);
        put_number(entry, "to", crossing.to);
        put_number(entry, "bytes", crossing.bytes);
        put_number(entry, "tensors", crossing.messages);
    }
}
