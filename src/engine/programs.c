#include "engine/programs.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"

static bool locate(const char *name, struct program *ret)
{
    char found[PATH_MAX];
    return process_find(name, found) && realpath(found, ret->path);
}

/* The first number that it prints, and what follows that in the word if `with_suffix`. */
static int read_version(struct program *program, bool with_suffix, struct error *err)
{
    auto_buf output = {0};
    if (process_run((const char *[]){program->path, "--version", NULL}, &output, err) < 0)
        return -1;
    const char *digits = buf_text(&output) + strcspn(buf_text(&output), "0123456789");
    size_t len = with_suffix ? strcspn(digits, " \n") : strspn(digits, "0123456789.");
    snprintf(program->version, sizeof program->version, "%.*s", (int)len, digits);
    return 0;
}

int program_find_qemu(const char *name, struct program *ret, struct error *err)
{
    if (!locate(name, ret))
        return fail_internal(err, "%s is not installed; Debian's package is qemu-system-x86", name);
    if (read_version(ret, false, err) < 0)
        return -1;
    if (strverscmp(ret->version, "7.2") < 0)
        return fail_internal(err, "%s is QEMU \"%s\"; Sandlot needs 7.2 or later", ret->path,
                             ret->version);
    return 0;
}

/*
 * Before 1.16.1, vsock can hang after a restore. A later minor release needs a check first, since
 * the jail's filter follows what this one calls, and its sparse snapshots are still a preview.
 */
int program_find_firecracker(const char *name, struct program *ret, struct error *err)
{
    if (!locate(name, ret))
        return fail_internal(err, "%s is not installed, or not executable", name);
    if (read_version(ret, true, err) < 0)
        return -1;
    const char *patch = text_after(ret->version, "1.16.");
    if (!patch || !text_to_int(patch, 1, INT_MAX, &(int64_t){0}))
        return fail_internal(err, "%s is Firecracker \"%s\"; Sandlot needs " FIRECRACKER_VERSIONS,
                             ret->path, ret->version);
    return 0;
}

void program_describe(const char *path, struct buf *out)
{
    struct stat status = {0};
    stat(path, &status);
    buf_printf(out, "%s %jd %jd\n", path, (intmax_t)status.st_size, (intmax_t)status.st_mtime);
}
