/* Verbs that manage drives. */
#include "base/text.h"
#include "cli/collection.h"
#include "cli/connection.h"
#include "cli/listing.h"
#include "cli/values.h"

#define DRIVE_PATH(name, after) API_PATH("/v1/drives/", name, after)

static const struct flag filter_flags[] = {
    {"name-prefix", 0, "TEXT", "only names that begin so", "namePrefix"},
    {"sort-by", 0, "FIELD", "createdAt, updatedAt or name (createdAt)", "sortBy"},
    {0},
};

static int list(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"REGION", "region"},
        {"SAFE", "safe", CELL_TEXT, true},
        {"MAX SIZE", "maxSizeBytes", CELL_BYTES},
        {"AGE", "createdAt", CELL_AGE},
        {"UPDATED", "updatedAt", CELL_DATE},
        {"WRITTEN BY", "currentSandboxName"},
        {0},
    };
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/v1/drives");
    if (args_value(args, "name-prefix") && !args_value(args, "sort-by"))
        client_add_query(&path, "sortBy", "name");
    if (values_add_query(&path, args, filter_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_listing listing = {.key = "drives"};
    return listing_print(&client, args, &path, &listing, columns, err);
}

/* `body` is NULL for a GET. */
static int call_and_print(const struct home *home, const struct args *args, const char *action,
                          json_t *body, struct error *err)
{
    static const struct column details[] = {
        {"name", "name"},
        {"id", "id"},
        {"region", "region"},
        {"safe", "safe", CELL_TEXT, true},
        {"max-size", "maxSizeBytes", CELL_BYTES},
        {"created", "createdAt", CELL_DATE},
        {"updated", "updatedAt", CELL_DATE},
        {"forked-from", "parentDriveId", CELL_TEXT, true},
        {"written-by", "currentSandboxName", CELL_TEXT, true},
        {0},
    };
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply = client_call(&client, body ? "POST" : "GET",
                                   DRIVE_PATH(args->words[0], action), json_incref(body), err);
    if (!reply)
        return -1;
    print_report(args, json_object_get(reply, "drive"), details);
    return 0;
}

static int show(const struct home *home, const struct args *args, struct error *err)
{
    return call_and_print(home, args, "", NULL, err);
}

static const struct flag drive_flags[] = {
    {"max-size", 0, "SIZE", "the most that it holds, such as 20G, or in bytes"},
    {"region", 0, "REGION", "the region that it reports", "region"},
    {0},
};

static int ensure(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *request = json_object();
    const char *size = args_value(args, "max-size");
    int64_t bytes = 0;
    if (size && !text_to_int(size, 0, INT64_MAX, &bytes) && !text_to_size(size, &bytes))
        return fail_usage(err, "--max-size needs a size such as 20G, not \"%.100s\"", size);
    if (size)
        json_put_int(request, "maxSizeBytes", bytes);
    if (values_put(request, args, drive_flags, err) < 0)
        return -1;
    return call_and_print(home, args, "", request, err);
}

static int fork_drive(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *request = json_pack("{ss}", "name", args->words[1]);
    return request ? call_and_print(home, args, "/fork", request, err)
                   : fail_usage(err, "the name is not UTF-8");
}

static json_t *remove_drive(struct client *client, const char *name, struct error *err)
{
    return client_call(client, "DELETE", DRIVE_PATH(name, ""), NULL, err);
}

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, remove_drive, "drive", err);
}

static const struct verb drives_ls = {
    .name = "ls",
    .aliases = {"list"},
    .summary = "List the project's drives",
    .flags = {filter_flags, page_flags, json_flags},
    .run = list,
};

static const struct verb drives_get = {
    .name = "get",
    .words = "DRIVE",
    .summary = "Show a drive",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = show,
};

static const struct verb drives_ensure = {
    .name = "get-or-create",
    .aliases = {"create"},
    .words = "DRIVE",
    .summary = "Create a drive, unless it exists",
    .flags = {drive_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = ensure,
};

static const struct verb drives_fork = {
    .name = "fork",
    .words = "DRIVE COPY",
    .summary = "Make a new drive that has another's files",
    .flags = {json_flags},
    .min_words = 2,
    .max_words = 2,
    .run = fork_drive,
};

static const struct verb drives_rm = {
    .name = "rm",
    .aliases = {"delete", "remove"},
    .words = "DRIVE...",
    .summary = "Delete drives and their files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};

const struct verb verb_drives = {
    .name = "drives",
    .aliases = {"drive"},
    .summary = "Manage drives, which sandboxes attach with --mount",
    .verbs = (const struct verb *const[]){&drives_ls, &drives_get, &drives_ensure, &drives_fork,
                                          &drives_rm, NULL},
};
