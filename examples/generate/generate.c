// Continues a list of token ids with a language model, and prints each new id on a line. The bundle
// is compiled with `--kv-cache --name decoder`, for either target. generate.py builds it all, and
// deals in text.
//
// The generic interface lets one source serve models with or without a mask and positions.
#define _POSIX_C_SOURCE 199309L
#include "decoder.h"

// For a bundle that is compiled with --split N, to run as N processes.
#ifdef DECODER_WITH_MPI
#include "decoder_split_job.h"
#endif

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] =
    "usage: generate [--weights FILE] [--tokens N] [--stop ID] [--threads N]\n"
    "                [--temperature T] [--seed N] ID...";

// A prompt goes in pieces, since the model returns logits for every token of a run.
enum { PIECE = 128, MOST_INPUTS = 3, MOST_TOKENS = 1 << 24 };

typedef struct {
    decoder_options options;
    int64_t *tokens; // the prompt, and then what is generated
    int64_t count, wanted, stop;
    double temperature;
    uint64_t random;
} Request;

typedef struct {
    decoder_context *context;
    int64_t *ones, *positions; // for the whole text
    decoder_tensor logits;
} Decoder;

_Noreturn static void stop(int status, const char *message, const char *detail) {
    fprintf(stderr, "%s%s\n", message, detail);
    exit(status);
}

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    if (!memory)
        stop(1, "out of memory", "");
    return memory;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double parse_number(const char *word, bool is_whole) {
    char *rest;
    const double number = strtod(word, &rest);
    if (rest == word || *rest || !(number >= 0 && number <= MOST_TOKENS) ||
        (is_whole && number != floor(number)))
        stop(2, "not a number that fits here: ", word);
    return number;
}

static Request parse_request(int count, char **words) {
    Request request = {.options = DECODER_OPTIONS_INIT, .wanted = 64, .stop = -1};
    int i = 1;
    for (; i + 1 < count && !strncmp(words[i], "--", 2); i += 2) {
        if (!strcmp(words[i], "--weights"))
            request.options.weights_path = words[i + 1];
        else if (!strcmp(words[i], "--tokens"))
            request.wanted = (int64_t)parse_number(words[i + 1], true);
        else if (!strcmp(words[i], "--stop"))
            request.stop = (int64_t)parse_number(words[i + 1], true);
        else if (!strcmp(words[i], "--threads"))
            request.options.threads = (int32_t)parse_number(words[i + 1], true);
        else if (!strcmp(words[i], "--temperature"))
            request.temperature = parse_number(words[i + 1], false);
        else if (!strcmp(words[i], "--seed"))
            request.random = (uint64_t)parse_number(words[i + 1], true);
        else
            stop(2, usage, "");
    }
    if (i >= count || !strncmp(words[i], "--", 2))
        stop(2, usage, "");
    request.tokens = allocate(count + request.wanted, sizeof *request.tokens);
    while (i < count)
        request.tokens[request.count++] = (int64_t)parse_number(words[i++], true);
    return request;
}

static bool is_named(const decoder_port *port, const char *name) {
    return !strcmp(port->name, name);
}

static void expect_language_model(const decoder_info *info) {
    if (!info->state_count || info->input_count > MOST_INPUTS || info->output_count != 1 ||
        info->outputs->type != DECODER_FLOAT32 || info->outputs->rank != 3 ||
        info->outputs->shape[2] <= 0)
        stop(1, "the model must have a cache, and return only float32[batch, tokens, words]", "");
    for (int i = 0; i < info->input_count; i++) {
        const decoder_port *port = &info->inputs[i];
        const bool is_known = is_named(port, "input_ids") || is_named(port, "attention_mask") ||
                              is_named(port, "position_ids");
        if (!is_known || port->type != DECODER_INT64 || port->rank != 2)
            stop(1, "this program cannot supply the input ", port->name);
    }
}

static void raise_limit(int64_t *largest, int64_t extent, int64_t size) {
    if (extent >= 0)
        return;
    const int dim = DECODER_EXTENT_DIM(extent);
    const int64_t bound = decoder_describe()->dims[dim].max;
    if (largest[dim] < size)
        largest[dim] = size < bound ? size : bound;
}

