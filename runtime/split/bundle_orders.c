// A part's side of the orders that process 0 gives.
#include "runtime/split/bundle_whole.h"

#include "runtime/core/bundle_scalar.h"
#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_os_threads.h"

#include <stdio.h>
#include <string.h>

// An OpenCL part would refuse the name of an instruction set that is meant for the CPU parts.
static bool is_only_for_others(const char *schedules, int own) {
    const SplitProgram *split = &bundle_compiled_split;
    for (int part = 0; part < split->part_count; part++)
        if (split->parts[part]->has_isa(schedules))
            return !split->parts[own]->has_isa(schedules);
    return false;
}

static int start(Links *links, const bundle_transport *transport, const PartOrder *order,
                 const PartSettings *given) {
    PartSettings settings;
    if (given)
        settings = *given;
    else
        TRY(bundle_receive_bytes(links, 0, &settings, sizeof settings));
    if (!settings.threads)
        settings.threads = (int32_t)min_int(
            max_int(bundle_os_processors() / transport->sharing_count, 1), MOST_THREADS);
    if (is_only_for_others(settings.schedules, transport->rank))
        *settings.schedules = 0;
    PartReport *report = bundle_report_of(links, transport->rank);
    bundle_compiled_split.parts[transport->rank]->start(&settings, order->dims,
                                                        bundle_streams_of(links), report);
    return report->status;
}

static int move_data(Links *links, PartMemory memory, const PartOrder *order, void *host) {
    PartLinks *streams = bundle_streams_of(links);
    if (host)
        return memory.move(memory.owner, memory.address, order->bytes, host);
    return (order->kind == ORDER_READ ? streams->send : streams->receive)(streams, 0, memory,
                                                                          order->bytes);
}

void bundle_obey(Links *links, const bundle_transport *transport, const PartOrder *order,
                 const void *given, void *wanted) {
    const PartProgram *program = bundle_compiled_split.parts[transport->rank];
    PartReport *report = memset(bundle_report_of(links, transport->rank), 0, bundle_report_bytes());
    void *part = POINTER(order->part);
    switch (order->kind) {
    case ORDER_START: report->status = start(links, transport, order, given); return;
    case ORDER_RUN: report->status = program->run(part, order, given, wanted, report); break;
    case ORDER_READ:
        report->status = move_data(links, program->locate(part, order->from, true), order, wanted);
        break;
    case ORDER_WRITE:
        report->status = move_data(links, program->locate(part, order->to, false), order, wanted);
        break;
    case ORDER_COPY:
        report->status = program->copy(part, order->to, order->from, order->bytes);
        break;
    case ORDER_STOP: program->stop(part); break;
    default: break;
    }
    if (report->status != BUNDLE_OK)
        snprintf(report->message, sizeof report->message, "%s", program->error(part));
}

bundle_status bundle_serve(Links *links, bundle_transport *transport) {
    int64_t memory[bundle_order_bytes() / sizeof(int64_t)];
    PartOrder *order = (void *)memory;
    do {
        bundle_await_orders(links);
        TRY(bundle_receive_bytes(links, 0, order, sizeof memory));
        bundle_obey(links, transport, order, NULL, NULL);
        TRY(bundle_exchange_reports(links, order->kind == ORDER_RUN ? ALL_PEERS : 0));
    } while (order->kind != ORDER_DISMISS);
    bundle_close_links(links);
    return BUNDLE_OK;
}

#define FAIL_JOB(transport, status, ...)                                                           \
    bundle_explain(status, (transport)->error, sizeof(transport)->error, __VA_ARGS__)

int bundle_part_count(void) {
    return bundle_compiled_split.part_count;
}

bundle_status bundle_join_parts(bundle_transport *transport) {
    char description[64];
    if (!transport)
        return BUNDLE_ERROR_ARGUMENT;
    if (transport->process_count != bundle_part_count())
        return FAIL_JOB(transport, BUNDLE_ERROR_TRANSPORT,
                        "the model is split in %d parts, but there are %d processes",
                        bundle_part_count(), (int)transport->process_count);
    snprintf(description, sizeof description, "the build %016llx\n",
             (unsigned long long)bundle_compiled_split.fingerprint);
    TRY(bundle_expect_agreement(transport, description));
    if (!transport->rank)
        return BUNDLE_OK;
    Links *links = bundle_open_links(transport);
    return links ? bundle_serve(links, transport)
                 : FAIL_JOB(transport, BUNDLE_ERROR_MEMORY, "out of memory");
}

bundle_status bundle_dismiss(Links *links, int part) {
    int64_t memory[bundle_order_bytes() / sizeof(int64_t)];
    PartOrder *order = memset(memory, 0, sizeof memory);
    order->kind = ORDER_DISMISS;
    TRY(bundle_send_bytes(links, part, order, sizeof memory));
    return (bundle_status)bundle_exchange_reports(links, part);
}

bundle_status bundle_dismiss_parts(bundle_transport *transport) {
    if (!transport)
        return BUNDLE_ERROR_ARGUMENT;
    if (*transport->error) // the streams are out of step
        return BUNDLE_ERROR_TRANSPORT;
    Links *links = bundle_open_links(transport);
    if (!links)
        return FAIL_JOB(transport, BUNDLE_ERROR_MEMORY, "out of memory");
    for (int part = 1; part < transport->process_count; part++)
        TRY(bundle_dismiss(links, part));
    bundle_close_links(links);
    return BUNDLE_OK;
}
