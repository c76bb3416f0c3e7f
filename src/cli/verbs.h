#pragma once

#include "cli/args.h"
#include "client/client.h"

#define VERB_TABLES_MAX 4
#define ANY_NUMBER SIZE_MAX

struct verb {
    const char *name;
    const char *alias;
    const char *words; /* for the usage line */
    const char *summary;
    const char *details; /* may be NULL */
    const struct flag *flags[VERB_TABLES_MAX];
    size_t min_words, max_words;
    /* If not 0, the word that names a program to run; its exit code becomes ours. */
    size_t command_word;
    /* Returns the exit code, or -1. */
    int (*run)(const struct home *home, const struct args *args, struct error *err);
};

extern const struct verb verb_run, verb_exec, verb_create, verb_ls, verb_stop, verb_rm, verb_env,
    verb_serve, verb_shutdown, verb_prepare, verb_doctor, verb_time_boot;

/* The code of an error that has been printed already. */
#define REPORTED_ERROR "reported"

extern const struct flag json_flags[];

/* The flags of `serve` come from the settings' table, so they are filled in at start. */
extern struct flag setting_flags[];
void setting_flags_fill(void);

/* Opens a client of the home's daemon, and starts one if none runs. */
int connect_daemon(const struct home *home, struct client *ret, struct error *err);

void print_json(const json_t *value);
