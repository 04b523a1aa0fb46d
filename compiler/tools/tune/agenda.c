#include "compiler/tools/tune/agenda.h"

#include "compiler/support/text.h"

#include <stdlib.h>

typedef struct {
    Candidates tried;
    int futile;
} Question;

static Question *question_for(Agenda *agenda, const char *key) {
    if (!table_get_named(&agenda->questions, key))
        table_set_named(&agenda->questions, key, NEW(Question));
    return table_get_named(&agenda->questions, key);
}

void mark_tried(Agenda *agenda, Change change) {
    Question *question = question_for(agenda, change.key);
    if (find_candidate(question->tried, &change.choice) < 0)
        PUSH(question->tried, change.choice);
}

void try_again(Agenda *agenda, Change change) {
    Question *question = question_for(agenda, change.key);
    int position = find_candidate(question->tried, &change.choice);
    if (position >= 0)
        question->tried.at[position] = question->tried.at[--question->tried.count];
}

void mark_futile(Agenda *agenda, Change change) {
    question_for(agenda, change.key)->futile++;
}

// A key, and where the holder asks about it.
typedef struct {
    const Decision *decision;
    Integers steps;
    double ms, priority;
    int position;
    Candidate next;
} Stake;

typedef LIST(Stake *) Stakes;

static Stakes list_stakes(const Build *holder) {
    Stakes stakes = {0};
    Table by_key = {0};
    FOR_EACH (step, holder->steps) {
        FOR_EACH (decision, step.decisions) {
            Stake *stake = table_get_named(&by_key, decision.key);
            if (!stake) {
                stake = NEW(Stake);
                *stake = (Stake){&step.decisions.at[decision_index], .position = stakes.count};
                table_set_named(&by_key, decision.key, stake);
                PUSH(stakes, stake);
            }
            if (stake->steps.count && LAST(stake->steps) == step_index)
                continue;
            PUSH(stake->steps, step_index);
            stake->ms += step.ms;
        }
    }
    return stakes;
}

// Leaves the priority at 0 if there is no candidate left.
static void choose_next(Stake *stake, Agenda *agenda, Candidates tried_before) {
    enum { MOST_FUTILE = 3 };
    const Decision *decision = stake->decision;
    mark_tried(agenda, (Change){decision->key, decision->candidates.at[decision->chosen]});
    const Question *question = question_for(agenda, decision->key);
    if (question->futile >= MOST_FUTILE)
        return;
    FOR_EACH (candidate, decision->candidates) {
        if (find_candidate(question->tried, &candidate) >= 0)
            continue;
        bool is_repeat = find_candidate(tried_before, &candidate) >= 0;
        // The further down its list a candidate is, the less it promises.
        double priority = stake->ms / (1 + candidate_index + (is_repeat ? MOST_CANDIDATES : 0));
        if (priority > stake->priority) {
            stake->priority = priority;
            stake->next = candidate;
        }
    }
}

static int by_priority(const void *left, const void *right) {
    const Stake *a = *(Stake *const *)left;
    const Stake *b = *(Stake *const *)right;
    return a->priority != b->priority ? (a->priority < b->priority ? 1 : -1)
                                      : a->position - b->position;
}

bool claim_steps(bool *claimed, Integers steps) {
    FOR_EACH (step, steps)
        if (claimed[step])
            return false;
    FOR_EACH (step, steps)
        claimed[step] = true;
    return true;
}

Changes next_changes(Agenda *agenda, const Build *holder, const Tuning *tuning,
                     const char *device) {
    static const double least_share = 0.002;
    Stakes stakes = list_stakes(holder);
    double total_ms = 0;
    FOR_EACH (step, holder->steps)
        total_ms += step.ms;
    FOR_EACH (stake, stakes) {
        const TuningEntry *entry = table_get_named(&tuning->by_key, stake->decision->key);
        bool is_known = entry && entry->device && same_text(entry->device, device);
        if (stake->ms > least_share * total_ms)
            choose_next(stake, agenda, is_known ? entry->tried : (Candidates){0});
    }
    if (stakes.count)
        qsort(stakes.at, (size_t)stakes.count, sizeof *stakes.at, by_priority);
    bool *claimed = NEW_ARRAY(bool, holder->steps.count);
    Changes changes = {0};
    FOR_EACH (stake, stakes)
        if (stake->priority > 0 && claim_steps(claimed, stake->steps))
            PUSH(changes, (Change){stake->decision->key, stake->next});
    return changes;
}
