#include "compiler/tools/tune/search.h"

#include "compiler/support/terminal.h"
#include "compiler/tools/tune/agenda.h"
#include "compiler/tools/tune/contest.h"
#include "compiler/tools/tune/file.h"

#include <stdlib.h>

static const Standard for_kernels = {.rounds = 3, .most_lost = 0, .largest_ratio = 0.97};
static const Standard for_models = {.rounds = MOST_ROUNDS, .most_lost = 1, .largest_ratio = 0.99};

typedef struct {
    Duel duel;
    double ms; // that it saves the holder
} Gain;

typedef LIST(Gain) Gains;

typedef struct {
    Laboratory *lab;
    Tuning *tuning;
    Agenda agenda;
    Build *holder;
    Gains gains;          // not yet confirmed
    bool has_fresh_gains; // since the last attempt to confirm them
    int trials_since_confirming;
    LIST(Changes) suspects; // halves of trials that failed
    bool is_stopped;
    Findings findings;
} Search;

static bool is_slower(const Score *score) {
    return median_ratio(score) > 1 / for_models.largest_ratio;
}

static void announce(const Search *search, const char *activity) {
    search->lab->workshop.activity =
        format("%.3gx so far, %d candidate%s tried; %s", 1 / search->findings.time_ratio,
               search->findings.tried, plural(search->findings.tried), activity);
}

static void set_choice(const Search *search, const char *key, Candidate choice) {
    TuningEntry *entry = entry_for(search->tuning, key);
    entry->choice = choice;
    entry->has_new_choice = true;
}

static void record_tried(const Search *search, Changes changes) {
    FOR_EACH (change, changes)
        add_tried(entry_for(search->tuning, change.key), &change.choice, search->lab->device);
}

// The keys for which a build departs from the estimate.
static Strings overridden_keys(const Build *build) {
    Strings keys = {0};
    Table seen = {0};
    FOR_EACH (step, build->steps) {
        FOR_EACH (decision, step.decisions) {
            if (decision.chosen && !table_get_named(&seen, decision.key)) {
                table_set_named(&seen, decision.key, decision.key);
                PUSH(keys, decision.key);
            }
        }
    }
    return keys;
}

static JobResult challenge(Search *search, Contest *contest, Changes changes, bool may_be_kept) {
    contest->holder = search->holder;
    JobResult result =
        make_build(search->lab, search->tuning, changes, may_be_kept, &contest->challenger);
    if (result.end == JOB_DONE) {
        contest->duels = arrange_duels(search->holder, contest->challenger, changes);
        result = hold_contest(search->lab, contest, may_be_kept ? for_models : for_kernels);
    }
    search->findings.builds += result.end != JOB_STOPPED;
    return result;
}

// ---- Trials

static Gain gain_of(const Search *search, Duel duel) {
    double ms = 0;
    FOR_EACH (step, duel.held_steps)
        ms += search->holder->steps.at[step].ms;
    return (Gain){duel, ms * (1 - median_ratio(&duel.score))};
}

// The driver's log begins with the sizes of seeded inputs, and a compiler's can be long.
static const char *gist_of(const char *message) {
    enum { MOST_LINES = 3 };
    Strings lines = split(replace_all(message, "the run failed: ", ""), "\n");
    Strings kept = {0};
    FOR_EACH (line, lines)
        if (kept.count < MOST_LINES && !starts_with(line, "seeded input "))
            PUSH(kept, line);
    return kept.count ? join(kept, "\n  ") : "it failed";
}

static void report_failure(const char *what, JobResult result) {
    bool is_bug = result.kind == FAILURE_BUG;
    say(format("%s: %s is left out: %s%s", is_bug ? "warning" : "note", what,
               gist_of(result.message),
               is_bug ? "\n  This is a bug in dnnc, the C compiler or the driver." : ""));
}

static void narrow_down(Search *search, Changes changes, JobResult result) {
    int half = changes.count / 2;
    if (half) {
        PUSH(search->suspects, (Changes){changes.at + half, changes.count - half});
        PUSH(search->suspects, (Changes){changes.at, half});
        return;
    }
    report_failure(format("%s for '%s'", candidate_text(&changes.at[0].choice), changes.at[0].key),
                   result);
    record_tried(search, changes);
    search->findings.tried++;
    search->findings.failed++;
}

