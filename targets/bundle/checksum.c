// The compiler's side of the check that creation makes of a weights file.
#include "targets/bundle/checksum.h"

#include "runtime/core/bundle_checksum.h"

bundle_checksum checksum_of(Pieces pieces) {
    bundle_checksum checksum = {0};
    char block[CHECKSUM_BLOCK_BYTES];
    size_t filled = 0;
    uint64_t block_number = 0;
    FOR_EACH (piece, pieces)
        for (size_t done = 0; done < piece.count;) {
            size_t count = MIN(piece.count - done, sizeof block - filled);
            memcpy(block + filled, piece.at + done, count);
            done += count;
            filled = (filled + count) % sizeof block;
            if (!filled)
                add_block_to_checksum(&checksum, block, block_number++);
        }
    memset(block + filled, 0, sizeof block - filled);
    if (filled)
        add_block_to_checksum(&checksum, block, block_number);
    return checksum;
}