// The batch is 1, a run takes one piece, and the mask and the cache cover the whole text.
static void choose_limits(int64_t *largest, int64_t total) {
    const decoder_info *info = decoder_describe();
    for (int dim = 0; dim < info->dim_count; dim++)
        largest[dim] = 1;
    for (int i = 0; i < info->input_count; i++)
        raise_limit(largest, info->inputs[i].shape[1],
                    is_named(&info->inputs[i], "attention_mask") ? total : PIECE);
    for (int i = 0; i < info->state_count; i++) {
        const decoder_port *port = &info->states[i].port;
        const int axis = info->states[i].appended_axis;
        if (axis >= 0 || port->rank >= 2)
            raise_limit(largest, port->shape[axis >= 0 ? axis : port->rank - 2], total);
    }
}

static Decoder open_decoder(const Request *request) {
    const int64_t total = request->count + request->wanted;
    const int64_t room = PIECE * decoder_describe()->outputs->shape[2];
    char message[1024] = "";
    int64_t largest[DECODER_DIMS];
    choose_limits(largest, total);
    decoder_options options = request->options;
    options.max_dims = largest;
    options.message = message;
    options.message_bytes = sizeof message;
    Decoder decoder = {.ones = allocate(total, sizeof(int64_t)),
                       .positions = allocate(total, sizeof(int64_t)),
                       .logits = {.data = allocate(room, sizeof(float)),
                                  .capacity = (size_t)room * sizeof(float)}};
    for (int64_t i = 0; i < total; i++) {
        decoder.ones[i] = 1;
        decoder.positions[i] = i;
    }
    if (decoder_create(&decoder.context, &options) != DECODER_OK)
        stop(1, message, "");
    return decoder;
}

// Adds tokens[done] up to tokens[end] to the cache, and returns the logits of the token after them.
static const float *feed(Decoder *decoder, int64_t *tokens, int64_t done, int64_t end) {
    const decoder_info *info = decoder_describe();
    decoder_tensor inputs[MOST_INPUTS];
    for (int i = 0; i < info->input_count; i++) {
        const bool is_mask = is_named(&info->inputs[i], "attention_mask");
        int64_t *values = is_named(&info->inputs[i], "input_ids") ? tokens : decoder->positions;
        inputs[i] = (decoder_tensor){.type = DECODER_INT64,
                                     .rank = 2,
                                     .shape = {1, is_mask ? end : end - done},
                                     .data = is_mask ? decoder->ones : values + done,
                                     .capacity = SIZE_MAX};
    }
    if (decoder_run_tensors(decoder->context, inputs, &decoder->logits) != DECODER_OK)
        stop(1, decoder_error(decoder->context), "");
    const int64_t *shape = decoder->logits.shape;
    return (const float *)decoder->logits.data + (shape[1] - 1) * shape[2];
}

static int64_t choose_token(Request *request, const float *logits) {
    const int64_t words = decoder_describe()->outputs->shape[2];
    int64_t best = 0;
    for (int64_t i = 1; i < words; i++)
        best = logits[i] > logits[best] ? i : best;
    if (request->temperature == 0)
        return best;
    double sum = 0;
    for (int64_t i = 0; i < words; i++)
        sum += exp((logits[i] - logits[best]) / request->temperature);
    request->random = (request->random + 1) * 6364136223846793005U;
    sum *= (double)(request->random >> 11) * 0x1p-53;
    for (int64_t i = 0; i < words; i++) {
        sum -= exp((logits[i] - logits[best]) / request->temperature);
        if (sum < 0)
            return i;
    }
    return best;
}

int main(int count, char **words) {
    Request request = parse_request(count, words);
    expect_language_model(decoder_describe());
#ifdef DECODER_WITH_MPI
    request.options.transport = join_split_job(0);
#endif
    Decoder decoder = open_decoder(&request);

    const int64_t prompt = request.count;
    const double start = seconds();
    int64_t done = 0;
    for (; prompt - done > PIECE; done += PIECE)
        feed(&decoder, request.tokens, done, done + PIECE);
    const float *logits = feed(&decoder, request.tokens, done, prompt);
    const double middle = seconds();
    int64_t steps = 0;
    for (int64_t made = 1; made <= request.wanted; made++) {
        const int64_t token = choose_token(&request, logits);
        if (token == request.stop)
            break;
        printf("%lld\n", (long long)token);
        fflush(stdout);
        request.tokens[request.count++] = token;
        if (made < request.wanted) {
            logits = feed(&decoder, request.tokens, request.count - 1, request.count);
            steps++;
        }
    }
    fprintf(stderr, "%lld prompt tokens in %.0f ms, then %.1f tokens per second\n",
            (long long)prompt, 1e3 * (middle - start), (double)steps / (seconds() - middle));

    decoder_destroy(decoder.context);
    free(decoder.logits.data);
    free(decoder.positions);
    free(decoder.ones);
    free(request.tokens);
    return 0;
}