static void judge_duel(Search *search, Duel duel) {
    search->findings.tried += duel.changes.count;
    if (!duel.alters_code)
        FOR_EACH (change, duel.changes)
            mark_futile(&search->agenda, change);
    // The file does not list a winner as tried until it has had its chance to be confirmed.
    if (duel.alters_code && wins(&duel.score, for_kernels)) {
        PUSH(search->gains, gain_of(search, duel));
        search->has_fresh_gains = true;
    } else {
        record_tried(search, duel.changes);
    }
}

static void run_trial(Search *search, Changes changes) {
    announce(search, format("trying %d more", changes.count));
    FOR_EACH (change, changes)
        mark_tried(&search->agenda, change);
    Contest contest = {0};
    JobResult result = challenge(search, &contest, changes, false);
    discard_build(search->lab, contest.challenger);
    search->is_stopped = result.end == JOB_STOPPED;
    search->trials_since_confirming++;
    if (result.end == JOB_FAILED)
        narrow_down(search, changes, result);
    if (result.end == JOB_DONE)
        FOR_EACH (duel, contest.duels)
            judge_duel(search, duel);
}

// ---- Confirming gains

static int largest_first(const void *a, const void *b) {
    return (((const Gain *)a)->ms < ((const Gain *)b)->ms) -
           (((const Gain *)a)->ms > ((const Gain *)b)->ms);
}

// The largest gains that touch no step twice.
typedef struct {
    Changes changes;
    double ms;
    Gains others;
} Selection;

static Selection select_gains(const Search *search) {
    Selection selection = {0};
    bool *claimed = NEW_ARRAY(bool, search->holder->steps.count);
    qsort(search->gains.at, (size_t)search->gains.count, sizeof(Gain), largest_first);
    FOR_EACH (gain, search->gains) {
        if (!claim_steps(claimed, gain.duel.held_steps)) {
            PUSH(selection.others, gain);
            continue;
        }
        selection.ms += gain.ms;
        FOR_EACH (change, gain.duel.changes)
            PUSH(selection.changes, change);
    }
    return selection;
}

static void adopt(Search *search, const Contest *contest, Selection selection) {
    Strings changed = {0};
    FOR_EACH (change, selection.changes) {
        set_choice(search, change.key, change.choice);
        PUSH(changed, change.key);
    }
    record_tried(search, selection.changes);
    // A gain that lost its steps to another key's may still add to it.
    FOR_EACH (gain, selection.others) {
        FOR_EACH (change, gain.duel.changes) {
            if (holds_text(changed, change.key))
                record_tried(search, (Changes){&change, 1});
            else
                try_again(&search->agenda, change);
        }
    }
    // A new tile can make a block's entry idle, of which every later compilation would tell.
    Strings before = overridden_keys(search->holder);
    Strings after = overridden_keys(contest->challenger);
    FOR_EACH (key, before)
        PUSH(changed, key);
    FOR_EACH (key, changed)
        if (!holds_text(after, key))
            set_choice(search, key, (Candidate){0});
    discard_build(search->lab, search->holder);
    search->holder = contest->challenger;
    search->gains = (Gains){0};
    search->findings.time_ratio =
        median_ratio(contest->bystander ? &contest->against_bystander : &contest->whole);
    save_tuning(search->tuning);
    say(format("%.0f s: %.3g times as fast as untuned; saved",
               clock_seconds() - search->lab->workshop.started, 1 / search->findings.time_ratio));
}

// The gains that have held up wait for more, with which the whole model's may become clear; unless
// they slow it down, as by leaving other kernels a colder cache.
static void keep_repeated_gains(Search *search, const Contest *contest, Selection selection) {
    search->gains = selection.others;
    FOR_EACH (duel, contest->duels) {
        if (wins(&duel.score, for_models) && !is_slower(&contest->whole)) {
            PUSH(search->gains, gain_of(search, duel));
        } else {
            record_tried(search, duel.changes);
            search->has_fresh_gains = true;
        }
    }
}

