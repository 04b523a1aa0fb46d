#include "compiler/tools/tune/contest.h"

#include "compiler/support/text.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_ratio(const Score *score) {
    Score sorted = *score;
    qsort(sorted.ratios, (size_t)sorted.count, sizeof(double), ascending);
    return sorted.count ? sorted.ratios[sorted.count / 2] : 1;
}

static int rounds_lost(const Score *score) {
    int lost = 0;
    for (int i = 0; i < score->count; i++)
        lost += score->ratios[i] >= 1;
    return lost;
}

bool wins(const Score *score, Standard standard) {
    return score->count == standard.rounds && rounds_lost(score) <= standard.most_lost &&
           median_ratio(score) <= standard.largest_ratio;
}

static void add_round(Score *score, double challenger_ms, double holder_ms) {
    score->ratios[score->count++] = holder_ms > 0 ? challenger_ms / holder_ms : 1;
}

bool asks_about(const Step *step, const char *key) {
    FOR_EACH (decision, step->decisions)
        if (same_text(decision.key, key))
            return true;
    return false;
}

// Steps of two builds that do the same work: from `first` up to `limit`, holder's then
// challenger's.
typedef struct {
    int first[2], limit[2];
    int change; // one that is made here; or -1
} Stretch;

typedef LIST(Stretch) Stretches;

// A register tile can change what is fused, so the builds' steps need not correspond one to one.
static Stretches align_steps(const Build *holder, const Build *challenger) {
    Stretches stretches = {0};
    Stretch next = {0};
    int counts[2] = {holder->steps.count, challenger->steps.count};
    bool is_alike =
        counts[0] && counts[1] && LAST(holder->steps).end == LAST(challenger->steps).end;
    for (int h = 0, c = 0; is_alike && h < counts[0] && c < counts[1];) {
        int held = holder->steps.at[h].end;
        int challenging = challenger->steps.at[c].end;
        h += held <= challenging;
        c += challenging <= held;
        if (held == challenging && held >= 0) {
            PUSH(stretches, (Stretch){{next.first[0], next.first[1]}, {h, c}, -1});
            next = (Stretch){{h, c}};
        }
    }
    PUSH(stretches, (Stretch){{next.first[0], next.first[1]}, {counts[0], counts[1]}, -1});
    return stretches;
}

static int leader_of(const int *leaders, int change) {
    while (leaders[change] != change)
        change = leaders[change];
    return change;
}

// Changes that meet in a stretch get one leader.
static void tie_changes(const Build *holder, Stretch *stretch, Changes changes, int *leaders) {
    for (int step = stretch->first[0]; step < stretch->limit[0]; step++) {
        FOR_EACH (change, changes) {
            if (!asks_about(&holder->steps.at[step], change.key))
                continue;
            if (stretch->change >= 0)
                leaders[leader_of(leaders, change_index)] = leader_of(leaders, stretch->change);
            stretch->change = change_index;
        }
    }
}

static void add_stretch(Duel *duel, Stretch stretch, const Build *holder, const Build *challenger) {
    for (int h = stretch.first[0]; h < stretch.limit[0]; h++)
        PUSH(duel->held_steps, h);
    for (int c = stretch.first[1]; c < stretch.limit[1]; c++)
        PUSH(duel->challenging_steps, c);
    duel->alters_code =
        duel->alters_code || duel->held_steps.count != duel->challenging_steps.count;
    for (int i = 0; !duel->alters_code && i < stretch.limit[0] - stretch.first[0]; i++)
        duel->alters_code = !same_text(holder->steps.at[stretch.first[0] + i].fingerprint,
                                       challenger->steps.at[stretch.first[1] + i].fingerprint);
}

Duels arrange_duels(const Build *holder, const Build *challenger, Changes changes) {
    Stretches stretches = align_steps(holder, challenger);
    int *leaders = NEW_ARRAY(int, changes.count);
    for (int i = 0; i < changes.count; i++)
        leaders[i] = i;
    for (int i = 0; i < stretches.count; i++)
        tie_changes(holder, &stretches.at[i], changes, leaders);
    Duel *by_leader = NEW_ARRAY(Duel, changes.count);
    FOR_EACH (change, changes)
        PUSH(by_leader[leader_of(leaders, change_index)].changes, change);
    FOR_EACH (stretch, stretches)
        if (stretch.change >= 0)
            add_stretch(&by_leader[leader_of(leaders, stretch.change)], stretch, holder,
                        challenger);
    Duels duels = {0};
    for (int i = 0; i < changes.count; i++)
        if (by_leader[i].changes.count)
            PUSH(duels, by_leader[i]);
    return duels;
}

static double total_ms(Timing timing, Integers steps) {
    double ms = 0;
    FOR_EACH (step, steps)
        ms += timing.step_ms[step];
    return ms;
}

static bool is_open(const Contest *contest, Standard standard) {
    FOR_EACH (duel, contest->duels)
        if (duel.alters_code && rounds_lost(&duel.score) <= standard.most_lost)
            return true;
    return !contest->duels.count;
}

JobResult hold_contest(Laboratory *lab, Contest *contest, Standard standard) {
    enum { HOLDER, CHALLENGER, BYSTANDER };
    Build *builds[] = {contest->holder, contest->challenger, contest->bystander};
    int count = contest->bystander ? 3 : 2;
    for (int round = 0; round < standard.rounds && is_open(contest, standard); round++) {
        Timing timings[COUNT_OF(builds)] = {0};
        for (int turn = 0; turn < count; turn++) {
            int side = round % 2 ? count - 1 - turn : turn;
            JobResult result = time_build(lab, builds[side], &timings[side]);
            if (result.end != JOB_DONE)
                return result;
        }
        add_round(&contest->whole, timings[CHALLENGER].ms, timings[HOLDER].ms);
        if (contest->bystander)
            add_round(&contest->against_bystander, timings[CHALLENGER].ms, timings[BYSTANDER].ms);
        FOR_EACH (duel, contest->duels)
            add_round(&contest->duels.at[duel_index].score,
                      total_ms(timings[CHALLENGER], duel.challenging_steps),
                      total_ms(timings[HOLDER], duel.held_steps));
    }
    return (JobResult){JOB_DONE};
}
