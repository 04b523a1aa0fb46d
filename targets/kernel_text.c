#include "targets/kernel_text.h"

// Nothing from a model is printed as a control character.
#define HEAD_GAP "\1"
#define TAG_GAP "\2"

static void find_written(Stmts stmts, Table *written) {
    FOR_EACH (stmt, stmts) {
        if (stmt->kind == STMT_ASSIGN && stmt->target->op == OP_LOAD)
            table_add(written, stmt->target->tensor);
        find_written(stmt->body, written);
        find_written(stmt->otherwise, written);
    }
}

typedef struct {
    Strings parameters, arguments;
} Call;

// Inside a stage, its own operands are in0, weights0 and out0, as in a kernel of one stage.
static void pass_buffers(const Target *target, const Kernel *kernel, Printer *printer, Stmts body,
                         Call *call) {
    static const char *const roles[] = {"in", "weights", "out"};
    int counts[COUNT_OF(roles)] = {0};
    Table used = tensors_in(body);
    Table written = {0};
    find_written(body, &written);
    for (int outputs = 0; outputs < 2; outputs++) {
        FOR_EACH (buffer, kernel->buffers) {
            buffer.is_written = table_get(&written, buffer.flat);
            if (!table_get(&used, buffer.flat) || buffer.is_written != outputs)
                continue;
            int role = outputs ? 2 : buffer.owner && buffer.owner->storage == STORAGE_WEIGHTS;
            const char *name =
                buffer.owner ? format("%s%d", roles[role], counts[role]++) : buffer.flat->name;
            table_set(&printer->buffer_names, buffer.flat, name);
            PUSH(call->parameters, format("%s%s", target->pointer_type(&buffer), name));
            PUSH(call->arguments, buffer.flat->name);
        }
    }
}

// Appends the stage's function to `functions`, and prints its call.
static void print_stage(const Target *target, const Kernel *kernel, Printer *caller,
                        const Stmt *stage, Text *functions) {
    Text text = {0};
    Printer printer = new_printer(caller->dialect, &text);
    printer.caller = caller;
    Call call = {0};
    pass_buffers(target, kernel, &printer, stage->body, &call);
    Stmts body = stage->body;
    text_printf(functions, "\n");
    for (; body.count && body.at[0]->kind == STMT_COMMENT; body.at++, body.count--)
        text_printf(functions, "// %s\n", as_comment(body.at[0]->text));
    print_stmts(&printer, body);
    FOR_EACH (variable, printer.borrowed) {
        const char *name = scalar_text_of(caller, variable);
        PUSH(call.parameters, format("%s %s", index_type(caller, variable), name));
        PUSH(call.arguments, name);
    }
    text_printf(functions, "STAGE " TAG_GAP "%s(%s) {\n%s}\n", stage->text,
                call.parameters.count ? join(call.parameters, ", ") : "void", text_string(&text));
    print_line(caller, TAG_GAP "%s(%s);", stage->text, join(call.arguments, ", "));
}

// A work-group's stages stay in its kernel. As functions, even inlined ones, they took two thirds
// more registers when compiled for an AMD GPU.
static void print_stage_in_place(Printer *printer, const Stmt *stage) {
    print_line(printer, "{ // %s", stage->text);
    printer->indent++;
    print_stmts(printer, stage->body);
    printer->indent--;
    print_line(printer, "}");
}

const char *print_unnamed_kernel(const Target *target, const Dialect *dialect,
                                 const Kernel *kernel) {
    Text stages = {0};
    Text text = {0};
    Printer printer = new_printer(dialect, &text);
    if (dialect->shortens_open_indices) {
        printer.short_indices = &kernel->short_indices;
        printer.dividers = &kernel->dividers;
    }
    target->print_parameters(&printer, kernel);
    // The stages come last, after the statements that find the task's block.
    Stmts start = kernel->body;
    while (start.count && LAST(start)->kind == STMT_STAGE)
        start.count--;
    print_stmts(&printer, start);
    for (int i = start.count; i < kernel->body.count; i++)
        if (kernel->item)
            print_stage_in_place(&printer, kernel->body.at[i]);
        else
            print_stage(target, kernel, &printer, kernel->body.at[i], &stages);
    while (printer.indent--)
        print_line(&printer, "}");
    return format("%s\n" HEAD_GAP "%s", text_string(&stages), text_string(&text));
}

const char *name_kernel(const char *text, const char *head, const char *tag) {
    return replace_all(replace_all(text, TAG_GAP, tag), HEAD_GAP, head);
}
