/* The disk tool unpacks the archive and writes the layer. All that it hands back is hostile too. */
#include "backup/archive.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "access/projects.h"
#include "base/io.h"
#include "base/text.h"
#include "disk/archive.h"
#include "disk/qcow2.h"
#include "disk/workspace.h"
#include "sandbox/wishes.h"
#include "storage/compaction.h"
#include "storage/images.h"
#include "storage/layers_draft.h"
#include "storage/layers_tool.h"
#include "storage/snapshots.h"

#define DISK_SIZE_MIN (64 * MIB)
#define WATCH_MS 50

struct import {
    struct core *core;
    const struct project *project;
    struct archive_limits limits;
    bool is_bound_by_quota; /* rather than by the host's disk */
    int manifest_fd, image_fd, size_fd;
    struct layer_draft draft;
};

static void import_end(struct import *import)
{
    fd_drop(&import->manifest_fd);
    fd_drop(&import->image_fd);
    fd_drop(&import->size_fd);
    layer_draft_end(&import->draft);
}

static int fail_quota(const struct project *project, struct error *err)
{
    return fail(err, 400, "storage_quota_exceeded",
                "the snapshot does not fit in the %" PRId64 " MB that the project may store",
                project->max_storage / MIB);
}

static int prepare(struct import *import, struct error *err)
{
    struct core *core = import->core;
    int64_t quota, room = disk_room(core);
    auto_db db = store_read(core->store);
    if (layers_quota_room(db, import->project->id, &quota, err) < 0)
        return -1;
    db_release(&db);
    if (quota <= 0)
        return fail_quota(import->project, err);
    import->is_bound_by_quota = quota < room;
    import->limits = (struct archive_limits){.image_bytes = core->host.settings.image_size_limit,
                                             .disk_size = core->host.settings.disk_size,
                                             .layer_bytes = MIN(quota, room)};
    import->manifest_fd = memfd_create("manifest", MFD_CLOEXEC);
    import->size_fd = memfd_create("size", MFD_CLOEXEC);
    if (import->manifest_fd < 0 || import->size_fd < 0)
        return fail_internal(err, "create a file in memory: %m");
    if (disk_job_may_go_on(core, true, err) < 0 || (import->image_fd = image_draft(core, err)) < 0)
        return -1;
    return layer_draft_begin(core, &import->draft, err);
}

/* Returns 0 once the tool has stopped listening, which it then explains. */
static int pass(struct core *core, int to, struct bytes data, struct error *err)
{
    for (struct bytes sent; data.len > 0;) {
        if (disk_job_may_go_on(core, true, err) < 0)
            return -1;
        ssize_t n = send(to, data.at, data.len, MSG_NOSIGNAL);
        if (n >= 0)
            bytes_take(&data, (size_t)n, &sent);
        else if (errno == EAGAIN)
            io_wait(to, POLLOUT, deadline_in(WATCH_MS));
        else if (errno != EINTR)
            return 0;
    }
    return 1;
}

static int unpack(struct import *import, archive_source *source, void *context, struct error *err)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, "connect to the disk tool: %m");
    const struct archive_limits *limits = &import->limits;
    int64_t layer_max = qcow2_file_size_max(MIN(limits->layer_bytes, limits->disk_size));
    struct disk_job job = {
        .operation = "import",
        .arguments = {PATH("%" PRId64, limits->image_bytes), PATH("%" PRId64, limits->disk_size),
                      PATH("%" PRId64, limits->layer_bytes)},
        .files = {import->manifest_fd, import->image_fd, import->draft.fd},
        .file_count = 3,
        .input_fd = theirs,
        .output_fd = import->size_fd,
        .file_size_max = MAX(limits->image_bytes, layer_max),
    };
    auto_tool tool = {0};
    if (disk_job_start(import->core, &job, &tool, err) < 0)
        return -1;
    fd_drop(&theirs);

    /* A frame can be padded without end, with blocks that hold nothing. */
    int64_t allowed = 2 * (limits->image_bytes + layer_max);
    struct bytes data;
    int more = 1;
    while (more > 0 && (more = source(context, &data, err)) > 0)
        more = (allowed -= (int64_t)data.len) < 0 ? fail_input(err, "the file is too long")
                                                  : pass(import->core, ours, data, err);
    fd_drop(&ours);
    if (more < 0)
        return -1;
    if (disk_job_finish(import->core, &tool, true, err) == 0)
        return 0;
    if (!text_equal(err->message, ARCHIVE_TOO_FULL))
        return err->status == 400 ? fail_context(err, "the file cannot be imported") : -1;
    return import->is_bound_by_quota
               ? fail_quota(import->project, err)
               : fail(err, 507, "no_capacity", "the snapshot does not fit above disk-reserve");
}

