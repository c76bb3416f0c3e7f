/* Verbs that end sandboxes. */
#include "cli/collection.h"
#include "cli/sandboxes.h"

static int stop(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, stop_sandbox, "sandbox", err);
}

const struct verb verb_stop = {
    .name = "stop",
    .words = "NAME...",
    .summary = "Stop sandboxes; persistent ones keep their files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = stop,
};

static json_t *remove_alone(struct client *client, const char *name, struct error *err)
{
    return client_call(client, "DELETE", SANDBOX_PATH(name, ""), NULL, err);
}

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    bool keeps = args_value(args, "keep-snapshots");
    if (keeps && args_value(args, "delete-orphan-snapshots"))
        return fail_usage(err, "--keep-snapshots and --delete-orphan-snapshots exclude each other");
    return apply_to_each(home, args, keeps ? remove_alone : remove_sandbox, "sandbox", err);
}

const struct verb verb_rm = {
    .name = "rm",
    .aliases = {"remove"},
    .words = "NAME...",
    .summary = "Delete sandboxes, and those of their snapshots that no other uses",
    .flags = {(const struct flag[]){
                  {"keep-snapshots", 0, NULL, "leave their snapshots, until those expire"},
                  {"delete-orphan-snapshots", 0, NULL, "changes nothing: this is the default"},
                  {0}},
              json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};
