#include "targets/bundle/weights_file.h"

#include "targets/bundle/checksum.h"

#include <string.h>

Pieces weights_file(const Weights *weights) {
    bundle_weights_header *header = NEW(bundle_weights_header);
    *header = (bundle_weights_header){.version = WEIGHTS_VERSION,
                                      .header_bytes = sizeof *header,
                                      .fingerprint = weights->fingerprint,
                                      .bytes = (uint64_t)weights->bytes};
    memcpy(header->magic, WEIGHTS_MAGIC, sizeof header->magic);
    Pieces pieces = {0};
    PUSH(pieces, (Bytes){(const uint8_t *)header, sizeof *header});
    FOR_EACH (piece, weights->pieces)
        PUSH(pieces, piece);
    if (!weights->is_updatable)
        return pieces;
    FOR_EACH (flag, weights->flags) {
        PUSH(pieces, (Bytes){(const uint8_t *)flag, strlen(flag) + 1});
        header->flags_bytes += (uint32_t)LAST(pieces).count;
    }
    bundle_checksum checksum = checksum_of((Pieces){pieces.at + 1, pieces.count - 1, 0});
    header->version = UPDATABLE_WEIGHTS_VERSION;
    header->words = checksum.words;
    header->products = checksum.products;
    return pieces;
}

Weights read_updatable_file(const char *path) {
    Bytes file = read_file(path);
    bundle_weights_header header;
    if (file.count < sizeof header || memcmp(file.at, WEIGHTS_MAGIC, sizeof header.magic) != 0)
        fail("'%s' is not a weights file", path);
    memcpy(&header, file.at, sizeof header);
    if (header.version == WEIGHTS_VERSION)
        fail("'%s' is of a bundle that was compiled without --updatable", path);
    if (header.version != UPDATABLE_WEIGHTS_VERSION)
        fail("'%s' has format version %u, which this release of dnnc does not read", path,
             header.version);
    Bytes body = {file.at + sizeof header, file.count - sizeof header};
    if (header.bytes > body.count || header.flags_bytes > body.count - header.bytes)
        fail("'%s' is truncated", path);
    body.count = header.bytes + header.flags_bytes;
    bundle_checksum checksum = checksum_of((Pieces){&body, 1, 0});
    if (checksum.words != header.words || checksum.products != header.products ||
        !header.flags_bytes || body.at[body.count - 1])
        fail("'%s' is damaged: its contents are not those that dnnc wrote", path);
    Weights weights = {.fingerprint = header.fingerprint, .is_updatable = true};
    for (size_t at = header.bytes; at < body.count; at += strlen(LAST(weights.flags)) + 1)
        PUSH(weights.flags, (const char *)body.at + at);
    return weights;
}
