// Two bundles in one C++ program.
#include "lookup.h"
#include "user.h"

#include <memory>

int main() {
    digits_context *digits = nullptr;
    EXPECT(digits_create(&digits, nullptr) == DIGITS_OK);
    std::unique_ptr<digits_context, decltype(&digits_destroy)> owner(digits, digits_destroy);

    const int64_t one = 1;
    lookup_options options = LOOKUP_OPTIONS_INIT;
    options.max_dims = &one;
    lookup_context *lookup = nullptr;
    EXPECT(lookup_create(&lookup, &options) == LOOKUP_OK);
    const float scale = 2;
    float row[2];
    int64_t total = -1;
    EXPECT(lookup_run(lookup, 1, &one, &scale, &one, row, 2, &total) == LOOKUP_OK);
    EXPECT(row[0] == 6 && row[1] == 8 && total == 0);
    lookup_destroy(lookup);

    EXPECT(classifies_sample(owner.get()));
}
