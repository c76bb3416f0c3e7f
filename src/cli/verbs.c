#include "cli/verbs.h"

#include "base/text.h"
#include "cli/connection.h"

static const struct verb *const top_verbs[] = {
    &verb_run,       &verb_create,     &verb_sh,       &verb_exec,     &verb_connect,
    &verb_logs,      &verb_cp,         &verb_ls,       &verb_sessions, &verb_config,
    &verb_stop,      &verb_rm,         &verb_fork,     &verb_snapshot, &verb_snapshots,
    &verb_diff,      &verb_export,     &verb_import,   &verb_drives,   &verb_image,
    &verb_df,        &verb_gc,         &verb_fsck,     &verb_net,      &verb_secret,
    &verb_env,       &verb_login,      &verb_logout,   &verb_token,    &verb_project,
    &verb_team,      &verb_network,    &verb_usage,    &verb_audit,    &verb_dashboard,
    &verb_top,       &verb_mcp,        &verb_backup,   &verb_restore,  &verb_migrate,
    &verb_node,      &verb_serve,      &verb_shutdown, &verb_prepare,  &verb_doctor,
    &verb_time_boot, &verb_completion, &verb_man,      NULL,
};

const struct verb verb_root = {
    .name = "sandlot",
    .summary = "Run untrusted code in microVMs",
    .details = "To begin: sandlot run -- python3 -c 'print(6*7)'\n",
    .verbs = top_verbs,
};

static const struct verb *find_verb(const struct verb *group, const char *name)
{
    for (const struct verb *const *verb = group->verbs; verb && *verb; verb++) {
        if (text_equal((*verb)->name, name))
            return *verb;
        for (size_t i = 0; i < VERB_ALIASES_MAX && (*verb)->aliases[i]; i++)
            if (text_equal((*verb)->aliases[i], name))
                return *verb;
    }
    return NULL;
}

const struct verb *verb_descend(char ***argv, struct buf *ret_title)
{
    const struct verb *verb = &verb_root;
    buf_add_text(ret_title, verb->name);
    for (const struct verb *next; **argv && (next = find_verb(verb, **argv)); ++*argv) {
        verb = next;
        buf_printf(ret_title, " %s", verb->name);
    }
    return verb;
}

struct flag_tables verb_flags(const struct verb *verb)
{
    static const struct flag help_flags[] = {{"help", 'h', NULL, "show this help"}, {0}};
    struct flag_tables tables = {0};
    size_t count = 0;
    for (; count < VERB_TABLES_MAX && verb->flags[count]; count++)
        tables.items[count] = verb->flags[count];
    if (verb->run && !verb->local) {
        tables.items[count++] = token_flags;
        tables.items[count++] = scope_flags;
    }
    tables.items[count] = help_flags;
    return tables;
}
