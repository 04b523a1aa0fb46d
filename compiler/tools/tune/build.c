#include "compiler/tools/tune/build.h"

#include "compiler/support/terminal.h"
#include "compiler/tools/run/compare.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/runner.h"
#include "compiler/tools/tune/file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Laboratory *lab;
    Tuning *tuning; // NULL for the untuned build
    Changes changes;
    bool may_be_kept;
    const char *folder;
} Order;

// ---- In the job

// With an open size of 1, the winners would be tiles that suit no real input.
static Strings driver_flags(const Laboratory *lab, const Graph *graph) {
    Strings flags = {0};
    FOR_EACH (dim, graph->dims) {
        if (lab->seeds_smallest_sizes)
            break;
        PUSH(flags, "--dim");
        PUSH(flags, format("%s=%" PRId64, dim->variable->name, typical_value(dim)));
    }
    FOR_EACH (flag, lab->run.driver_flags)
        PUSH(flags, flag);
    // Otherwise a kernel that exceeds the device's limits would quietly select another set.
    if (lab->schedules) {
        PUSH(flags, "--schedules");
        PUSH(flags, lab->schedules);
    }
    return flags;
}

static void save_outputs(const Laboratory *lab, Ports ports, Tensor **outputs) {
    for (int first = 0, number = 0; first < ports.count; first += value_width(ports, first))
        write_value(path_join(lab->workshop.folder, format("output_%d.pb", number++)),
                    ports.at + first, value_width(ports, first), outputs + first);
}

static void check_outputs(const Laboratory *lab, Compiled compiled, Tensor **outputs) {
    Ports ports = graph_of(compiled)->outputs;
    Tensor **expected = NEW_ARRAY(Tensor *, ports.count);
    read_numbered_values(lab->workshop.folder, "output", ports, expected);
    for (int i = 0; i < ports.count; i += value_width(ports, i)) {
        Verdict verdict = compare_values(ports.at + i, value_width(ports, i), outputs + i,
                                         expected + i, (Tolerance){compiled.tolerance});
        if (!verdict.passes)
            fail_as(FAILURE_BUG, "the output '%s' differs from the untuned build's: %s",
                    ports.at[i].name, verdict.text);
    }
}

static Table packed_tensors(const KernelSet *set) {
    Table packed = {0};
    FOR_EACH (launch, set->launches) {
        FOR_EACH (stage, launch->kernel->plan->stages) {
            Exprs loads =
                has_packed_factor(stage.node) ? parts_of(stage.node->factor, OP_LOAD) : (Exprs){0};
            FOR_EACH (part, loads)
                table_increment(&packed, part->tensor);
        }
    }
    return packed;
}

static void put_decision(Json *list, const Decision *decision) {
    if (!decision)
        return;
    Json *item = put_object(list, NULL);
    put_text(item, "key", decision->key);
    put_number(item, "chosen", decision->chosen);
    Json *candidates = put_array(item, "candidates");
    FOR_EACH (candidate, decision->candidates)
        put_values(candidates, NULL, &candidate);
}

static void put_steps(Json *steps, const KernelSet *set, bool wants_decisions) {
    Table packed = packed_tensors(set);
    int end = 0;
    FOR_EACH (launch, set->launches) {
        Json *step = put_object(steps, NULL);
        Json *decisions = put_array(step, "decisions");
        const KernelPlan *plan = launch->kernel->plan;
        bool packs = false;
        bool with_decisions = wants_decisions && launch->is_typical;
        FOR_EACH (stage, plan->stages) {
            packs = !launch->is_typical ||
                    (is_compute(stage.node) && table_count(&packed, result_of(stage.node)));
            end += !packs;
            if (with_decisions && stage.tile)
                put_decision(decisions, stage.tile->decision);
        }
        if (with_decisions)
            put_decision(decisions, plan->decision);
        const char *text = launch->function->text;
        put_text(step, "name", launch->name);
        put_text(step, "fingerprint", format("%" PRIx64, hash_bytes(0, text, strlen(text))));
        put_number(step, "end", packs ? -1 : end);
    }
}

