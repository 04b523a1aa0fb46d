// The report as text for a terminal.
#include "compiler/tools/inspect/inspect.h"

#include <math.h>
#include <string.h>

enum { MOST_COLUMNS = 5, WIDEST_COLUMN = 48, HEAVIEST_SHOWN = 8 };

typedef struct {
    const char *cells[MOST_COLUMNS]; // NULL past the last
} Row;

typedef LIST(Row) Rows;

// `alignments` has an 'l' or an 'r' for each column.
static void print_table(Text *text, const char *heading, const char *alignments, Rows rows) {
    if (!rows.count)
        return;
    int widths[MOST_COLUMNS] = {0};
    FOR_EACH (row, rows)
        for (int i = 0; i < MOST_COLUMNS && row.cells[i]; i++)
            widths[i] = MAX(widths[i], (int)MIN(strlen(row.cells[i]), WIDEST_COLUMN));
    text_printf(text, "\n%s\n", heading);
    FOR_EACH (row, rows) {
        for (int i = 0; i < MOST_COLUMNS && row.cells[i]; i++) {
            bool is_last = i + 1 == MOST_COLUMNS || !row.cells[i + 1];
            text_printf(text, "  %*s",
                        alignments[i] == 'r' ? widths[i]
                        : is_last            ? 0
                                             : -widths[i],
                        replace_all(row.cells[i], "\n", "?"));
        }
        text_printf(text, "\n");
    }
}

static const char *scaled(double count, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int power = 0;
    for (; count >= 999.5 && power + 1 < COUNT_OF(prefixes); power++)
        count /= 1000;
    return format("%.3g%s%s%s", count, power || *unit ? " " : "", prefixes[power], unit);
}

static const char *bytes_at(const Json *object, const char *key) {
    return format_bytes((int64_t)fmin(member_number(object, key), 9e18));
}

static const char *share(double part, double whole) {
    return format("%.1f%%", 100 * part / whole);
}

static Rows port_rows(const Json *ports) {
    Rows rows = {0};
    FOR_EACH_JSON (port, ports) {
        Strings extents = {0};
        FOR_EACH_JSON (extent, member(port, "shape"))
            PUSH(extents, cJSON_IsNumber(extent)   ? format("%.0f", extent->valuedouble)
                          : cJSON_IsString(extent) ? extent->valuestring
                                                   : "?");
        const char *shape =
            cJSON_IsArray(member(port, "shape")) ? format("[%s]", join(extents, ", ")) : "";
        PUSH(rows,
             (Row){{member_text(port, "name"), format("%s%s", member_text(port, "type"), shape),
                    member(port, "state") ? "state" : NULL}});
    }
    return rows;
}

// As JSON spells it, which keeps it on one line, and cut short between two characters.
static const char *brief_value(const Json *value) {
    enum { MOST_BYTES = 64 };
    const char *text = print_json(value, false);
    if (strlen(text) <= MOST_BYTES)
        return text;
    int length = MOST_BYTES;
    while ((text[length] & 0xc0) == 0x80)
        length--;
    return format("%.*s...", length, text);
}

static Rows metadata_rows(const Json *metadata) {
    Rows rows = {0};
    for (const Json *field = metadata->child; field; field = field->next)
        if (field->valuestring && *field->valuestring)
            PUSH(rows, (Row){{replace_all(field->string, "_", " "), brief_value(field)}});
    FOR_EACH_JSON (property, member(metadata, "properties"))
        PUSH(rows,
             (Row){{brief_value(member(property, "key")), brief_value(member(property, "value"))}});
    return rows;
}

static Rows dimension_rows(const Json *report) {
    Rows rows = {0};
    FOR_EACH_JSON (dim, member(report, "dimensions")) {
        PUSH(rows, (Row){{member_text(dim, "name")}});
        if (!member(dim, "assumed"))
            continue;
        LAST(rows).cells[1] =
            cJSON_IsNull(member(dim, "max"))
                ? "any size"
                : format("%.0f to %.0f", member_number(dim, "min"), member_number(dim, "max"));
        LAST(rows).cells[2] = format("taken as %.0f below", member_number(dim, "assumed"));
    }
    return rows;
}

