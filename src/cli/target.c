#include "cli/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/args.h"

void target_close(struct target *target)
{
    fd_drop(&target->fd);
    if (*target->draft)
        unlink(target->draft);
}

int target_open(const char *file, struct target *ret, struct error *err)
{
    struct stat status;
    auto_free char *real = realpath(file, NULL);
    if (!*file || !TEXT_COPY(ret->path, real ? real : file))
        return fail_usage(err, "the file's path is empty or too long");
    if (text_equal(file, "-")) {
        ret->fd = dup(STDOUT_FILENO);
    } else if (stat(file, &status) == 0 && !S_ISREG(status.st_mode)) {
        ret->fd = open(file, O_WRONLY | O_CLOEXEC);
    } else {
        char folder[PATH_MAX], name[ID_SIZE];
        TEXT_COPY(folder, ret->path);
        id_generate(".sandlot-", name);
        path_format(ret->draft, "%s/%s", dirname(folder), name);
        ret->fd = open(ret->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    if (ret->fd < 0)
        return fail_input(err, "write %s: %m", file);
    return isatty(ret->fd) ? fail_usage(err, "name a file, since stdout is a terminal") : 0;
}

int target_finish(struct target *target, struct error *err)
{
    if (!*target->draft)
        return 0;
    if (fsync(target->fd) < 0 || rename(target->draft, target->path) < 0)
        return fail_input(err, "write %s: %m", target->path);
    *target->draft = '\0';
    file_sync_parent(target->path);
    return 0;
}
