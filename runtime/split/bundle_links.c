// Streams of bytes between the parts, on a transport. A sender copies its data into a ring of
// letters and goes on, so it may be many trips or micro-batches ahead of the receiver.
//
// Every order ends with a report in each direction. A part that fails sends its report early. A
// peer that finds it in place of data gives up too, so a failure ends all parts, and the streams
// are empty again for the next order.
#include "runtime/split/bundle_whole.h"

#include "runtime/core/bundle_scalar.h"
#include "runtime/os/bundle_os.h"

#include <string.h>

enum { LETTERS = 32, LETTER_BYTES = 128 << 10, TAG = 0 };
enum { REPORT_FOLLOWS = -1 };

// Two messages: the length, since a receive must know it, and the contents.
typedef struct {
    int64_t length;
    bundle_transfer transfers[2];
} Letter;

typedef struct {
    Letter letters[LETTERS + 1]; // the last is for the report, which never waits for room
    int64_t sent, delivered;     // counts of the letters of this order
    char *ring;

    int64_t length; // of the letter that is coming
    bundle_transfer arrival;
    bool is_listening, has_reported;
    PartReport *report;
} Peer;

struct Links {
    PartLinks streams;
    bundle_transport *transport;
    bool is_broken;
    char *inbox;
    Peer peers[];
};

size_t bundle_order_bytes(void) {
    return sizeof(PartOrder) + 2 * (size_t)bundle_compiled.info.dim_count * sizeof(int64_t);
}

size_t bundle_report_bytes(void) {
    return sizeof(PartReport) + (size_t)bundle_compiled.info.dim_count * sizeof(int64_t);
}

static bundle_status await(Links *links, bundle_transfer *transfers, int count) {
    links->is_broken =
        links->is_broken || bundle_await(links->transport, transfers, count) != BUNDLE_OK;
    return links->is_broken ? BUNDLE_ERROR_TRANSPORT : BUNDLE_OK;
}

static void post(Links *links, int peer, Letter *letter, int64_t length, const void *contents) {
    bundle_transport *transport = links->transport;
    letter->length = length;
    transport->send(transport, &letter->transfers[0], peer, TAG, &letter->length, sizeof length);
    transport->send(transport, &letter->transfers[1], peer, TAG, contents,
                    length == REPORT_FOLLOWS ? bundle_report_bytes() : (size_t)length);
}

// MPI may move a long message only while its sender asks after it. A full letter that is gone shows
// that the peer is taking a large tensor, whose next letter is then worth a brief wait.
static void deliver_letters(PartLinks *self) {
    const double brief = 2e-4;
    Links *links = (Links *)self;
    bundle_transport *transport = links->transport;
    for (Peer *it = links->peers; it < links->peers + transport->process_count; it++) {
        for (double seconds = 0; it->delivered < it->sent; it->delivered++) {
            Letter *letter = &it->letters[it->delivered % LETTERS];
            if (!transport->wait(transport, &letter->transfers[1], seconds))
                break;
            seconds = letter->length == LETTER_BYTES ? brief : 0;
        }
    }
}

static int send_stream(PartLinks *self, int peer, PartMemory from, int64_t bytes) {
    Links *links = (Links *)self;
    Peer *it = &links->peers[peer];
    for (int64_t done = 0; done < bytes; done += LETTER_BYTES) {
        const int64_t length = min_int(bytes - done, LETTER_BYTES);
        char *contents = it->ring + (size_t)(it->sent % LETTERS) * LETTER_BYTES;
        Letter *letter = &it->letters[it->sent % LETTERS];
        TRY(await(links, letter->transfers, 2));
        TRY(from.move(from.owner, from.address + done, length, contents));
        post(links, peer, letter, length, contents);
        it->sent++;
        it->delivered = max_int(it->delivered, it->sent - LETTERS);
    }
    return BUNDLE_OK;
}

static bundle_transfer *listen_to(Links *links, int peer) {
    Peer *it = &links->peers[peer];
    if (!it->is_listening)
        links->transport->receive(links->transport, &it->arrival, peer, TAG, &it->length,
                                  sizeof it->length);
    it->is_listening = true;
    return &it->arrival;
}

// Into the inbox, or into the peer's report.
static bundle_status take_letter(Links *links, int peer) {
    Peer *it = &links->peers[peer];
    TRY(links->is_broken ? BUNDLE_ERROR_TRANSPORT : await(links, listen_to(links, peer), 1));
    it->is_listening = false;
    it->has_reported = it->length == REPORT_FOLLOWS;
    links->transport->receive(links->transport, &it->arrival, peer, TAG,
                              it->has_reported ? (void *)it->report : links->inbox,
                              it->has_reported ? bundle_report_bytes() : (size_t)it->length);
    return await(links, &it->arrival, 1);
}

