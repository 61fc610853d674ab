/* Continues a text greedily. Usage: generate END TOKEN..., where END is the token that ends a text. */
#include <stdio.h>
#include <stdlib.h>

#include "story.h"

#define MOST_NEW   STORY_SIZE_0_MAX
#define VOCABULARY (STORY_OUTPUT_0_COUNT / MOST_NEW)

/* Adds tokens to the model's cache, and finds the likeliest one to follow. */
static int feed(const int64_t *tokens, size_t count, int64_t *next) {
    static int64_t mask[STORY_SIZE_1_MAX], positions[MOST_NEW];
    static float logits[STORY_OUTPUT_0_COUNT];
    size_t shape[STORY_OUTPUT_0_RANK];
    const size_t past = story_state_length();
    for (size_t k = 0; k < STORY_SIZE_1_MAX; k++) mask[k] = 1;
    for (size_t k = 0; k < count; k++) positions[k] = (int64_t)(past + k);

    const int status = story_run(count, past + count, tokens, mask, positions, logits, shape);
    if (status != 0) return status;

    const float *scores = &logits[(count - 1) * VOCABULARY];
    *next = 0;
    for (int64_t token = 1; token < VOCABULARY; token++)
        if (scores[token] > scores[*next]) *next = token;
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s END TOKEN...\n", argv[0]);
        return 2;
    }
    const int64_t end = atoll(argv[1]);
    int64_t tokens[MOST_NEW], next = end;

    story_reset();
    for (int given = 2; given < argc;) { /* a long prompt goes in pieces */
        size_t count = 0;
        while (count < MOST_NEW && given < argc) tokens[count++] = atoll(argv[given++]);
        const int status = feed(tokens, count, &next);
        if (status != 0) {
            fprintf(stderr, "%s\n", status == STORY_ERROR_SIZE ? "the prompt is too long" : "a token is unknown");
            return 1;
        }
    }
    while (next != end) {
        printf("%ld\n", (long)next);
        tokens[0] = next;
        if (feed(tokens, 1, &next) != 0) break; /* the cache is full */
    }
    return 0;
}
