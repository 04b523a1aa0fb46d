// A split bundle's slots have addresses but no memory. Each stretch of one lies in some part. So
// the common runtime saves a cache or writes a checkpoint as if the model were whole.
#include "runtime/split/bundle_whole.h"

#include "runtime/core/bundle_scalar.h"

#include <string.h>

enum { NO_PART = -1 };

typedef struct {
    int part; // NO_PART for a trainer's results
    PartPlace place;
    int64_t bytes; // that follow in the same stretch
} Location;

static Location locate(const bundle_context *context, int64_t address) {
    const int64_t *slots = whole_of(context)->slots;
    PartPlace place = {INITIAL_VALUES, address - WEIGHTS_ADDRESS};
    for (int slot = 0; address < WEIGHTS_ADDRESS && slot < bundle_compiled.slot_count; slot++)
        if (slots[slot] <= address)
            place = (PartPlace){slot, address - slots[slot]};
#ifdef BUNDLE_TRAINS
    if (place.slot == SLOT_RESULTS)
        return (Location){NO_PART, place, INT64_MAX};
#endif
    const Stretch *it = bundle_compiled_split.stretches;
    while ((it->start.slot != EVERY_SLOT && it->start.slot != place.slot) ||
           place.offset - it->start.offset >= it->bytes)
        it++;
    const int64_t within = place.offset - it->start.offset;
    return (Location){it->part,
                      {it->start.slot == EVERY_SLOT ? place.slot : it->own_start.slot,
                       it->own_start.offset + within},
                      it->bytes - within};
}

static bundle_status move_bytes(bundle_context *run, PartOrderKind kind, int64_t address,
                                int64_t bytes, char *host) {
    PartOrder *order = whole_of(run)->order;
    for (int64_t done = 0; done < bytes; done += order->bytes) {
        const Location at = locate(run, address + done);
        order->to = order->from = at.place;
        order->bytes = min_int(bytes - done, at.bytes);
        if (at.part != NO_PART) {
            TRY(bundle_order_part(run, at.part, kind, host + done));
            continue;
        }
        char *results = (char *)whole_of(run)->results + at.place.offset;
        memcpy(kind == ORDER_READ ? host : results, kind == ORDER_READ ? results : host,
               (size_t)bytes);
    }
    return BUNDLE_OK;
}

bundle_status bundle_read(bundle_context *run, int64_t from, int64_t bytes, void *to) {
    return move_bytes(run, ORDER_READ, from, bytes, to);
}

bundle_status bundle_write(bundle_context *run, int64_t to, int64_t bytes, const void *from) {
    return move_bytes(run, ORDER_WRITE, to, bytes, (char *)from);
}

bundle_status bundle_copy(bundle_context *run, int64_t to, int64_t from, int64_t bytes) {
    char passing[1 << 16];
    PartOrder *order = whole_of(run)->order;
    for (int64_t done = 0, count; done < bytes; done += count) {
        const Location source = locate(run, from + done);
        const Location target = locate(run, to + done);
        count = min_int(bytes - done, min_int(source.bytes, target.bytes));
        if (source.part == target.part && source.part != NO_PART) {
            order->from = source.place;
            order->to = target.place;
            order->bytes = count;
            TRY(bundle_order_part(run, source.part, ORDER_COPY, NULL));
            continue;
        }
        count = min_int(count, sizeof passing);
        TRY(bundle_read(run, from + done, count, passing));
        TRY(bundle_write(run, to + done, count, passing));
    }
    return BUNDLE_OK;
}