// Its words may be any bytes, which JSON cannot hold.
static void write_command(const char *folder, Strings command) {
    Pieces pieces = {0};
    FOR_EACH (word, command)
        PUSH(pieces, (Bytes){(const uint8_t *)word, strlen(word) + 1});
    write_file(path_join(folder, "command"), pieces);
}

static void build_and_check(void *context) {
    const Order *order = context;
    const Laboratory *lab = order->lab;
    setenv("TMPDIR", order->folder, true);
    CompileOptions options = lab->compile;
    options.tuning = order->tuning;
    options.skips_validation = options.skips_validation || !order->may_be_kept;
    FOR_EACH (change, order->changes)
        entry_for(order->tuning, change.key)->choice = change.choice;
    PreparedRun run = prepare_run(lab->model_path, options, &lab->run);
    Compiled compiled = run.compiled;
    const Graph *graph = graph_of(compiled);
    Tensor **inputs = run.inputs;
    Runner runner = build_runner(compiled.bundle);
    Strings flags = driver_flags(lab, graph);
    Tensor **outputs = run_once(&runner, inputs, flags);
    if (order->tuning)
        check_outputs(lab, compiled, outputs);
    else
        save_outputs(lab, graph->outputs, outputs);
    write_command(order->folder, driver_command(&runner, inputs, flags));
    Json *description = new_json_object();
    FOR_EACH (it, compiled.bundle->executable->sets)
        put_steps(put_array(description, it->backend->machine->name), it, order->may_be_kept);
    write_bytes(path_join(order->folder, "steps.json"), bytes_of(print_json(description, false)));
}

typedef struct {
    const Laboratory *lab;
    const Build *build;
    Timing *timing;
} Measurement;

static void run_driver(void *context) {
    enum { TIMED_MS = 100, MOST_RUNS = 1000 };
    const Measurement *it = context;
    double ms = it->lab->untuned->ms;
    Strings command = it->build->command;
    PUSH(command, "--profile");
    PUSH(command, "--json");
    PUSH(command, "--runs");
    PUSH(command, format("%.0f", ms > 0 ? fmin(fmax(TIMED_MS / ms, 2), MOST_RUNS) : 3));
    setenv("TMPDIR", it->build->folder, true);
    int status = run_process(command, NULL);
    if (status)
        fail("the timed run failed with status %d: %s", status, job_log(&it->lab->workshop));
}

// ---- Outside it

static Strings read_command(const char *folder) {
    Bytes file = read_file(path_join(folder, "command"));
    Strings command = {0};
    for (size_t done = 0; done < file.count; done += strlen(LAST(command)) + 1)
        PUSH(command, format("%s", (const char *)file.at + done));
    return command;
}

static Step decode_step(const Json *item) {
    Step step = {member_text(item, "name"), member_text(item, "fingerprint"),
                 (int)member_number(item, "end")};
    FOR_EACH_JSON (listed, member(item, "decisions")) {
        Decision decision = {member_text(listed, "key"),
                             .chosen = (int)member_number(listed, "chosen")};
        FOR_EACH_JSON (values, member(listed, "candidates"))
            PUSH(decision.candidates, decode_values(values));
        PUSH(step.decisions, decision);
    }
    return step;
}

static void read_steps(const Laboratory *lab, Build *build) {
    const Json *sets = read_json(path_join(build->folder, "steps.json"));
    FOR_EACH_JSON (item, lab->schedules ? member(sets, lab->schedules) : sets->child)
        PUSH(build->steps, decode_step(item));
}

static JobResult fill_order(Laboratory *lab, Order order, Build *build) {
    order.folder = build->folder =
        path_join(lab->workshop.folder, format("%d", ++lab->build_count));
    make_folders(order.folder);
    double start = clock_seconds();
    JobResult result = run_job(&lab->workshop, lab->patience, build_and_check, &order);
    if (result.end != JOB_DONE) {
        remove_tree(order.folder);
        return result;
    }
    lab->build_seconds = clock_seconds() - start;
    build->command = read_command(order.folder);
    return result;
}