static int receive_stream(PartLinks *self, int peer, PartMemory to, int64_t bytes) {
    Links *links = (Links *)self;
    const Peer *it = &links->peers[peer];
    for (int64_t done = 0; done < bytes; done += LETTER_BYTES) {
        TRY(take_letter(links, peer));
        if (it->length != min_int(bytes - done, LETTER_BYTES))
            return BUNDLE_ERROR_TRANSPORT; // the peer has failed, and its report says why
        TRY(to.move(to.owner, to.address + done, it->length, links->inbox));
    }
    return BUNDLE_OK;
}

void bundle_await_orders(Links *links) {
    bundle_transport *transport = links->transport;
    while (!transport->wait(transport, listen_to(links, 0), BUNDLE_STALL_SECONDS))
        continue;
}

// After a failure, one peer may be waiting to send while another waits for it. So then this looks
// at each in turn, and waits for none alone.
static bundle_status collect_reports(Links *links, int first, int stop) {
    bundle_transport *transport = links->transport;
    const bool has_failed = links->peers[transport->rank].report->status != BUNDLE_OK;
    const double deadline = bundle_os_seconds() + transport->stall_seconds;
    for (bool is_missing = true; is_missing;) {
        is_missing = false;
        const bool only_looks = has_failed && bundle_os_seconds() < deadline;
        for (int peer = first; peer < stop; peer++) {
            if (peer == transport->rank || links->peers[peer].has_reported)
                continue;
            is_missing = true;
            if (!only_looks || transport->wait(transport, listen_to(links, peer), 1e-3))
                TRY(take_letter(links, peer));
        }
    }
    return BUNDLE_OK;
}

int bundle_exchange_reports(Links *links, int peer) {
    const int own = links->transport->rank;
    const int first = peer == ALL_PEERS ? 0 : peer;
    const int stop = peer == ALL_PEERS ? links->transport->process_count : peer + 1;
    if (links->is_broken)
        return BUNDLE_ERROR_TRANSPORT;
    for (peer = first; peer < stop; peer++)
        if (peer != own)
            post(links, peer, &links->peers[peer].letters[LETTERS], REPORT_FOLLOWS,
                 links->peers[own].report);
    TRY(collect_reports(links, first, stop));
    for (Peer *it = links->peers + first; it < links->peers + stop; it++) {
        for (int i = 0; i <= LETTERS; i++)
            TRY(await(links, it->letters[i].transfers, 2));
        it->sent = it->delivered = 0;
        it->has_reported = false;
    }
    return BUNDLE_OK;
}

static int read_host(void *data, int64_t offset, int64_t bytes, void *host) {
    memcpy(host, (const char *)data + offset, (size_t)bytes);
    return BUNDLE_OK;
}

static int write_host(void *data, int64_t offset, int64_t bytes, void *host) {
    memcpy((char *)data + offset, host, (size_t)bytes);
    return BUNDLE_OK;
}

int bundle_send_bytes(Links *links, int peer, const void *data, size_t bytes) {
    const PartMemory from = {read_host, (void *)data, 0};
    return send_stream(&links->streams, peer, from, (int64_t)bytes);
}

int bundle_receive_bytes(Links *links, int peer, void *data, size_t bytes) {
    return receive_stream(&links->streams, peer, (PartMemory){write_host, data, 0}, (int64_t)bytes);
}

PartLinks *bundle_streams_of(Links *links) {
    return &links->streams;
}

PartReport *bundle_report_of(Links *links, int part) {
    return links->peers[part].report;
}

bool bundle_links_are_broken(const Links *links) {
    return links->is_broken;
}

// One allocation, of which a system backs only the letters that are used.
Links *bundle_open_links(bundle_transport *transport) {
    const size_t count = (size_t)transport->process_count;
    const size_t head = sizeof(Links) + count * sizeof(Peer);
    const size_t ring = (size_t)LETTERS * LETTER_BYTES;
    Links *links = bundle_os_allocate(head + count * (ring + bundle_report_bytes()) + LETTER_BYTES);
    if (!links)
        return NULL;
    memset(links, 0, head);
    links->streams = (PartLinks){send_stream, receive_stream, deliver_letters};
    links->transport = transport;
    links->inbox = (char *)links + head;
    for (size_t i = 0; i < count; i++) {
        links->peers[i].ring = links->inbox + LETTER_BYTES + i * (ring + bundle_report_bytes());
        links->peers[i].report = memset(links->peers[i].ring + ring, 0, bundle_report_bytes());
    }
    return links;
}

// Transfers that are still pending keep their memory.
void bundle_close_links(Links *links) {
    if (links && !links->is_broken)
        bundle_os_free(links);
}
