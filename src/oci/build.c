#include "oci/build.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/tool.h"
#include "oci/tool.h"

#define TIME_LIMIT_MS (INT64_C(2) * 60 * 60 * 1000)
#define TICK_MS 1000
#define MEMORY_MAX (3 * GIB)
#define REPORT_LINE_MAX (8 * MIB)
#define PACKER_JOBS_MAX 4
/* For what the size limit does not count: implied folders, and the files that we add. */
#define FILE_SLACK GIB

#define OWN_FDS (IMAGE_TOOL_FIRST_INPUT_FD - TOOL_FIRST_FD)
_Static_assert(OWN_FDS + OCI_LAYERS_MAX <= TOOL_FDS_MAX, "each layer is a descriptor");

struct build {
    const struct oci_options *options;
    struct tool merger, packer;
    int report_fd;
    int64_t deadline;
    struct oci_progress progress;
    json_t *result;
    bool is_kept;
};

static void build_free(struct build *build)
{
    tool_kill(&build->merger);
    tool_kill(&build->packer);
    fd_drop(&build->report_fd);
    json_decref(build->result);
    if (!build->is_kept)
        unlink(build->options->output_path);
}

static int open_pipe(int *ret_reader, int *ret_writer, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_internal(err, "create a pipe: %m");
    *ret_reader = ends[0];
    *ret_writer = ends[1];
    return 0;
}

static int open_spool(const char *output_path, struct error *err)
{
    const char *path = PATH("%s.spool", output_path);
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 || unlink(path) < 0 ? fail_internal(err, "create %s: %m", path) : fd_take(&fd);
}

static int open_request(const json_t *request, struct error *err)
{
    int fd = json_to_memfd("request", request);
    return fd < 0 ? fail_internal(err, "write a request: %m") : fd;
}