// A driver may print lines of its own.
static const Json *read_report(const Laboratory *lab) {
    Bytes file = read_file(job_output_path(&lab->workshop));
    Strings lines = split(format("%.*s", (int)file.count, (const char *)file.at), "\n");
    FOR_EACH (line, lines)
        if (starts_with(line, "{\"median_ms\""))
            return parse_json(line, strlen(line));
    fail("the timed run gave no report");
}

static void read_timing(void *context) {
    const Measurement *it = context;
    const Json *report = read_report(it->lab);
    it->timing->ms = member_number(report, "median_ms");
    const Json *item = json_first(member(report, "profile"));
    FOR_EACH (step, it->build->steps) {
        const char *name = member_text(item, "kernel");
        if (!name || !same_text(name, step.name))
            fail("the profile lacks the kernel %s", step.name);
        it->timing->step_ms[step_index] = member_number(item, "ms");
        item = item->next;
    }
}

static JobResult take_timing(const Laboratory *lab, Build *build, Timing *timing) {
    timing->step_ms = NEW_ARRAY(double, build->steps.count);
    const Failure *failure =
        attempt_in_own_session(read_timing, &(Measurement){lab, build, timing});
    if (failure)
        return (JobResult){JOB_FAILED, failure->kind, format("%s", failure->message)};
    build->ms = timing->ms;
    for (int i = 0; i < build->steps.count; i++)
        build->steps.at[i].ms = timing->step_ms[i];
    return (JobResult){JOB_DONE};
}

static JobResult run_timed_job(Laboratory *lab, const Build *build) {
    double start = clock_seconds();
    JobResult result =
        run_job(&lab->workshop, lab->patience, run_driver, &(Measurement){lab, build});
    if (result.end == JOB_DONE)
        lab->timing_seconds = clock_seconds() - start;
    return result;
}

JobResult time_build(Laboratory *lab, Build *build, Timing *timing) {
    JobResult result = run_timed_job(lab, build);
    return result.end == JOB_DONE ? take_timing(lab, build, timing) : result;
}

// Open sizes may depend on one another, as a decoder's mask does on its cache.
static JobResult find_working_sizes(Laboratory *lab, Build *build) {
    Order order = {lab, .may_be_kept = true};
    JobResult result = fill_order(lab, order, build);
    if (result.end == JOB_FAILED && strstr(result.message, "seeded input ")) {
        lab->seeds_smallest_sizes = true;
        result = fill_order(lab, order, build);
    }
    if (result.end != JOB_DONE)
        return result;
    const char *log = job_log(&lab->workshop); // it tells the sizes of seeded inputs
    if (*log)
        say(log);
    if (lab->seeds_smallest_sizes)
        say("warning: tuning for the smallest sizes, which may slow larger ones; give typical "
            "inputs with --data");
    return result;
}

JobResult make_untuned_build(Laboratory *lab) {
    enum { LEAST_PATIENCE = 120, SLOWEST_RATIO = 10 };
    double start = clock_seconds();
    Build *build = lab->untuned = NEW(Build);
    lab->patience = INFINITY;
    JobResult result = find_working_sizes(lab, build);
    if (result.end != JOB_DONE)
        return result;
    result = run_timed_job(lab, build);
    if (result.end != JOB_DONE)
        return result;
    const Json *report = read_report(lab);
    int threads = (int)member_number(report, "threads");
    lab->device = member_text(report, "device");
    if (lab->compile.targets_opencl)
        lab->schedules = member_text(report, "schedules");
    else
        lab->device = format("%s, %d thread%s", lab->device, threads, plural(threads));
    // The caches may have spared this build most of its time.
    lab->patience = fmax(fmax(LEAST_PATIENCE, lab->workshop.budget / 3),
                         SLOWEST_RATIO * (clock_seconds() - start));
    read_steps(lab, build);
    return take_timing(lab, build, &(Timing){0});
}

JobResult make_build(Laboratory *lab, Tuning *tuning, Changes changes, bool may_be_kept,
                     Build **build) {
    *build = NEW(Build);
    JobResult result = fill_order(lab, (Order){lab, tuning, changes, may_be_kept}, *build);
    if (result.end == JOB_DONE)
        read_steps(lab, *build);
    return result;
}

void discard_build(const Laboratory *lab, const Build *build) {
    if (build != lab->untuned)
        remove_tree(build->folder);
}
