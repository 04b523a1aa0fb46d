// Making every intermediate an output would undo the fusion that may be at fault. So the search
// bisects: it cuts the model after a node, and compares only the values that cross the cut, so
// that all before it is compiled as in the whole. Then it opens an If, a Loop or a function that
// it has found, and searches again.
#include "compiler/tools/divergence/divergence.h"

#include "compiler/onnx/lower/lower.h"
#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/write/excerpt.h"

#include <inttypes.h>

enum { MOST_FAILED_CUTS = 6, MOST_LISTED = 8 };

typedef struct {
    const Experiment *experiment;
    const Model *model;
    Dataflow flow;
    Table relevant; // the definitions that lead to a wrong output

    int cut;                 // the earliest after which a value is known to be wrong
    const Definition *wrong; // the first such value; NULL if none is found
    const char *verdict;
    const char *obstacle; // why the cut just before could not be tried, if it could not
} Search;

static const Onnx__NodeProto *node_at(const Model *model, int position) {
    return model->proto->graph->node[position];
}

static const char *listed(Strings items) {
    int more = items.count - MOST_LISTED;
    items.count = MIN(items.count, MOST_LISTED);
    return format("%s%s", join(items, ", "), more > 0 ? format(" and %d more", more) : "");
}

static Strings names_of(Definitions definitions) {
    Strings names = {0};
    FOR_EACH (definition, definitions)
        PUSH(names, definition->name);
    return names;
}

static Finding try_cut(Search *search, int cut) {
    Definitions live = live_after(&search->flow, cut);
    Definitions judged = {0};
    FOR_EACH (value, live)
        if (table_get(&search->relevant, value))
            PUSH(judged, value);
    Finding finding =
        probe(search->experiment, cut_after(search->model, cut, names_of(live)), names_of(judged));
    if (finding.outcome == PROBE_DIFFERS) {
        search->cut = cut;
        search->wrong = judged.at[finding.wrong];
        search->verdict = finding.text;
    }
    return finding;
}

// The nodes before `first` are known to agree.
static Search bisect(const Experiment *experiment, const Model *model, Strings wrong, int first) {
    Search search = {experiment, model, trace_dataflow(model)};
    search.relevant = definitions_behind(&search.flow, wrong);
    int last = search.flow.node_count - 1;
    Integers cuts = {0};
    FOR_EACH (value, search.flow.made)
        if (value->varies && value->producer >= first && value->producer < last &&
            table_get(&search.relevant, value) && (!cuts.count || LAST(cuts) != value->producer))
            PUSH(cuts, value->producer);

    const char **failures = NEW_ARRAY(const char *, cuts.count);
    int good = -1;
    int bad = cuts.count;
    for (int failed = 0; failed < MOST_FAILED_CUTS;) {
        int middle = -1;
        for (int i = good + 1; i < bad; i++)
            if (!failures[i] && (middle < 0 || 2 * i <= good + bad))
                middle = i;
        if (middle < 0)
            break;
        Finding finding = try_cut(&search, (int)cuts.at[middle]);
        failures[middle] = finding.outcome == PROBE_FAILED ? finding.text : NULL;
        failed += finding.outcome == PROBE_FAILED;
        good = finding.outcome == PROBE_AGREES ? middle : good;
        bad = finding.outcome == PROBE_DIFFERS ? middle : bad;
    }
    for (int i = good + 1; i < bad; i++)
        search.obstacle = failures[i] ? failures[i] : search.obstacle;
    if (!search.wrong) {
        Finding whole = try_cut(&search, last);
        search.obstacle = whole.outcome == PROBE_FAILED ? whole.text : search.obstacle;
    }
    return search;
}

// Looks at the inputs of the wrong value's node too, and moves back while one of them is wrong.
static Diagnosis diagnose_node(Search *search) {
    for (;;) {
        int position = search->wrong->producer;
        Definitions judged = {0};
        FOR_EACH (read, search->flow.reads[position])
            if (read->varies && read->producer >= 0)
                PUSH(judged, read);
        if (!judged.count)
            return (Diagnosis){{PROBE_DIFFERS}};
        PUSH(judged, (Definition *)search->wrong);
        Definitions outputs = live_after(&search->flow, search->cut);
        FOR_EACH (value, judged)
            PUSH(outputs, value);
        Diagnosis diagnosis =
            diagnose(search->experiment, cut_after(search->model, search->cut, names_of(outputs)),
                     position, names_of(judged));
        Finding finding = diagnosis.finding;
        if (finding.outcome != PROBE_DIFFERS || finding.wrong == judged.count - 1)
            return diagnosis;
        search->wrong = judged.at[finding.wrong];
        search->verdict = finding.text;
    }
}

static bool differs_within(const Search *search, int64_t trips) {
    const Model *loop = limit_trips(search->model, search->wrong->producer, trips);
    Finding finding = probe(search->experiment, loop, output_names(loop));
    if (finding.outcome == PROBE_FAILED)
        fail("%s", finding.text);
    return finding.outcome == PROBE_DIFFERS;
}

static int64_t first_wrong_trip(const Search *search) {
    enum { MOST_TRIPS = 1 << 30 };
    if (!differs_within(search, MOST_TRIPS))
        fail("the loop agrees once its trips are limited");
    int64_t good = 0;
    int64_t bad = 1;
    for (; bad < MOST_TRIPS && !differs_within(search, bad); bad *= 4)
        good = bad;
    while (bad - good > 1) {
        int64_t middle = (good + bad) / 2;
        *(differs_within(search, middle) ? &bad : &good) = middle;
    }
    return good;
}

