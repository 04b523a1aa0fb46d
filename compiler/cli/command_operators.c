// Lists the supported operators.
#include "compiler/cli/commands.h"
#include "compiler/onnx/lower/operator.h"
#include "compiler/support/json.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_operators(const void *a, const void *b) {
    return strcmp((*(const Operator *const *)a)->name, (*(const Operator *const *)b)->name);
}

static void put_clauses(Json *parent, const char *key, const char *words) {
    Json *list = put_array(parent, key);
    Clauses clauses = read_clauses(words);
    FOR_EACH (clause, clauses) {
        Json *item = put_object(list, NULL);
        put_text(item, "name", clause.word);
        put_number(item, "since", clause.since);
        if (clause.before < INT_MAX)
            put_number(item, "before", clause.before);
    }
}

static void put_signature(Json *item, const Signature *signature) {
    put_number(item, "newest_version", signature->newest_version);
    put_clauses(item, "attributes", signature->attributes);
    Json *list = put_array(item, "inputs");
    Clauses counts = read_clauses(signature->inputs);
    FOR_EACH (count, counts) {
        Json *entry = put_object(list, NULL);
        put_number(entry, "since", count.since);
        put_number(entry, "most", most_inputs(signature, count.since));
    }
}

static Json *describe(Operators all) {
    Json *root = new_json_object();
    put_number(root, "version", 1);
    Json *opsets = put_object(root, "opsets");
    for (const Domain *domain = known_domains; domain->name; domain++)
        put_number(opsets, domain->name, domain->newest_opset);
    Json *list = put_array(root, "operators");
    FOR_EACH (row, all) {
        Json *item = put_object(list, NULL);
        put_text(item, "name", row->name);
        put_text(item, "note", row->note);
        if (find_signature(row->name))
            put_signature(item, find_signature(row->name));
    }
    return root;
}

void command_operators(const Options *options) {
    Operators all = all_operators();
    qsort(all.at, (size_t)all.count, sizeof(const Operator *), compare_operators);
    if (options->prints_json) {
        puts(print_json(describe(all), true));
        return;
    }
    FOR_EACH (row, all)
        printf("%s%s%s\n", row->name, row->note ? "\t" : "", row->note ? row->note : "");
}
