// Expressions and graphs as text, for messages and for --dump.
#include "compiler/ir/graph.h"
#include "compiler/support/text.h"

static const char *tensor_label(const Tensor *tensor) {
    return format("%c%d", tensor->storage == STORAGE_WEIGHTS ? 'w' : 't', tensor->id);
}

static const char *variable_label(const Expr *e) {
    const Variable *variable = e->variable;
    if (variable->kind == VARIABLE_AXIS)
        return format("%c%d", variable->position < MAX_RANK ? 'i' : 'k',
                      variable->position % MAX_RANK);
    return variable->kind == VARIABLE_SYMBOL ? format("%s%d", variable->name, e->id)
                                             : variable->name;
}

static void write_expr(Text *text, const Expr *e, bool nested) {
    enum { LONGEST = 600 }; // a DAG may be exponentially long as a tree
    const char *name = e->op == OP_CAST        ? type_name(e->type)
                       : e->op == OP_INTRINSIC ? e->function
                                               : op_name(e->op);
    bool is_infix = e->count == 2 && (name[0] < 'a' || name[0] > 'z');
    if (text->length > LONGEST) {
        text_printf(text, "...");
    } else if (e->op == OP_CONST || e->op == OP_VARIABLE) {
        text_printf(text, "%s",
                    e->op == OP_CONST ? scalar_text(e->type, e->value) : variable_label(e));
    } else if (is_infix) {
        text_printf(text, "%s", nested ? "(" : "");
        write_expr(text, e->args[0],
                   e->args[0]->op != OP_MUL && (e->op != OP_ADD || e->args[0]->op != OP_ADD));
        text_printf(text, " %s ", name);
        write_expr(text, e->args[1], e->op != OP_ADD || e->args[1]->op != OP_MUL);
        text_printf(text, "%s", nested ? ")" : "");
    } else {
        bool is_load = e->op == OP_LOAD;
        int count = e->count - (is_load && is_true(load_guard(e)));
        text_printf(text, "%s%c", is_load ? tensor_label(e->tensor) : name, is_load ? '[' : '(');
        for (int i = 0; i < count; i++) {
            text_printf(text, "%s", is_load && i == e->count - 1 ? " if " : i ? ", " : "");
            write_expr(text, e->args[i], false);
        }
        text_printf(text, "%c", is_load ? ']' : ')');
    }
}

const char *expr_text(const Expr *e) {
    Text text = {0};
    write_expr(&text, e, false);
    return text_string(&text);
}

static const char *describe_tensor(const Tensor *tensor) {
    Text text = {0};
    text_printf(&text, "%s: %s%s", tensor_label(tensor), type_name(tensor->type),
                dims_text(tensor->shape));
    bool is_row_major = true;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        is_row_major = is_row_major && tensor->layout.order[axis] == axis;
    for (int axis = 0; !is_row_major && axis < tensor->shape.rank; axis++)
        text_printf(&text, "%s%d", axis ? "," : " order ", tensor->layout.order[axis]);
    if (tensor->whole)
        text_printf(&text, " in %s at %s", tensor_label(tensor->whole), dims_text(tensor->origin));
    return text_string(&text);
}

static const char *describe_tensors(Tensors tensors) {
    Strings parts = {0};
    FOR_EACH (tensor, tensors)
        PUSH(parts, describe_tensor(tensor));
    return join(parts, "; ");
}

static const char *describe_work(const Node *node) {
    switch (node->kind) {
    case NODE_MAP: return format("map %s", expr_text(node->value));
    case NODE_REDUCE:
    case NODE_CONTRACT:
        return format("%s %s over %s of %s, then %s", node->factor ? "contract" : "reduce",
                      op_name(node->combine), dims_text(node->extents),
                      expr_text(reduced_term(node)), expr_text(node->value));
    case NODE_CONCAT: return "concat";
    case NODE_SCAN:
        return format("scan %s along axis %s%s%s of %s", op_name(node->scan.combine),
                      expr_text(node->scan.axis), node->scan.exclusive ? ", exclusive," : "",
                      node->scan.reverse ? " backwards" : "", expr_text(node->scan.term));
    case NODE_SCATTER:
        return format("scatter %s over %s of %s at %s",
                      node->scatter.combine == REPLACE ? "=" : op_name(node->scatter.combine),
                      dims_text(node->scatter.extents), expr_text(node->scatter.update),
                      dims_text(node->scatter.target));
    case NODE_SORT:
        return format("sort %s over %s by %s%s", node->sort.descending ? "down" : "up",
                      dims_text(node->sort.extents), expr_text(node->sort.key),
                      node->sort.clashes ? format(", unless %s", expr_text(node->sort.clashes))
                                         : "");
    case NODE_PROGRAM: return format("program over %s", dims_text(node->program.extents));
    case NODE_DIM:
        return format("dim %s = %s", expr_text(node->dim.symbol), expr_text(node->dim.value));
    case NODE_CHECK: return format("check %s", expr_text(node->check.condition));
    case NODE_CALL:
        return node->call.peer == NO_PEER
                   ? node->call.function
                   : format("%s %s%s part %d", node->call.function,
                            describe_tensors(node->operands), node->operands.count ? " to" : "from",
                            node->call.peer);
    case NODE_IF: return format("if %s", expr_text(node->branch.condition));
    default:
        return format("loop %s < %s if %s, again if %s", expr_text(node->loop.trip),
                      expr_text(node->loop.limit), expr_text(node->loop.condition),
                      expr_text(node->loop.again));
    }
}

typedef struct {
    Text text;
    NodeNote *note;
    const void *context;
} Dump;

static void write_region(Dump *dump, const Region *region, int indent);

static void write_node(Dump *dump, const Node *node, int indent) {
    const char *note = dump->note ? dump->note(dump->context, node, &indent) : "";
    text_printf(&dump->text, "%*s%s%s%s%s  // %s\n", indent, "", describe_tensors(node->results),
                node->results.count ? " = " : "", describe_work(node), note,
                join(node->origins, ", "));
    FOR_EACH (inner, regions_of(node))
        write_region(dump, inner, indent + 4);
}

static void write_region(Dump *dump, const Region *region, int indent) {
    FOR_EACH (node, region->nodes)
        write_node(dump, node, indent);
    text_printf(&dump->text, "%*syield %s\n", indent, "", describe_tensors(region->yields));
}

const char *dump_with_notes(const Graph *graph, NodeNote *note, const void *context) {
    Dump dump = {.note = note, .context = context};
    FOR_EACH (port, graph->inputs)
        text_printf(&dump.text, "%s = input  // %s\n", describe_tensor(port.tensor), port.name);
    write_region(&dump, graph->body, 0);
    return as_terminal_text(text_string(&dump.text));
}

const char *dump_graph(const Graph *graph) {
    return dump_with_notes(graph, NULL, NULL);
}
