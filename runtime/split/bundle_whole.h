// What the files of a split bundle's own runtime share. To the common runtime they are a target
// with memory of its own, whose run function has all the parts run.
#ifndef BUNDLE_WHOLE_H
#define BUNDLE_WHOLE_H

#include "runtime/core/bundle_runtime.h"
#include "runtime/split/bundle_parts.h"
#include "runtime/split/bundle_split.h"

enum { MOST_SPLIT_PARTS = 64 };

// Where some bytes of a slot really lie. A parameter has the same offsets in every slot.
enum { EVERY_SLOT = -2 };

typedef struct {
    PartPlace start;
    int64_t bytes;
    int part;
    PartPlace own_start;
} Stretch;

// All that the compiler tells.
typedef struct {
    const PartProgram *const *parts;
    int part_count;
    const Stretch *stretches;
    int64_t micro_batch;
    int batch_dim;
    bool cuts_outputs;
    uint64_t fingerprint;
} SplitProgram;

extern const SplitProgram bundle_compiled_split;

// ---- bundle_links.c

typedef struct Links Links;

Links *bundle_open_links(bundle_transport *transport); // NULL without memory
void bundle_close_links(Links *links);
PartLinks *bundle_streams_of(Links *links);
bool bundle_links_are_broken(const Links *links); // a process has stalled, and nothing more passes

size_t bundle_order_bytes(void);
size_t bundle_report_bytes(void);
PartReport *bundle_report_of(Links *links, int part); // this part's own too

int bundle_send_bytes(Links *links, int peer, const void *data, size_t bytes);
int bundle_receive_bytes(Links *links, int peer, void *data, size_t bytes);
void bundle_await_orders(Links *links); // for as long as it takes

// Ends an order: exchanges reports with one peer, or with all, and drops what they sent in vain.
enum { ALL_PEERS = -1 };
int bundle_exchange_reports(Links *links, int peer);

// ---- bundle_orders.c

// Has this process's part do as ordered, and fills in its report. Part 0 gets the data, the
// settings or the tensors straight from the caller.
void bundle_obey(Links *links, const bundle_transport *transport, const PartOrder *order,
                 const void *given, void *wanted);

// Obeys process 0 until it is dismissed. It closes the links.
bundle_status bundle_serve(Links *links, bundle_transport *transport);
bundle_status bundle_dismiss(Links *links, int part);

// ---- bundle_part_threads.c

typedef struct PartThreads PartThreads;

// Starts a thread that serves each part after the first, and gives the first its transport and
// links. Returns NULL if the system has no more threads or memory.
PartThreads *bundle_start_part_threads(bundle_transport **transport, Links **links);
void bundle_stop_part_threads(PartThreads *threads); // it closes those links too

// ---- bundle_whole.c

typedef struct {
    bundle_transport *transport;
    PartThreads *threads; // NULL for processes
    Links *links;
    PartOrder *order;
    int64_t parts[MOST_SPLIT_PARTS]; // their addresses in their processes; 0 until they start
    float results[PART_RESULTS][16]; // the slot of a trainer's results, which no part has whole
    char device_name[512];
    int64_t slots[]; // as they were at first
} Whole;

static inline Whole *whole_of(const bundle_context *context) {
    return context->device_state.pointers[0];
}

// Gives one part the order that `whole->order` holds. `data` is what it reads, writes or starts by.
bundle_status bundle_order_part(bundle_context *context, int part, PartOrderKind kind, void *data);

// Beyond any workspace.
#define WEIGHTS_ADDRESS ((int64_t)1 << 60)

#endif
