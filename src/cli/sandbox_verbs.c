/* Verbs that end sandboxes. */
#include "base/log.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

/* A failure with one name does not keep the others from their turn. */
static int apply_to_each(const struct home *home, const struct args *args,
                         json_t *(*action)(struct client *, const char *, struct error *),
                         struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *done = json_array();
    for (size_t i = 0; i < args->word_count; i++) {
        auto_json *reply = action(&client, args->words[i], err);
        if (reply)
            json_array_append(done, json_object_get(reply, "sandbox"));
        else
            log_line("%s", err->message);
    }
    if (args_value(args, "json"))
        print_json(done);
    return json_array_size(done) == args->word_count ? 0 : 1;
}

static int stop(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, stop_sandbox, err);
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

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, remove_sandbox, err);
}

const struct verb verb_rm = {
    .name = "rm",
    .aliases = {"remove"},
    .words = "NAME...",
    .summary = "Delete sandboxes and their files",
    .flags = {(const struct flag[]){
                  {"delete-orphan-snapshots", 0, NULL, "delete their snapshots too, as always"},
                  {0}},
              json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};
