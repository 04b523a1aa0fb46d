#include "compiler/plan/tuning.h"

#include "compiler/ir/profiles.h"
#include "compiler/support/terminal.h"

#include <math.h>
#include <string.h>

void add_candidate(Candidates *candidates, const int *values, int count, double cycles) {
    if (!isfinite(cycles))
        return;
    Candidate candidate = {.count = count, .cycles = cycles};
    memcpy(candidate.values, values, (size_t)count * sizeof *values);
    PUSH(*candidates, candidate);
    int place = candidates->count - 1;
    for (int i = MIN(place, MOST_CANDIDATES) - 1; i >= 0 && candidates->at[i].cycles > cycles;
         i--) {
        candidates->at[place] = candidates->at[i];
        candidates->at[i] = candidate;
        place = i;
    }
}

bool same_values(const Candidate *a, const Candidate *b) {
    return a->count == b->count && !memcmp(a->values, b->values, (size_t)a->count * sizeof(int));
}

int find_candidate(Candidates candidates, const Candidate *wanted) {
    FOR_EACH (candidate, candidates)
        if (same_values(&candidate, wanted))
            return candidate_index;
    return -1;
}

const char *candidate_text(const Candidate *candidate) {
    Strings parts = {0};
    for (int i = 0; i < candidate->count; i++)
        PUSH(parts, format("%d", candidate->values[i]));
    return format("[%s]", join(parts, ", "));
}

TuningEntry *entry_for(Tuning *tuning, const char *key) {
    TuningEntry *entry = table_get_named(&tuning->by_key, key);
    if (!entry) {
        entry = NEW(TuningEntry);
        entry->key = format("%s", key);
        table_set_named(&tuning->by_key, entry->key, entry);
        PUSH(tuning->entries, entry);
    }
    return entry;
}

typedef struct {
    Tuning *tuning;
    LIST(const Decision *) decisions;
    Table used, refused; // sets of entries
} Decider;

static Decider *decider(void) {
    static const char key;
    return session_singleton(&key, sizeof(Decider));
}

void use_tuning(Tuning *tuning) {
    *decider() = (Decider){.tuning = tuning};
}

// Symbols' names differ from one compilation to the next, so an open extent is given as planned.
static const char *extents_text(Dims dims) {
    Strings parts = {0};
    for (int axis = 0; axis < dims.rank; axis++)
        PUSH(parts, format("%s%lld", is_constant(dims.at[axis]) ? "" : "~",
                           (long long)typical_value(dims.at[axis])));
    return dims.rank ? join(parts, "x") : "1";
}

static const char *key_of(const Node *node, const Machine *machine, const char *question) {
    return format("%s%s %s %s %s over %s", machine->tuning_prefix ? machine->tuning_prefix : "",
                  machine->name, question, type_name((node->term ? node->term : node->value)->type),
                  extents_text(result_of(node)->shape), extents_text(node->extents));
}

const Candidate *tuned_choice(const Node *node, const Machine *machine, const char *question) {
    const Tuning *tuning = assumed_profile() ? NULL : decider()->tuning;
    const TuningEntry *entry =
        tuning ? table_get_named(&tuning->by_key, key_of(node, machine, question)) : NULL;
    return entry && entry->choice.count ? &entry->choice : NULL;
}

const Decision *tuned_decision(const Node *node, const Machine *machine, const char *question,
                               Candidates candidates) {
    ASSERT(candidates.count > 0);
    Decision *decision = NEW(Decision);
    decision->key = key_of(node, machine, question);
    decision->candidates = candidates;
    decision->candidates.count = MIN(candidates.count, MOST_CANDIDATES);
    // Tuning measures the typical sizes, at which the variants for others do not run.
    if (assumed_profile())
        return decision;
    Decider *it = decider();
    const TuningEntry *entry =
        it->tuning ? table_get_named(&it->tuning->by_key, decision->key) : NULL;
    if (entry) {
        int position = find_candidate(candidates, &entry->choice);
        table_add(position < 0 ? &it->refused : &it->used, entry);
        // What was measured stands, however this release's estimate ranks it.
        decision->chosen = MIN(MAX(position, 0), MOST_CANDIDATES - 1);
        if (position >= 0)
            decision->candidates.at[decision->chosen] = candidates.at[position];
    }
    PUSH(it->decisions, decision);
    return decision;
}

const int *chosen_values(const Decision *decision) {
    return decision->candidates.at[decision->chosen].values;
}

static void note(const Tuning *tuning, const char *text) {
    say(format("note: %s: %s", tuning->path, text));
}

void report_unused_choices(void) {
    Decider *it = decider();
    if (!it->tuning || it->tuning->has_been_reported)
        return;
    it->tuning->has_been_reported = true;
    int choices = 0;
    int foreign = 0;
    FOR_EACH (entry, it->tuning->entries) {
        choices += entry->choice.count > 0;
        if (!entry->choice.count || !table_add(&it->used, entry))
            continue;
        if (table_add(&it->refused, entry))
            foreign++;
        else
            note(it->tuning, format("%s is no candidate for '%s', and is ignored",
                                    candidate_text(&entry->choice), entry->key));
    }
    if (foreign)
        note(it->tuning, format("ignoring %d of %d choice%s, made for other models, options or "
                                "releases of dnnc",
                                foreign, choices, plural(choices)));
}

const char *dump_decisions(void) {
    Text text = {0};
    text_printf(&text, "keys and their candidates, best estimate first; * marks the choice\n");
    Table seen = {0};
    FOR_EACH (decision, decider()->decisions) {
        Strings parts = {0};
        FOR_EACH (candidate, decision->candidates)
            PUSH(parts, format("%s%s", candidate_index == decision->chosen ? "*" : "",
                               candidate_text(&candidate)));
        const char *line = format("%s: %s\n", decision->key, join(parts, " "));
        if (!table_get_named(&seen, line))
            text_printf(&text, "%s", line);
        table_set_named(&seen, line, line);
    }
    return text_string(&text);
}
