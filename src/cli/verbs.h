/* The tree of verbs, from which parsing, help, completions and the manual all come. */
#pragma once

#include "cli/args.h"
#include "client/client.h"

#define VERB_TABLES_MAX 16
#define VERB_ALIASES_MAX 2
#define ANY_NUMBER SIZE_MAX

struct verb {
    const char *name;
    const char *aliases[VERB_ALIASES_MAX];
    const char *words; /* for the usage line, where NAME is a sandbox's; may be NULL */
    const char *summary;
    const char *details; /* may be NULL */
    const struct flag *flags[VERB_TABLES_MAX];
    size_t min_words, max_words;
    /* If not 0, the word that names a program to run; the words after it are that program's. */
    size_t command_word;
    bool passes_exit_code; /* a program's exit code becomes ours */
    bool local;            /* has no --token, --project or --scope */
    /* A group has verbs of its own, up to a NULL, and no `run`. */
    const struct verb *const *verbs;
    /* Returns the exit code, or -1. */
    int (*run)(const struct home *home, const struct args *args, struct error *err);
    const void *context; /* for a `run` that several verbs share */
};

extern const struct verb verb_root, verb_run, verb_create, verb_sh, verb_exec, verb_connect,
    verb_logs, verb_cp, verb_ls, verb_sessions, verb_config, verb_stop, verb_rm, verb_env, verb_net,
    verb_secret, verb_network, verb_login, verb_logout, verb_token, verb_project, verb_team,
    verb_usage, verb_audit, verb_serve, verb_shutdown, verb_prepare, verb_doctor, verb_time_boot,
    verb_completion, verb_man, verb_fork, verb_snapshot, verb_snapshots, verb_snapshots_tree,
    verb_drives, verb_diff, verb_export, verb_import, verb_image, verb_df, verb_gc, verb_fsck,
    verb_dashboard, verb_mcp, verb_top, verb_backup, verb_restore, verb_migrate, verb_node;

/* Follows `*argv` down from the root for as long as it names verbs, and moves it past them. */
const struct verb *verb_descend(char ***argv, struct buf *ret_title);

struct flag_tables {
    const struct flag *items[VERB_TABLES_MAX + 4];
};

/* Its own flags and the shared ones, as args_parse takes them. */
struct flag_tables verb_flags(const struct verb *verb);

/* The code of an error that has been printed already. */
#define REPORTED_ERROR "reported"

/* The flags of `serve` come from the settings' table, so they are filled in at start. */
extern struct flag setting_flags[];
void setting_flags_fill(void);