static int start_packer(struct build *build, int input_fd, struct error *err)
{
    const struct oci_options *options = build->options;
    char program[PATH_MAX];
    if (!process_find("tar2sqfs", program))
        return fail_internal(err, "tar2sqfs is missing: install the package squashfs-tools-ng");
    auto_fd output = open(options->output_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (output < 0)
        return fail_internal(err, "create %s: %m", options->output_path);
    long jobs = sysconf(_SC_NPROCESSORS_ONLN);
    struct tool_spec spec = {
        .argv = (const char *[]){program, "--quiet", "--no-skip", "--force", "--compressor", "lz4",
                                 "--num-jobs", PATH("%ld", MAX(1, MIN(jobs, PACKER_JOBS_MAX))),
                                 TOOL_OUTPUT, NULL},
        .input_fd = input_fd,
        .output_fd = -1,
        .output_path = options->output_path,
        .file_size_max = options->size_limit + FILE_SLACK,
        .memory_max = MEMORY_MAX,
        .uid_base = options->uid_base,
    };
    return tool_start(&spec, &build->packer, err);
}

static int start(struct build *build, const json_t *request, const int *inputs, size_t input_count,
                 struct error *err)
{
    const struct oci_options *options = build->options;
    auto_fd tar_reader = -1;
    auto_fd tar_writer = -1;
    auto_fd reporter = -1;
    auto_fd request_fd = open_request(request, err);
    auto_fd spool = request_fd < 0 ? -1 : open_spool(options->output_path, err);
    if (spool < 0 || open_pipe(&tar_reader, &tar_writer, err) < 0 ||
        open_pipe(&build->report_fd, &reporter, err) < 0 ||
        start_packer(build, tar_reader, err) < 0)
        return -1;
    if (fcntl(build->report_fd, F_SETFL, O_NONBLOCK) < 0)
        return fail_internal(err, "fcntl: %m");
    int fds[TOOL_FDS_MAX] = {reporter, spool};
    for (size_t i = 0; i < input_count; i++)
        fds[OWN_FDS + i] = inputs[i];
    struct tool_spec spec = {
        .argv = (const char *[]){"sandlot", "image-tool", NULL},
        .input_fd = request_fd,
        .output_fd = tar_writer,
        .fds = fds,
        .fd_count = OWN_FDS + input_count,
        /* An archive, and then what its layers hold. */
        .file_size_max = 2 * options->size_limit + FILE_SLACK,
        .memory_max = MEMORY_MAX,
        .uid_base = options->uid_base,
    };
    return tool_start(&spec, &build->merger, err);
}

static int tick(const struct build *build, struct error *err)
{
    const struct oci_options *options = build->options;
    if (monotonic_ms() >= build->deadline)
        return fail_input(err, "the image takes more than two hours to unpack");
    return options->on_progress ? options->on_progress(options->context, &build->progress, err) : 0;
}

static void take_report(struct build *build, struct bytes text)
{
    auto_json *line = json_parse_object(text);
    json_t *result = json_object_get(line, "result");
    if (result && !build->result) {
        build->result = json_incref(result);
        return;
    }
    int64_t total = MAX(json_int_at(line, "total"), 0), done = json_int_at(line, "done");
    build->progress = (struct oci_progress){
        json_bool_at(line, "isPacking") ? "packing" : "unpacking", MAX(0, MIN(done, total)), total};
}

/* Until the merger has closed its end. */
static int follow_reports(struct build *build, struct error *err)
{
    auto_buf text = {0};
    for (;;) {
        ssize_t n = io_read_some(build->report_fd, &text, 64 * KIB, deadline_in(TICK_MS));
        if (n == 0)
            return 0;
        if ((n < 0 && errno != ETIMEDOUT) || text.len > REPORT_LINE_MAX)
            return fail_internal(err, "cannot read the image tool's report");
        for (const char *end; (end = memchr(buf_text(&text), '\n', text.len));) {
            size_t len = (size_t)(end - text.data);
            take_report(build, bytes_of(text.data, len));
            buf_consume(&text, len + 1);
        }
        if (tick(build, err) < 0)
            return -1;
    }
}

static int finish_packer(struct build *build, struct error *err)
{
    auto_fd pidfd = process_open(build->packer.pid);
    while (io_wait(pidfd, POLLIN, deadline_in(TICK_MS)) < 0 && errno == ETIMEDOUT)
        if (tick(build, err) < 0)
            return -1;
    if (tool_finish(&build->packer, build->deadline, err) == 0)
        return 0;
    /* Its exit code is the same whoever is at fault, and it was given only what we had checked. */
    return fail_internal(err, "pack the image: %s%s", err->message,
                         strstr(err->message, "I/O error") ? " The disk may be full." : "");
}

static int finish(struct build *build, struct error *err)
{
    if (follow_reports(build, err) < 0)
        return -1;
    if (tool_finish(&build->merger, build->deadline, err) < 0) {
        /* If the packer gave up first, it knows why. */
        if (err->status != 400 && strstr(err->message, strerror(EPIPE)))
            finish_packer(build, err);
        return -1;
    }
    if (finish_packer(build, err) < 0)
        return -1;
    const char *path = build->options->output_path;
    if (chmod(path, 0600) < 0 || file_sync(path) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}

static bool is_id(const json_t *value)
{
    return json_is_integer(value) && (uint64_t)json_integer_value(value) <= INT32_MAX;
}

/* The tool has read hostile bytes, so its word is checked too. */
static bool is_sound(json_t *config)
{
    const char *text, *cwd;
    json_t *uid, *gid, *env, *value;
    if (json_unpack(config, "{ss so so ss ss so !}", "user", &text, "uid", &uid, "gid", &gid,
                    "home", &text, "cwd", &cwd, "env", &env) < 0)
        return false;
    json_object_foreach (env, text, value)
        if (!json_is_string(value))
            return false;
    return is_id(uid) && is_id(gid) && *cwd == '/' && json_is_object(env);
}

/* Returns the tool's result. */
static json_t *run(json_t *request, const int *inputs, size_t input_count,
                   const struct oci_options *options, struct error *err)
{
    CLEANUP(build_free)
    struct build build = {options, .report_fd = -1, .deadline = deadline_in(TIME_LIMIT_MS),
                          .progress.step = "unpacking"};
    json_put_int(request, "limit", options->size_limit);
    json_put_text(request, "managedUser", options->managed_user ?: "");
    json_put_text(request, "managedCwd", options->managed_cwd ?: "");
    if (start(&build, request, inputs, input_count, err) < 0 || finish(&build, err) < 0)
        return NULL;
    build.is_kept = text_equal(json_text_at(request, "kind"), "root")
                        ? build.result != NULL
                        : is_sound(json_object_get(build.result, "config"));
    if (!build.is_kept)
        error_set(err, 500, "internal", "the image tool gave a malformed result");
    return build.is_kept ? TAKE(build.result) : NULL;
}

json_t *oci_build(const int *layer_fds, size_t layer_count, const json_t *oci_config,
                  const struct oci_options *options, struct error *err)
{
    if (oci_config_check(oci_config, layer_count, err) < 0)
        return NULL;
    auto_json *request =
        JSON("{ss si sO}", "kind", "layers", "count", (int)layer_count, "config", oci_config);
    auto_json *result = run(request, layer_fds, layer_count, options, err);
    return json_incref(json_object_get(result, "config"));
}

json_t *oci_build_archive(int archive_fd, const char *wanted, const struct oci_options *options,
                          struct oci_origin *ret, struct error *err)
{
    auto_json *request = JSON("{ss}", "kind", "archive");
    json_put_text(request, "wanted", wanted ?: "");
    auto_json *result = run(request, &archive_fd, 1, options, err);
    if (!result)
        return NULL;
    *ret = (struct oci_origin){0};
    if (!TEXT_COPY(ret->name, json_text_at(result, "name")))
        *ret->name = '\0';
    oci_digest_parse(json_text_at(result, "digest"), &ret->digest);
    return json_incref(json_object_get(result, "config"));
}

json_t *oci_build_root(int tar_fd, const json_t *config, const struct oci_options *options,
                       struct error *err)
{
    auto_json *request = JSON("{ss}", "kind", "root");
    auto_json *result = run(request, &tar_fd, 1, options, err);
    return result ? must(json_deep_copy(config)) : NULL;
}
