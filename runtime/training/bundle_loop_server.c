// --sync server. Process 0 holds the optimiser, and the others are its workers. It gives a worker a
// step's number and the current parameters, gets the gradient of that step's whole batch back, and
// applies it at once. So a slow worker merely takes fewer steps.
//
// The work comes in rounds. At the end of one, every step so far has been applied and all processes
// have the same parameters, as validation and checkpoints need.
#include "runtime/os/bundle_os.h"
#include "runtime/training/bundle_loop.h"

// For each worker: how many steps a round has, and by how many a step may overtake an earlier one.
enum { ROUND_STEPS = 256, LEAD_STEPS = 4 };
enum { SERVER = 0, TAG_WORK = 0, END_OF_ROUND = -1 };

// The same goes both ways: with the parameters to a worker, and with their gradients back.
typedef struct {
    int64_t step;
    bundle_progress sums;
    float values[];
} Message;

static size_t message_bytes(const Loop *loop) {
    return sizeof(Message) + (size_t)bundle_flat_count(loop->context, BUNDLE_VALUE) * sizeof(float);
}

static void work(Loop *loop) {
    const size_t bytes = message_bytes(loop);
    Message *message = loop_allocate(1, bytes);
    for (;;) {
        loop_expect_arrival(bundle_receive(loop_job, SERVER, TAG_WORK, message, bytes));
        loop_expect(loop->context, bundle_write_flat(loop->context, BUNDLE_VALUE, message->values));
        const int64_t step = message->step;
        if (step == END_OF_ROUND)
            break;
        const bundle_status status =
            loop_compute(loop, step, 0, loop_batch_of(loop, step).count, NULL);
        if (status != BUNDLE_OK)
            loop_give_up(loop, step, status, false);
        message->sums = bundle_get_progress(loop->context);
        loop_expect(loop->context,
                    bundle_read_flat(loop->context, BUNDLE_GRADIENT, message->values));
        loop_expect_arrival(bundle_send(loop_job, SERVER, TAG_WORK, message, bytes));
    }
    free(message);
}

// ---- The server

typedef struct {
    enum { IDLE, BEING_TOLD, WORKING } state;
    int rank;
    int64_t step;
    double since;
    Message *message;
    bundle_transfer transfer;
} Worker;

static void tell(Loop *loop, Worker *worker, int64_t step) {
    worker->state = BEING_TOLD;
    worker->step = worker->message->step = step;
    worker->since = bundle_os_seconds();
    loop_expect(loop->context,
                bundle_read_flat(loop->context, BUNDLE_VALUE, worker->message->values));
    loop_job->send(loop_job, &worker->transfer, worker->rank, TAG_WORK, worker->message,
                   message_bytes(loop));
}

static void apply_gradient(Loop *loop, const Worker *worker) {
    bundle_context *context = loop->context;
    bundle_progress sums = worker->message->sums;
    bundle_result result;
    sums.steps = bundle_get_progress(context).steps;
    loop_expect(context, bundle_set_progress(context, &sums));
    loop_expect(context, bundle_write_flat(context, BUNDLE_GRADIENT, worker->message->values));
    const bundle_status status = bundle_apply_gradients(context, &result);
    if (status != BUNDLE_OK)
        loop_give_up(loop, worker->step, status, false);
    loop_record(loop, worker->step, &result);
}

// Returns whether the worker's transfer has ended.
static bool attend(Loop *loop, Worker *worker, double seconds) {
    if (worker->state == IDLE || !loop_job->wait(loop_job, &worker->transfer, seconds))
        return false;
    if (worker->state == WORKING)
        apply_gradient(loop, worker);
    else
        loop_job->receive(loop_job, &worker->transfer, worker->rank, TAG_WORK, worker->message,
                          message_bytes(loop));
    worker->state = worker->state == WORKING ? IDLE : WORKING;
    return true;
}

static Worker *oldest_of(Worker *workers, int count) {
    Worker *oldest = NULL;
    for (Worker *it = workers; it < workers + count; it++)
        oldest = it->state != IDLE && (!oldest || it->step < oldest->step) ? it : oldest;
    return oldest;
}

static void serve_steps(Loop *loop, Worker *workers, int count, int64_t next, int64_t stop) {
    const double patience = 1e-4;
    for (;;) {
        Worker *oldest = oldest_of(workers, count);
        const int64_t bound = (oldest ? oldest->step : next) + (int64_t)LEAD_STEPS * count;
        bool has_news = false;
        for (Worker *it = workers; it < workers + count; it++) {
            has_news |= attend(loop, it, 0);
            if (it->state == IDLE && next < stop && next <= bound)
                tell(loop, it, next++);
        }
        oldest = oldest_of(workers, count);
        if (!oldest && next == stop)
            return;
        if (has_news || !oldest || attend(loop, oldest, patience))
            continue;
        if (bundle_os_seconds() - oldest->since > loop_job->stall_seconds)
            loop_stop(1, "the server has waited %g seconds for process %d, which has stalled",
                      loop_job->stall_seconds, oldest->rank);
    }
}

static void serve(Loop *loop, int64_t first, int64_t stop) {
    const int count = loop_job->process_count - 1;
    Worker *workers = loop_allocate((size_t)count, sizeof *workers);
    for (int i = 0; i < count; i++)
        workers[i] = (Worker){.rank = i + 1, .message = loop_allocate(1, message_bytes(loop))};
    serve_steps(loop, workers, count, first, stop);
    for (int i = 0; i < count; i++)
        tell(loop, &workers[i], END_OF_ROUND);
    for (int i = 0; i < count; i++) {
        loop_expect_arrival(bundle_await(loop_job, &workers[i].transfer, 1));
        free(workers[i].message);
    }
    free(workers);
}

int64_t loop_step_with_server(Loop *loop, int64_t first, int64_t limit) {
    const int64_t every = loop->options.checkpoint_path ? loop->options.checkpoint_steps : 0;
    const int64_t due = every ? (first / every + 1) * every
                              : first + (int64_t)ROUND_STEPS * (loop_job->process_count - 1);
    const int64_t stop = due < limit ? due : limit;
    if (loop_job->rank == SERVER)
        serve(loop, first, stop);
    else
        work(loop);
    return stop;
}
