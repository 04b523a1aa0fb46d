// Reads a tuning file. What dnnc would write back must open again, and say the same.
#include "compiler/support/text.h"
#include "compiler/tools/tune/file.h"
#include "reader.h"

typedef struct {
    const char *text;
    const Tuning *tuning;
} Copy;

static void read_back(void *context) {
    Copy *copy = context;
    copy->tuning = decode_tuning(bytes_of(copy->text));
}

static void decode(void *contents) {
    const Tuning *tuning = decode_tuning(*(Bytes *)contents);
    Copy copy = {encode_tuning(tuning)};
    EXPECT(!attempt(read_back, &copy));
    FOR_EACH (entry, tuning->entries) {
        const TuningEntry *again = table_get_named(&copy.tuning->by_key, entry->key);
        EXPECT(again ? same_values(&again->choice, &entry->choice) : !entry->choice.count);
    }
    EXPECT(same_text(encode_tuning(copy.tuning), copy.text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(decode, data, size);
}
