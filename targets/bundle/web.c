#include "targets/bundle/web.h"

#include "compiler/support/json.h"

// A JSON string is one of TypeScript's too.
static const char *string_literal(const char *text) {
    Json *holder = new_json_object();
    put_text(holder, "text", text);
    return print_json(member(holder, "text"), false);
}

// Such as Float32Array or BigUint64Array. Narrow floats are held as their bits.
static const char *typed_array(Type type) {
    bool is_real = type == TYPE_F32 || type == TYPE_F64;
    return format("%s%s%dArray", !is_real && type_bytes(type) == 8 ? "Big" : "",
                  is_real                              ? "Float"
                  : is_signed(type) && !is_float(type) ? "Int"
                                                       : "Uint",
                  8 * type_bytes(type));
}

// The module refuses sequences and optionals, so they get no type.
static const char *port_members(Ports ports, bool are_inputs) {
    Text text = {0};
    Table listed = {0};
    FOR_EACH (port, ports) {
        if ((port.role != ROLE_TENSOR && port.role != ROLE_ENDS) ||
            table_get_named(&listed, port.name))
            continue;
        table_set_named(&listed, port.name, port.name);
        const char *array = port.role == ROLE_ENDS ? "string[]" : typed_array(port.tensor->type);
        text_printf(&text, "  %s: Tensor<%s>%s;\n", string_literal(port.name), array,
                    are_inputs && dims_are_static(port.tensor->shape) ? format(" | %s", array)
                                                                      : "");
    }
    return text_string(&text);
}

static const char *with_name(const Bundle *bundle, const char *file) {
    return replace_all(with_prefix(bundle, embedded_file(file)), "@NAME@", bundle->name);
}

// The gaps are filled in one pass, since a model's names may themselves look like gaps.
static const char *print_types(const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    Strings dims = {0};
    FOR_EACH (dim, graph->dims)
        PUSH(dims, string_literal(dim->variable->name));
    const char *fillings[] = {port_members(passed_ports(graph->inputs), true),
                              port_members(passed_ports(graph->outputs), false),
                              dims.count ? join(dims, " | ") : "never", ""};
    Strings parts = split(with_name(bundle, "module.d.mts.in"), "@");
    ASSERT(parts.count == 2 * COUNT_OF(fillings) - 1);
    Text text = {0};
    for (int i = 0; i < parts.count; i += 2)
        text_printf(&text, "%s%s", parts.at[i], fillings[i / 2]);
    return text_string(&text);
}

static const char *print_module(const Bundle *bundle) {
    return replace_all(with_name(bundle, "module.mjs.in"), "@WEIGHTS_FILE@",
                       bundle->embeds_weights
                           ? "undefined"
                           : format("new URL('./%s.weights', import.meta.url)", bundle->name));
}

const char *wasi_launcher(const Bundle *bundle) {
    return format("%s_wasi.mjs", bundle->name);
}

void add_web_files(Bundle *bundle) {
    static const char *const files[] = {
        "bundle_exports.c",  "bundle_errors.mjs", "bundle_heap.mjs", "bundle_instance.mjs",
        "bundle_values.mjs", "bundle_worker.mjs", "bundle_wasi.mjs"};
    for (int i = 0; i < COUNT_OF(files); i++)
        add_text_file(bundle, with_prefix(bundle, files[i]), with_name(bundle, files[i]),
                      PART_OF_NONE);
    add_text_file(bundle, format("%s.mjs", bundle->name), print_module(bundle), PART_OF_NONE);
    add_text_file(bundle, format("%s.d.mts", bundle->name), print_types(bundle), PART_OF_NONE);
}
