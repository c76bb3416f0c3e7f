/* Decides where a copy goes, as cp -r does. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "cli/transfer.h"

struct end {
    char sandbox[PATH_MAX]; /* empty for a local path */
    const char *path;
};

static struct end parse_end(const char *word)
{
    struct end end = {.path = word};
    size_t len = strspn(word, SANDBOX_NAME_CHARACTERS);
    if (len > 0 && word[len] == ':') {
        path_format(end.sandbox, "%.*s", (int)MIN(len, NAME_MAX), word);
        end.path = word[len + 1] ? word + len + 1 : ".";
    }
    return end;
}

static bool ends_in_slash(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}

/* What the source is called inside a folder: "." if only its content is meant. */
static const char *name_inside(const char *source, char scratch[PATH_MAX])
{
    text_copy(scratch, PATH_MAX, source);
    const char *name = basename(scratch);
    return text_equal(name, "..") || text_equal(name, "/") ? "." : name;
}

static int copy_in(struct client *client, const char *source, const char *name,
                   const struct end *to, bool honours_gitignore, struct progress *progress,
                   struct error *err)
{
    auto_json *view = resume_sandbox(client, to->sandbox, err);
    if (!view)
        return -1;
    struct guest_path target = {client, view, to->path};
    int into = ends_in_slash(to->path) ? 1 : guest_is_folder(&target, err);
    if (into < 0)
        return -1;
    const char *inside = PATH("%s/%s", to->path, name);
    if (!*inside)
        return fail_input(err, "the path is too long");
    target.path = into ? inside : to->path;
    return transfer_in(source, honours_gitignore, &target, progress, err);
}

static int copy_out(struct client *client, const struct end *from, const char *to, const char *name,
                    struct progress *progress, struct error *err)
{
    /* Links in what the user named are the user's own, and are followed. */
    struct stat status;
    bool exists = stat(to, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail_input(err, "%s is not a file or a folder", to);
    if (!exists && ends_in_slash(to) && dir_create(to, 0777) < 0)
        return fail_input(err, "create %s: %m", to);
    auto_free char *real = realpath(to, NULL);
    char folder[PATH_MAX], leaf[PATH_MAX];
    if (!*to || !TEXT_COPY(folder, real ? real : to) || !TEXT_COPY(leaf, folder))
        return fail_usage(err, "the target's path is empty or too long");
    bool into = exists ? S_ISDIR(status.st_mode) : ends_in_slash(to);
    const char *parent = into ? folder : dirname(folder);
    auto_fd parent_fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0)
        return fail_input(err, "%s: %m", parent);
    auto_json *view = resume_sandbox(client, from->sandbox, err);
    if (!view)
        return -1;
    struct guest_path source = {client, view, from->path};
    return transfer_out(&source, parent_fd, into ? name : basename(leaf), progress, err);
}

/* By way of our disk, so that one guest cannot choose where its files land in the other. */
static int copy_across(struct client *client, const struct end *from, const char *name,
                       const struct end *to, struct progress *progress, struct error *err)
{
    const char *base = getenv("TMPDIR");
    char folder[PATH_MAX];
    path_format(folder, "%s/sandlot-cp-XXXXXX", base && *base ? base : "/var/tmp");
    if (!mkdtemp(folder))
        return fail_internal(err, "create %s: %m", folder);
    /* The folder is private, so modes can pass through it whole. */
    umask(0);
    struct progress fetched = *progress;
    int result = copy_out(client, from, folder, "copy", &fetched, err);
    progress_end(&fetched);
    if (result == 0)
        result = copy_in(client, PATH("%s/copy", folder), name, to, false, progress, err);
    dir_remove(folder);
    return result;
}

static void report(const struct args *args, const struct progress *progress)
{
    auto_json *sums =
        JSON("{sI sI}", "files", (json_int_t)progress->files, "bytes", (json_int_t)progress->bytes);
    auto_buf size = {0};
    format_bytes(progress->bytes, &size);
    if (args_value(args, "json"))
        print_json(sums);
    else if (progress->visible)
        fprintf(stderr, "Copied %" PRId64 " file%s, %s\n", progress->files,
                progress->files == 1 ? "" : "s", size.data);
}

static int copy(const struct home *home, const struct args *args, struct error *err)
{
    const struct end from = parse_end(args->words[0]), to = parse_end(args->words[1]);
    bool honours_gitignore = args_value(args, "gitignore");
    if (!*from.sandbox && !*to.sandbox)
        return fail_usage(err, "one of the two must be in a sandbox, as NAME:PATH");
    if (*from.sandbox && honours_gitignore)
        return fail_usage(err, "--gitignore needs a local source");
    if (!*from.sandbox && access(from.path, F_OK) < 0)
        return fail_input(err, "%s: %m", from.path);
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    const char *name = name_inside(from.path, (char[PATH_MAX]){0});
    struct progress progress = progress_begin(args_value(args, "silent"));
    int result;
    if (!*from.sandbox)
        result = copy_in(&client, from.path, name, &to, honours_gitignore, &progress, err);
    else if (!*to.sandbox)
        result = copy_out(&client, &from, to.path, name, &progress, err);
    else
        result = copy_across(&client, &from, name, &to, &progress, err);
    progress_end(&progress);
    if (result == 0)
        report(args, &progress);
    return result;
}

const struct verb verb_cp = {
    .name = "cp",
    .aliases = {"copy"},
    .words = "[NAME:]SOURCE [NAME:]TARGET",
    .summary = "Copy a file or folder into, out of or between sandboxes",
    .details =
        "If TARGET is a folder, or ends in a slash, SOURCE goes inside it. SOURCE/. copies a\n"
        "folder's content. Write a local path that has a colon as ./PATH.\n",
    .flags = {(const struct flag[]){
                  {"recursive", 'r', NULL, "changes nothing: folders are always copied whole"},
                  {"gitignore", 0, NULL, "leave out what git would ignore"},
                  {0}},
              silent_flags, json_flags},
    .min_words = 2,
    .max_words = 2,
    .run = copy,
};