typedef struct {
    const Search *search;
    const Model *opened; // NULL if the node has no inside that can be searched
    const char *part;
} Opening;

static void open_node(void *context) {
    Opening *it = context;
    const Model *model = it->search->model;
    int position = it->search->wrong->producer;
    const Onnx__NodeProto *node = node_at(model, position);
    Inside inside = inside_of(model, position);
    if (inside == INSIDE_FUNCTION) {
        it->part = "the body";
        it->opened = open_function(model, position);
    } else if (inside == INSIDE_BRANCHES) {
        Strings name = {(const char **)node->input, 1, 1};
        bool holds = probe_condition(it->search->experiment, cut_after(model, position - 1, name));
        it->part = holds ? "the then-branch" : "the else-branch";
        it->opened = open_branch(model, position, holds);
    } else if (inside == INSIDE_TRIPS) {
        int64_t trip = first_wrong_trip(it->search);
        it->part = format("trip %" PRId64, trip + 1);
        it->opened = open_trip(model, position, trip);
    }
}

// Narrows the search to the innermost node, and returns the nodes around that one.
static const char *descend(Search *search, Diagnosis *diagnosis) {
    const char *place = "";
    for (;;) {
        Opening opening = {search};
        if (diagnosis->finding.outcome != PROBE_DIFFERS || attempt(open_node, &opening) ||
            !opening.opened)
            return place;
        int position = search->wrong->producer;
        Search inner =
            bisect(search->experiment, opening.opened, output_names(opening.opened), position);
        if (!inner.wrong)
            return place;
        Diagnosis inner_diagnosis = diagnose_node(&inner);
        if (is_added_node(node_at(inner.model, inner.wrong->producer)) ||
            inner.wrong->producer < position)
            return place;
        place = format(", in %s of %s%s", opening.part,
                       describe_node(node_at(search->model, position)), place);
        *search = inner;
        *diagnosis = inner_diagnosis;
    }
}

static const char *describe_cause(Diagnosis diagnosis) {
    if (diagnosis.finding.outcome == PROBE_FAILED)
        return format("its inputs could not be compared: %s", diagnosis.finding.text);
    if (diagnosis.finding.outcome == PROBE_AGREES)
        return "it differs only when fused with the nodes before it: once its inputs are stored, "
               "it agrees";
    if (!diagnosis.worst_input)
        return "its inputs are the same in both builds";
    return format(diagnosis.only_magnifies
                      ? "it magnifies a small difference in its input %s; from the same inputs, "
                        "both builds agree"
                      : "its inputs agree within the tolerance; the worst is %s",
                  diagnosis.worst_input);
}

static void list_kernels(Text *text, const Executable *build, const char *node) {
    int count = 0;
    FOR_EACH (set, build->sets)
        FOR_EACH (launch, set->launches)
            FOR_EACH (origin, launch->kernel->plan->origins)
                if (same_text(origin, node) && count++ < MOST_LISTED)
                    text_printf(text, "  it is in kernel %s: %s\n", launch->name,
                                listed(launch->kernel->plan->origins));
}

const char *explain_divergence(const Experiment *experiment, const Model *model,
                               const Executable *build, Strings wrong) {
    Search search = bisect(experiment, model, wrong, 0);
    if (!search.wrong)
        return format("no node could be blamed: %s\n",
                      search.obstacle ? search.obstacle
                                      : "the builds agreed when they were made and run again");
    Diagnosis diagnosis = diagnose_node(&search);
    const char *place = descend(&search, &diagnosis);
    const char *node = describe_node(node_at(search.model, search.wrong->producer));
    Text text = {0};
    text_printf(&text, "the first node that diverges from -O0 is %s%s\n", node, place);
    text_printf(&text, "  its output '%s': %s\n", search.wrong->name, search.verdict);
    text_printf(&text, "  %s\n", describe_cause(diagnosis));
    if (search.cut > search.wrong->producer)
        text_printf(&text, "  it was seen with the nodes up to %s compiled too\n",
                    describe_node(node_at(search.model, search.cut)));
    if (search.obstacle)
        text_printf(&text, "  an earlier node may diverge too; the model cannot be cut there: %s\n",
                    search.obstacle);
    list_kernels(&text, build, node);
    return text_string(&text);
}

const char *explain_shared_mismatch(const Model *model, Strings wrong) {
    Dataflow flow = trace_dataflow(model);
    const Definition *earliest = NULL;
    Strings right = {0};
    FOR_EACH (output, flow.outputs) {
        if (!holds_text(wrong, output->name))
            PUSH(right, output->name);
        else if (!earliest || output->producer < earliest->producer)
            earliest = output;
    }
    ASSERT(earliest);
    if (earliest->producer < 0)
        return format("  the output '%s' is an input or a constant of the model\n", earliest->name);

    Table behind = definitions_behind(&flow, (Strings){(const char **)&earliest->name, 1, 1});
    Table cleared = definitions_behind(&flow, right);
    Strings suspects = {0};
    int latest = -1;
    FOR_EACH (value, flow.made) {
        if (table_get(&behind, value) && !table_get(&cleared, value) && value->producer > latest &&
            value->producer < earliest->producer) {
            latest = value->producer;
            PUSH(suspects, describe_node(node_at(model, latest)));
        }
    }
    Text text = {0};
    text_printf(&text, "  the earliest wrong output is '%s', from %s\n", earliest->name,
                describe_node(node_at(model, earliest->producer)));
    if (suspects.count)
        text_printf(&text,
                    "  before it, no right output vouches for: %s\n"
                    "  to narrow that down, make their results outputs of the case\n",
                    listed(suspects));
    return text_string(&text);
}
