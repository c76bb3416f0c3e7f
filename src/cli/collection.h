/* Verbs that create, list, change and delete what lies under /sandlot/v1, made from tables. */
#pragma once

#include "cli/output.h"
#include "cli/verbs.h"

struct collection {
    const char *one, *many; /* as the API's paths and answers call them */
    const struct column *columns;
    const struct column *details; /* for one alone */
    /* May be NULL. Adds to each object what the answer only implies. */
    void (*complete)(json_t *object, const json_t *reply);
};

/* A verb's context. */
struct operation {
    const struct collection *collection;
    const char *method;
    /* May be NULL. Checks the request that the flags made, and adds to it. */
    int (*prepare)(const struct args *args, json_t *request, struct error *err);
};

/* The verb's word names the object: in the body of a POST, and otherwise in the path. */
json_t *collection_call(const struct home *home, const struct args *args, struct error *err);

/* The same, and prints the answer. */
int collection_run(const struct home *home, const struct args *args, struct error *err);

typedef json_t *named_action(struct client *client, const char *name, struct error *err);

/*
 * Acts on each of the verb's words, and with --json prints the answers' `key`. A failure with one
 * does not keep the others from their turn.
 */
int apply_to_each(const struct home *home, const struct args *args, named_action *action,
                  const char *key, struct error *err);

/* clang-format off */
#define CALLS(collection, ...) .context = &(const struct operation){&(collection), __VA_ARGS__}
#define LISTER(collection, text)                                                                   \
    &(const struct verb){.name = "ls", .aliases = {"list"}, .summary = (text),                     \
                         .flags = {json_flags}, .run = collection_run, CALLS(collection, "GET")}
#define ON_ONE(word, ...)                                                                          \
    &(const struct verb){.words = (word), .min_words = 1, .max_words = 1, .run = collection_run,   \
                         __VA_ARGS__}
/* clang-format on */
