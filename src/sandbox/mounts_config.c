/* The `mounts` of a sandbox's config. */
#include "base/text.h"
#include "sandbox/drives.h"
#include "sandbox/mounts.h"
#include "wire/agent.h"

#define MOUNT_PATH_MAX 256

/* Whether `path` is `folder` or lies in it. */
static bool is_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/');
}

static int normalize_path(const char *path, struct buf *out, struct error *err)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev", "/run"};
    if (*path != '/' || strlen(path) > MOUNT_PATH_MAX)
        return fail_input(err, "the path must be absolute, and have at most %d bytes",
                          MOUNT_PATH_MAX);
    auto_free char *copy = must(strdup(path));
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (text_equal(part, ".."))
            return fail_input(err, "the path cannot have \"..\" in it");
        if (*part && !text_equal(part, "."))
            buf_printf(out, "/%s", part);
    }
    if (out->len == 0)
        return fail_input(err, "a drive cannot be mounted on /");
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
        if (is_within(out->data, reserved[i]))
            return fail_input(err, "a drive cannot be mounted on or in %s", reserved[i]);
    return 0;
}

/* Returns the mode as it is stored, or NULL. */
static const char *decode_mode(const json_t *value)
{
    const char *mode = value && !json_is_null(value) ? json_string_value(value) : MOUNT_READ_WRITE;
    if (mode && (text_equal(mode, "snapshot") || text_equal(mode, "read-only")))
        return "snapshot";
    return mode && text_equal(mode, MOUNT_READ_WRITE) ? mode : NULL;
}

int mount_check_region(const struct sandbox *sandbox, const struct drive *drive, struct error *err)
{
    if (text_equal(drive->region, sandbox->region))
        return 0;
    return fail_input(err, "the drive \"%s\" is in the region %s, and the sandbox in %s",
                      drive->name, drive->region, sandbox->region);
}

static int add_mount(struct core *core, const struct sandbox *sandbox, const char *given_path,
                     json_t *mount, json_t *into, struct error *err)
{
    auto_buf path = {0};
    if (normalize_path(given_path, &path, err) < 0)
        return -1;
    const char *key, *name = json_text_at(mount, "drive");
    json_t *value;
    json_object_foreach (mount, key, value)
        if (!text_equal(key, "drive") && !text_equal(key, "mode") && !text_after(key, "__"))
            return fail_input(err, "unknown field \"%.64s\"", key);
    if (!*name)
        return fail_input(err, "must be an object that names a drive");
    const char *mode = decode_mode(json_object_get(mount, "mode"));
    if (!mode)
        return fail_input(err, "mode must be read-write or snapshot");
    struct drive drive;
    if (drive_get(core, sandbox->project_id, name, &drive, err) < 0 ||
        mount_check_region(sandbox, &drive, err) < 0)
        return -1;
    json_object_foreach (into, key, value) {
        if (is_within(key, path.data) || is_within(path.data, key))
            return fail_input(err, "the path overlaps %s", key);
        if (text_equal(json_text_at(value, "drive"), drive.name))
            return fail_input(err, "the drive \"%s\" can be mounted only once", drive.name);
    }
    return json_object_set_new(into, path.data, JSON("{ss ss}", "drive", drive.name, "mode", mode));
}

int mounts_apply(struct core *core, const json_t *mounts, struct sandbox *sandbox,
                 struct error *err)
{
    if (json_object_size(mounts) > AGENT_DRIVES_MAX)
        return fail_input(err, "mounts can have at most %d drives", AGENT_DRIVES_MAX);
    auto_json *checked = json_object();
    const char *path;
    json_t *mount;
    json_object_foreach ((json_t *)mounts, path, mount)
        if (add_mount(core, sandbox, path, mount, checked, err) < 0)
            return fail_context(err, "mounts[\"%.256s\"]", path);
    row_set_json(&sandbox->mounts, checked);
    return 0;
}