static void confirm_gains(Search *search) {
    search->has_fresh_gains = false;
    search->trials_since_confirming = 0;
    Selection selection = search->gains.count ? select_gains(search) : (Selection){0};
    if (selection.ms <= (1 - for_models.largest_ratio) * search->holder->ms)
        return;
    announce(search, "confirming gains on the whole model");
    Build *untuned = search->lab->untuned;
    Contest contest = {.bystander = search->holder == untuned ? NULL : untuned};
    JobResult result = challenge(search, &contest, selection.changes, true);
    search->is_stopped = result.end == JOB_STOPPED;
    if (result.end == JOB_DONE && wins(&contest.whole, for_models) &&
        (!contest.bystander || wins(&contest.against_bystander, for_models))) {
        adopt(search, &contest, selection);
        return;
    }
    discard_build(search->lab, contest.challenger);
    if (result.end == JOB_DONE)
        keep_repeated_gains(search, &contest, selection);
    if (result.end == JOB_FAILED) {
        report_failure("a combination of candidates", result);
        record_tried(search, selection.changes);
        search->gains = selection.others;
        search->has_fresh_gains = true;
    }
}

// ---- The whole search

static Strings applicable_keys(const Search *search) {
    Strings keys = {0};
    FOR_EACH (step, search->holder->steps) {
        FOR_EACH (decision, step.decisions) {
            const TuningEntry *entry = table_get_named(&search->tuning->by_key, decision.key);
            if (entry && find_candidate(decision.candidates, &entry->choice) > 0)
                PUSH(keys, decision.key);
        }
    }
    return keys;
}

// Choices from another device, or another release, must not stay if they do harm here.
static void examine_earlier_choices(Search *search) {

    Strings keys = applicable_keys(search);
    if (!keys.count)
        return;
    announce(search, "checking the file's choices");
    Contest contest = {0};
    JobResult result = challenge(search, &contest, (Changes){0}, true);
    search->is_stopped = result.end == JOB_STOPPED;
    if (search->is_stopped) {
        search->findings.time_ratio = 0;
        return;
    }
    if (result.end == JOB_DONE && !is_slower(&contest.whole)) {
        search->holder = contest.challenger;
        search->findings.time_ratio = median_ratio(&contest.whole);
        return;
    }
    if (result.end == JOB_DONE)
        result.message = "the model is slower with it here than untuned";
    report_failure("the earlier tuning of this model", result);
    Strings later_keys = overridden_keys(contest.challenger);
    FOR_EACH (key, later_keys)
        PUSH(keys, key);
    FOR_EACH (key, keys)
        set_choice(search, key, (Candidate){0});
    discard_build(search->lab, contest.challenger);
}

static double contest_seconds(const Laboratory *lab, Standard standard, int sides) {
    return lab->build_seconds + standard.rounds * sides * lab->timing_seconds;
}

// Returns whether there is more to do.
static bool take_step(Search *search) {
    enum { TRIALS_TO_CONFIRM = 4 };
    Laboratory *lab = search->lab;
    Changes changes = search->suspects.count ? LAST(search->suspects)
                                             : next_changes(&search->agenda, search->holder,
                                                            search->tuning, lab->device);
    double deadline = lab->workshop.deadline;
    double reserve = 1.25 * contest_seconds(lab, for_models, 2 + (search->holder != lab->untuned));
    // The untuned build tells little of what a trial costs, so the first one is always begun.
    bool has_time = !search->findings.builds ||
                    clock_seconds() + contest_seconds(lab, for_kernels, 2) + reserve < deadline;
    bool may_try = changes.count && has_time && !search->is_stopped;
    bool is_due = search->trials_since_confirming >= TRIALS_TO_CONFIRM && !search->suspects.count;
    if (search->has_fresh_gains && (is_due || !may_try)) {
        confirm_gains(search);
        return true;
    }
    search->findings.is_complete = !changes.count && !search->is_stopped;
    if (!may_try)
        return false;
    search->suspects.count -= search->suspects.count > 0;
    lab->workshop.deadline -= search->has_fresh_gains ? reserve : 0;
    run_trial(search, changes);
    lab->workshop.deadline = deadline;
    return true;
}

Findings search_choices(Laboratory *lab, Tuning *tuning) {
    Search search = {lab, tuning, .holder = lab->untuned, .findings.time_ratio = 1};
    examine_earlier_choices(&search);
    do
        save_tuning(tuning);
    while (take_step(&search));
    search.findings.choices = overridden_keys(search.holder).count;
    return search.findings;
}
