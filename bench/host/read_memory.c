// Reads memory as fast as one thread can, for bandwidth.py. A processor fetches ahead along each
// stream of addresses, so several streams at once are faster than one.
#include <stddef.h>
#include <stdint.h>

enum { WORDS_PER_LINE = 8 };

// One word of each cache line is enough to bring all of the line in.
uint64_t read_memory(const uint64_t *words, size_t count, size_t streams) {
    const size_t length = count / streams / WORDS_PER_LINE * WORDS_PER_LINE;
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i += WORDS_PER_LINE)
        for (size_t stream = 0; stream < streams; stream++)
            sum += words[stream * length + i];
    return sum;
}
