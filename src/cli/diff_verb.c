/* Lists what a sandbox has done to its files. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/images.h"
#include "cli/output.h"
#include "cli/values.h"

#define EXIT_INCOMPLETE 3

static const struct flag diff_flags[] = {
    {"path", 0, "DIR", "only what lies in this folder, an absolute path", "path"},
    {0},
};

static void add_note(struct buf *notes, const char *note)
{
    buf_printf(notes, "%s%s", notes->len ? "," : "", note);
}

/* The notes come before the path, so that no name can pass for one. */
static void print_change(const json_t *entry)
{
    const char *change = json_text_at(entry, "change"), *type = json_text_at(entry, "type");
    const char *path = json_text_at(entry, "path");
    const json_t *differences = json_object_get(entry, "differences");
    auto_buf notes = {0};
    for (size_t i = 0; i < json_array_size(differences); i++)
        if (json_is_string(json_array_get(differences, i)))
            add_note(&notes, json_string_value(json_array_get(differences, i)));
    bool is_folder = text_equal(type, "directory");
    if (!is_folder && !text_equal(type, "file"))
        add_note(&notes, type);
    else if (!is_folder && strtol(json_text_at(entry, "mode"), NULL, 8) & 06000)
        add_note(&notes, "set-id");
    auto_buf line = {0};
    buf_printf(&line, "%-8s %-8s %s%s", change, buf_text(&notes), path,
               is_folder && !text_equal(path, "/") ? "/" : "");
    if (json_object_get(entry, "target"))
        buf_printf(&line, " -> %s", json_text_at(entry, "target"));
    print_line(line.data);
}

static int diff(const struct home *home, const struct args *args, struct error *err)
{
    auto_buf path = {0};
    buf_add_text(&path, API_PATH("/sandlot/v1/sandboxes/", args->words[0], "/diff"));
    if (args->words[1])
        client_add_query(&path, "snapshotId", args->words[1]);
    auto_client client = {0};
    if (values_add_query(&path, args, diff_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply = call_with_image(&client, "GET", path.data, NULL, false, err);
    if (!reply)
        return -1;
    const json_t *changes = json_object_get(reply, "changes");
    if (args_value(args, "json"))
        print_json(reply);
    else
        for (size_t i = 0; i < json_array_size(changes); i++)
            print_change(json_array_get(changes, i));
    if (json_bool_at(reply, "complete"))
        return 0;
    fflush(stdout);
    log_line("the list is incomplete: something is unreadable, or there are too many changes, "
             "which --path narrows");
    return EXIT_INCOMPLETE;
}

const struct verb verb_diff = {
    .name = "diff",
    .words = "NAME [SNAPSHOT]",
    .summary = "List the files that a sandbox has added, changed and removed",
    .details = "It is compared with its image, or with that snapshot, in a throwaway sandbox that\n"
               "runs none of its programs. The exit code is 3 if the list is incomplete.\n",
    .flags = {diff_flags, json_flags},
    .min_words = 1,
    .max_words = 2,
    .run = diff,
};
