/* Command-line flags, parsed and explained from tables. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* How a flag's value becomes JSON. Those from VALUE_TEXTS on collect every value given. */
enum value_kind {
    VALUE_TEXT,
    VALUE_NUMBER,
    VALUE_DURATION,
    VALUE_SIZE,
    VALUE_TIME, /* a date, or how long ago */
    VALUE_BOOL,
    VALUE_POLICY_FILE,
    VALUE_SECRET_FILE,
    VALUE_TEXTS,
    VALUE_WORDS, /* with commas between them */
    VALUE_NUMBERS,
    VALUE_PAIRS,
    VALUE_MOUNTS,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is how tables read. */
struct flag {
    const char *name;
    char letter;       /* 0 for none */
    const char *value; /* what to call its value in the help; NULL if it takes none */
    const char *help;
    const char *field; /* its place in a request, such as "resources.vcpus"; may be NULL */
    enum value_kind kind;
    const char *none; /* the JSON for the value "none", or for a flag that takes no value */
};

struct given_flag {
    const struct flag *flag;
    const char *value;
};

struct args {
    const struct verb *verb; /* set by the caller */
    struct given_flag *flags;
    size_t flag_count;
    const char **words; /* what is not a flag, NULL-terminated */
    size_t word_count;
};

void args_free(struct args *args);

/*
 * `tables` ends with NULL, and each table with a flag that has no name. After "--", or once word
 * number `last_own_word` has been seen, the rest are words: they belong to another program.
 */
int args_parse(char **argv, const struct flag *const *tables, size_t last_own_word,
               struct args *ret, struct error *err);

/* The last value given, "" for a flag that takes none, or NULL. */
const char *args_value(const struct args *args, const char *name);

/* `spelling` is "--name" or "-n". Of two flags that share it, the earlier has it. */
const struct flag *args_find_flag(const struct flag *const *tables, const char *spelling);

/* Mistakes on the command line have this code, and an exit code of their own. */
#define USAGE_ERROR "usage"
#define fail_usage(err, ...) fail(err, 400, USAGE_ERROR, __VA_ARGS__)