static Rows operator_rows(const Json *report, bool supported) {
    Rows rows = {0};
    FOR_EACH_JSON (use, member(report, "operators")) {
        if (cJSON_IsTrue(member(use, "supported")) != supported)
            continue;
        double flops = member_number(use, "flops");
        PUSH(rows, (Row){{member_text(use, "name"), format("%.0f", member_number(use, "count")),
                          !supported  ? format("first %s", member_text(use, "first_node"))
                          : flops > 0 ? scaled(flops, "FLOP")
                                      : NULL,
                          flops > 0 ? share(flops, member_number(report, "flops")) : NULL}});
    }
    return rows;
}

static Rows total_rows(const Json *report) {
    Rows rows = {0};
    PUSH(rows,
         (Row){{"parameters", format("%s, in %s", scaled(member_number(report, "parameters"), ""),
                                     bytes_at(report, "parameter_bytes"))}});
    if (member(report, "flops"))
        PUSH(rows, (Row){{"arithmetic", format("%s, with %s multiply-adds%s",
                                               scaled(member_number(report, "flops"), "FLOP"),
                                               scaled(member_number(report, "multiply_adds"), ""),
                                               cJSON_IsTrue(member(report, "flops_depend_on_data"))
                                                   ? "; a guess, since data decide"
                                                   : "")}});
    if (member(report, "weights_bytes"))
        PUSH(rows, (Row){{"weights",
                          format("%s once packed, %s", bytes_at(report, "weights_bytes"),
                                 cJSON_IsTrue(member(report, "weights_embedded")) ? "embedded"
                                                                                  : "in a file")}});
    return rows;
}

static const char *workspace_text(const Json *set, const char *prefix) {
    const char *scratch = format("%sscratch_bytes", prefix);
    return format("%s%s", bytes_at(set, format("%sworkspace_bytes", prefix)),
                  member_number(set, scratch) > 0
                      ? format(" plus %s per thread", bytes_at(set, scratch))
                      : "");
}

static Rows set_rows(const Json *report, const Json *set) {
    Rows rows = {0};
    PUSH(rows,
         (Row){{"kernels", format("%.0f, of which %.0f distinct", member_number(set, "kernels"),
                                  member_number(set, "distinct_kernels"))}});
    PUSH(rows, (Row){{"arithmetic", scaled(member_number(set, "flops"), "FLOP")}});
    PUSH(rows, (Row){{"workspace", format("%s%s", workspace_text(set, ""),
                                          cJSON_IsTrue(member(set, "uses_pool"))
                                              ? ", and a pool for data-dependent sizes"
                                              : "")}});
    if (member(set, "state_bytes"))
        PUSH(rows, (Row){{"of that, state", bytes_at(set, "state_bytes")}});
    if (json_first(member(report, "dimensions")) && member(set, "max_workspace_bytes"))
        PUSH(rows, (Row){{"at the bounds", workspace_text(set, "max_")}});
    if (member(set, "ms"))
        PUSH(rows, (Row){{"time", format("%.4g ms in kernels", member_number(set, "ms"))}});
    return rows;
}

static Rows heaviest_rows(const Json *set, const char *measure) {
    Rows rows = {0};
    Table shown = {0};
    while (rows.count < HEAVIEST_SHOWN) {
        const Json *best = NULL;
        FOR_EACH_JSON (step, member(set, "steps"))
            if (!table_get(&shown, step) &&
                member_number(step, measure) > member_number(best, measure))
                best = step;
        if (!best)
            break;
        table_add(&shown, best);
        double amount = member_number(best, measure);
        const Json *first = json_first(member(best, "nodes"));
        int more = cJSON_GetArraySize(member(best, "nodes")) - 1;
        PUSH(rows,
             (Row){{member_text(best, "name"),
                    same_text(measure, "ms") ? format("%.4f ms", amount) : scaled(amount, "FLOP"),
                    share(amount, member_number(set, measure)),
                    !first ? NULL
                    : more ? format("%s and %d more", first->valuestring, more)
                           : first->valuestring}});
    }
    return rows;
}

