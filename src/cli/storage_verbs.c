/* Verbs that measure, tidy and check what the server stores. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/connection.h"
#include "cli/output.h"

#define STORAGE "/sandlot/v1/storage"

static json_t *ask(const struct home *home, const struct args *args, const char *method,
                   const char *path, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return NULL;
    return client_call(&client, method, path, NULL, err);
}

/* Returns whether --json has settled what is printed. */
static bool printed_json(const struct args *args, const json_t *reply)
{
    if (args_value(args, "json"))
        print_json(reply);
    return args_value(args, "json");
}

static void add_holder(json_t *rows, const json_t *project, json_t *row, const char *kind)
{
    json_put_text(row, "project", json_text_at(project, "name"));
    json_put_text(row, "kind", kind);
    json_array_append(rows, row);
}

static void add_holders(json_t *rows, const json_t *project)
{
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(project, "sandboxes"), i, row)
        add_holder(rows, project, row, "sandbox");
    if ((row = json_object_get(project, "withoutSandbox"))) {
        json_put_text(row, "name", "(of no sandbox)");
        add_holder(rows, project, row, "snapshots");
    }
    json_array_foreach (json_object_get(project, "drives"), i, row)
        add_holder(rows, project, row, "drive");
}

static int df(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column project_columns[] = {
        {"PROJECT", "name"},
        {"TOTAL", "totalBytes", CELL_BYTES},
        {"WORKSPACES", "workspaceBytes", CELL_BYTES},
        {"DRIVES", "driveBytes", CELL_BYTES},
        {"IMAGES", "imageBytes", CELL_BYTES},
        {"LOGS", "logBytes", CELL_BYTES},
        {"SNAPSHOTS", "snapshots", CELL_NUMBER},
        {"CHARGED", "storedBytes", CELL_BYTES},
        {"QUOTA", "maxStorageBytes", CELL_BYTES},
        {0},
    };
    static const struct column holder_columns[] = {
        {"PROJECT", "project"},
        {"KIND", "kind"},
        {"NAME", "name"},
        {"OWN", "ownBytes", CELL_BYTES},
        {"SHARED", "sharedBytes", CELL_BYTES},
        {"LOGS", "logBytes", CELL_BYTES},
        {"SNAPSHOTS", "snapshots", CELL_NUMBER},
        {0},
    };
    static const struct column host_columns[] = {
        {"all images", "imageBytes", CELL_BYTES},     {"cache", "cacheBytes", CELL_BYTES},
        {"database", "databaseBytes", CELL_BYTES},    {"free", "availableBytes", CELL_BYTES},
        {"disk-reserve", "reserveBytes", CELL_BYTES}, {0},
    };
    auto_json *reply = ask(home, args, "GET", STORAGE, err);
    if (!reply || printed_json(args, reply))
        return reply ? 0 : -1;
    const json_t *projects = json_object_get(reply, "projects");
    auto_json *holders = json_array();
    for (size_t i = 0; i < json_array_size(projects); i++)
        add_holders(holders, json_array_get(projects, i));
    if (json_array_size(holders) > 0) {
        print_report(args, holders, holder_columns);
        putchar('\n');
    }
    print_report(args, projects, project_columns);
    if (json_object_get(reply, "host")) {
        putchar('\n');
        print_report(args, json_object_get(reply, "host"), host_columns);
    }
    return 0;
}

const struct verb verb_df = {
    .name = "df",
    .summary = "Show what takes space on the server's disk",
    .details = "OWN is what only that sandbox or drive needs, and SHARED what others need too.\n"
               "CHARGED counts towards the QUOTA. It leaves out images that all projects share.\n",
    .flags = {json_flags},
    .run = df,
};

static int gc(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"freed", "freedBytes", CELL_BYTES},
        {"expired snapshots", "freed.snapshots", CELL_NUMBER},
        {"layers", "freed.layerBytes", CELL_BYTES},
        {"images", "freed.imageBytes", CELL_BYTES},
        {"stray files", "freed.strayBytes", CELL_BYTES},
        {0},
    };
    auto_json *reply = ask(home, args, "POST", STORAGE "/gc", err);
    if (reply)
        print_report(args, reply, columns);
    return reply ? 0 : -1;
}

const struct verb verb_gc = {
    .name = "gc",
    .summary = "Remove now what has expired, or what nothing needs",
    .flags = {json_flags},
    .run = gc,
};

static void print_fault(const json_t *fault)
{
    auto_buf line = {0};
    buf_printf(&line, "%s %s: %s", json_text_at(fault, "kind"), json_text_at(fault, "name"),
               json_text_at(fault, "problem"));
    print_line(line.data);
    const char *kind;
    json_t *names;
    json_object_foreach (json_object_get(fault, "affects"), kind, names) {
        buf_clear(&line);
        buf_printf(&line, "  affects %s: ", kind);
        cell_format(CELL_TEXT, names, &line);
        if (json_array_size(names) > 0)
            print_line(line.data);
    }
}

static int fsck(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *reply = ask(home, args, "POST", STORAGE "/fsck", err);
    if (!reply)
        return -1;
    const json_t *faults = json_object_get(reply, "faults");
    const json_t *checked = json_object_get(reply, "checked");
    if (!printed_json(args, reply)) {
        for (size_t i = 0; i < json_array_size(faults); i++)
            print_fault(json_array_get(faults, i));
        printf("layers: %" PRId64 ", images: %" PRId64 ", faults: %zu\n",
               json_int_at(checked, "layers"), json_int_at(checked, "images"),
               json_array_size(faults));
    }
    return json_bool_at(reply, "ok") ? 0 : 1;
}

const struct verb verb_fsck = {
    .name = "fsck",
    .summary = "Check every layer and image, and the database",
    .details = "The exit code is 1 if there is a fault.\n",
    .flags = {json_flags},
    .run = fsck,
};