/* A name of an image or a runtime, which is only ever shown. */
static bool copy_label(char *to, size_t size, const json_t *value)
{
    const char *text = json_string_value(value);
    for (const char *c = text; c && *c; c++)
        if (*c <= ' ' || *c > '~')
            return false;
    return text && text_copy(to, size, text);
}

static int describe(const json_t *manifest, struct snapshot *snapshot, struct error *err)
{
    const json_t *image = json_object_get(manifest, "image");
    const char *cwd = json_text_at(manifest, "cwd");
    if (*cwd != '/' || strlen(cwd) >= PATH_MAX ||
        !copy_label(snapshot->image_name, sizeof snapshot->image_name,
                    json_object_get(image, "name")) ||
        !copy_label(snapshot->image_reference, sizeof snapshot->image_reference,
                    json_object_get(image, "reference")) ||
        !copy_label(snapshot->runtime, sizeof snapshot->runtime,
                    json_object_get(manifest, "runtime")))
        return fail_input(err, "the file cannot be imported: its manifest is malformed");
    /* The guest mounts with them. These are the only ones that a release has written. */
    if (!text_equal(json_text_at(manifest, "overlayOptions"), WORKSPACE_OVERLAY_OPTIONS))
        return fail_input(err, "the file cannot be imported: its overlay options are unknown");
    if (snapshot->disk_bytes < DISK_SIZE_MIN || snapshot->disk_bytes % 512 != 0)
        return fail_input(err, "the file cannot be imported: no sandbox has a disk of its size");
    TEXT_COPY(snapshot->overlay_options, WORKSPACE_OVERLAY_OPTIONS);
    TEXT_COPY(snapshot->method, "import");
    row_set(&snapshot->cwd, cwd);
    row_set(&snapshot->failover_regions, "");
    snapshot->expiration = snapshot->own_expiration = SNAPSHOT_DEFAULT_EXPIRATION_MS;
    return 0;
}

static int store(struct import *import, const struct layer *layer, struct snapshot *snapshot,
                 struct error *err)
{
    int64_t quota;
    auto_db db = store_begin(import->core->store, err);
    if (!db || project_check_exists(db, import->project->id, err) < 0 ||
        image_check_exists(db, snapshot->image_digest, err) < 0 ||
        db_insert(db, &layer_table, layer, err) < 0 || snapshot_insert(db, snapshot, err) < 0 ||
        layers_quota_room(db, import->project->id, &quota, err) < 0)
        return -1;
    /* Only now is it known whether the image counts too. */
    if (quota < 0)
        return fail_quota(import->project, err);
    /* A commit that fails may yet be found in the log, so the file is left for the sweep. */
    import->draft.is_stored = true;
    return db_commit(db, err);
}

static json_t *read_manifest(int fd)
{
    auto_buf text = {0};
    if (file_read(PATH("/proc/self/fd/%d", fd), ARCHIVE_MANIFEST_MAX, &text) < 0)
        return NULL;
    return json_parse_object(buf_bytes(&text));
}

int archive_import(struct core *core, const struct project *project, archive_source *source,
                   void *context, struct snapshot *ret, struct error *err)
{
    CLEANUP(import_end)
    struct import import = {core, project, .manifest_fd = -1, .image_fd = -1, .size_fd = -1};
    if (prepare(&import, err) < 0 || unpack(&import, source, context, err) < 0 ||
        (ret->disk_bytes = disk_job_number(import.size_fd, err)) < 0)
        return -1;
    auto_json *manifest = read_manifest(import.manifest_fd);
    struct layer layer = {.is_clean = json_bool_at(manifest, "clean"),
                          .disk_bytes = ret->disk_bytes};
    TEXT_COPY(layer.id, import.draft.file);
    TEXT_COPY(layer.project_id, project->id);
    auto_image_use image = {0};
    const json_t *config = json_object_get(json_object_get(manifest, "image"), "config");
    if (describe(manifest, ret, err) < 0 || layer_draft_publish(&import.draft, &layer, err) < 0 ||
        image_install_imported(core, import.image_fd, config, &image, err) < 0)
        return -1;
    TEXT_COPY(ret->project_id, project->id);
    TEXT_COPY(ret->region, wish_default_region(core, project));
    TEXT_COPY(ret->layer_id, layer.id);
    TEXT_COPY(ret->image_digest, image.row.digest);
    ret->size_bytes = layer.size_bytes;
    if (store(&import, &layer, ret, err) == 0) {
        compaction_request(core, layer.id);
        return 0;
    }
    image_use_end(&image);
    images_collect(core, NULL, &(struct error){0});
    return -1;
}