static Rows part_rows(const Json *report) {
    Rows rows = {0};
    FOR_EACH_JSON (part, member(report, "parts")) {
        const char *head = member_text(part, "head_node");
        PUSH(rows, (Row){{format("%d on %s", rows.count, member_text(part, "target")),
                          format("%.0f%% of the work", 100 * member_number(part, "work_share")),
                          format("%s of weights", bytes_at(part, "weights_bytes")),
                          format("%s to %s%s", member_text(part, "first_node"),
                                 member_text(part, "last_node"),
                                 head ? format(", and from %s on", head) : "")}});
    }
    return rows;
}

static Rows crossing_rows(const Json *report) {
    Rows rows = {0};
    FOR_EACH_JSON (it, member(report, "crossings")) {
        double count = member_number(it, "tensors");
        PUSH(rows,
             (Row){{format("%.0f to %.0f", member_number(it, "from"), member_number(it, "to")),
                    bytes_at(it, "bytes"),
                    format("in %.0f tensor%s", count, plural((int64_t)count))}});
    }
    return rows;
}

static const char *set_title(const Json *report, const Json *set) {
    int number = (int)member_number(set, "part");
    const Json *part = cJSON_GetArrayItem(member(report, "parts"), number);
    const char *isa = member_text(part ? part : report, "isa");
    if (isa && cJSON_GetArraySize(member(report, "kernel_sets")) > 1)
        isa = member_text(set, "machine");
    return format("%s for %s", part ? format("Part %d, compiled", number) : "Compiled",
                  isa ? isa : format("OpenCL on a %s", upper_case(member_text(set, "machine"))));
}

const char *report_text(const Json *report) {
    Text text = {0};
    Strings opsets = {0};
    FOR_EACH_JSON (opset, member(report, "opsets"))
        PUSH(opsets,
             format(", %s %.0f", member_text(opset, "domain"), member_number(opset, "version")));
    int64_t nodes = (int64_t)member_number(report, "nodes");
    text_printf(&text, "%s: %lld node%s, IR version %.0f%s\n", member_text(report, "model"),
                (long long)nodes, plural(nodes), member_number(report, "ir_version"),
                replace_all(join(opsets, ""), "\n", "?"));
    print_table(&text, "Metadata", "ll", metadata_rows(member(report, "metadata")));
    print_table(&text, "Inputs", "lll", port_rows(member(report, "inputs")));
    // Before version 4 of the format every weight had to be an input too.
    if (member_number(report, "ir_version") >= 4)
        print_table(&text, "Inputs fixed at their defaults, unless --feed names them", "lll",
                    port_rows(member(report, "defaults")));
    print_table(&text, "Outputs", "lll", port_rows(member(report, "outputs")));
    print_table(&text, "Symbolic dimensions", "lll", dimension_rows(report));
    print_table(&text, "Operators", "lrrr", operator_rows(report, true));
    print_table(&text, "Unsupported operators", "lrl", operator_rows(report, false));
    print_table(&text, "Totals", "ll", total_rows(report));
    print_table(&text, "Parts", "lrrl", part_rows(report));
    print_table(&text, "Crossing between parts", "lrl", crossing_rows(report));
    FOR_EACH_JSON (set, member(report, "kernel_sets")) {
        print_table(&text, set_title(report, set), "ll", set_rows(report, set));
        bool is_timed = member(set, "ms");
        print_table(&text, is_timed ? "Slowest kernels" : "Kernels with the most arithmetic",
                    "lrrl", heaviest_rows(set, is_timed ? "ms" : "flops"));
    }
    return as_terminal_text(text_string(&text));
}
