#include "compiler/onnx/lower/strict.h"

#include <inttypes.h>

static int known_opset(const Scope *scope, const char *domain, int64_t version) {
    int newest = newest_opset(domain);
    int assumed = scope->model->assumed_opset;
    if (version <= newest)
        return (int)MAX(version, 1);
    if (assumed)
        return MIN(assumed, newest);
    unsupported("opset %" PRId64 "%s%s is not supported: the newest that dnnc knows is %d, and an "
                "operator may have changed since. Export the model for opset %d or older, or give "
                "--assume-opset %d to read it as if it were",
                version, *domain ? " of " : "", domain, newest, newest, NEWEST_OPSET);
}

int opset_of(const Scope *scope, const Onnx__NodeProto *node) {
    const char *domain = standard_domain(node->domain);
    for (size_t i = 0; i < scope->opset_count; i++)
        if (same_text(standard_domain(scope->opsets[i]->domain), domain))
            return known_opset(scope, domain, scope->opsets[i]->version);
    if (scope->caller)
        return opset_of(scope->caller->scope, node);
    if (scope->opset_count && !*domain)
        fail("the model does not say which standard operator set it uses");
    return *domain ? newest_opset(domain) : 1;
}

// ---- What is harmless on any node

// Tools keep their own notes under names that start with an underscore. `consumed_inputs` once told
// a runtime which inputs it could overwrite.
static bool is_annotation(const char *name) {
    return *name == '_' || same_text(name, "consumed_inputs");
}

// A tool that changes a model's opset may leave an attribute of another version behind. With one
// of these values, it asks for what the operator does without it.
static bool is_neutral(const char *name, const Onnx__AttributeProto *attribute) {
    static const char *const when_zero[] = {
        "allowzero",         "antialias",         "batch_dims",   "block_size",
        "ceil_mode",         "count_include_pad", "layout",       "noop_with_empty_axes",
        "select_last_index", "storage_order",     "training_mode"};
    static const char *const when_one[] = {"broadcast", "dilations", "is_test", "largest",
                                           "saturate",  "sorted",    "spatial"};
    int64_t value = attribute->n_ints ? attribute->ints[0] : attribute->has_i ? attribute->i : -1;
    for (size_t i = 0; i < attribute->n_ints; i++)
        if (attribute->ints[i] != value)
            return false;
    return value == 0
               ? holds_text((Strings){(const char **)when_zero, COUNT_OF(when_zero)}, name)
               : value == 1 &&
                     holds_text((Strings){(const char **)when_one, COUNT_OF(when_one)}, name);
}

// ---- Before the builder

static const char *names_at(Clauses attributes, int opset) {
    Strings names = {0};
    FOR_EACH (clause, attributes)
        if (holds_at(clause, opset))
            PUSH(names, clause.word);
    return names.count ? join(names, ", ") : "none";
}

static void expect_in_signature(const Call *call, const char *name,
                                const Onnx__AttributeProto *attribute) {
    Clauses known = read_clauses(call->signature->attributes);
    FOR_EACH (clause, known) {
        if (!same_text(clause.word, name))
            continue;
        if (holds_at(clause, call->opset) || is_neutral(name, attribute))
            return;
        bool is_newer = call->opset < clause.since;
        unsupported("the attribute '%s' is not supported at opset %d: the operator has it only %s "
                    "opset %d. Export the model again, or change its opset with "
                    "onnx.version_converter, which rewrites the nodes too",
                    name, call->opset, is_newer ? "from" : "before",
                    is_newer ? clause.since : clause.before);
    }
    unsupported("the attribute '%s' is not supported. At opset %d the operator's attributes are: "
                "%s. If this one does not change the result, remove it from the node",
                name, call->opset, names_at(known, call->opset));
}

static void expect_at_most_inputs(const Call *call, int most, const char *taker) {
    FOR_EACH (value, call->inputs)
        if (value && value_index >= most)
            unsupported("input %d, '%s', is not supported: %s takes at most %d input%s",
                        value_index, call->node->input[value_index], taker, most, plural(most));
}

void expect_well_formed(const Call *call) {
    const Onnx__NodeProto *node = call->node;
    Table seen = {0};
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = node->attribute[i];
        const char *name = or_empty(attribute->name);
        if (table_get_named(&seen, name))
            unsupported("the attribute '%s' is given twice; remove one from the node", name);
        table_set_named(&seen, name, attribute);
        if (*or_empty(attribute->ref_attr_name) && !call->scope->caller)
            unsupported("the attribute '%s' refers to a function's attribute '%s', but the node is "
                        "in no function; give it a value",
                        name, attribute->ref_attr_name);
        if (call->signature && !is_annotation(name) && find_attribute(call, name))
            expect_in_signature(call, name, find_attribute(call, name));
    }
    if (call->function)
        expect_at_most_inputs(call, (int)call->function->n_input, "the function");
    else if (call->signature && call->inputs.count > most_inputs(call->signature, call->opset))
        expect_at_most_inputs(call, most_inputs(call->signature, call->opset),
                              format("at opset %d, the operator", call->opset));
}

// ---- After the builder

// The addresses of the attributes, and of the inputs' names in their nodes.
static Table *things_read(void) {
    static const char key;
    return session_singleton(&key, sizeof(Table));
}

void note_attribute_read(const Call *call, const Onnx__AttributeProto *attribute) {
    if (!call->signature)
        table_add(things_read(), attribute);
}

void note_input_read(const Call *call, int position) {
    if (!call->signature && (size_t)position < call->node->n_input)
        table_add(things_read(), (const void *)&call->node->input[position]);
}

static bool declares(const Onnx__FunctionProto *function, const char *name) {
    for (size_t i = 0; i < function->n_attribute_proto; i++)
        if (same_text(or_empty(function->attribute_proto[i]->name), name))
            return true;
    return holds_text((Strings){(const char **)function->attribute, (int)function->n_attribute},
                      name);
}

void expect_all_read(const Call *call) {
    const Onnx__NodeProto *node = call->node;
    if (call->signature)
        return;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const char *name = or_empty(node->attribute[i]->name);
        if (table_get(things_read(), node->attribute[i]) || is_annotation(name) ||
            (call->function && declares(call->function, name)) || !find_attribute(call, name))
            continue;
        unsupported("the attribute '%s' is not supported%s. If it does not change the result, "
                    "remove it from the node",
                    name, call->function ? ": the function does not declare it" : "");
    }
    FOR_EACH (value, call->inputs)
        if (value && !call->function &&
            !table_get(things_read(), (const void *)&node->input[value_index]))
            unsupported("input %d, '%s', is not supported. If it does not change the result, leave "
                        "it out of the node",
                        value_index, node->input[value_index]);
}
