#include "keeper/result.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/io.h"
#include "keeper/link.h"

#define ROOM (8 * KIB)

static int reserved = -1;

void result_reserve(void)
{
    reserved = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (reserved >= 0 && fallocate(reserved, 0, 0, ROOM) < 0)
        fd_drop(&reserved);
}

void result_write(const json_t *result)
{
    auto_buf text = {0};
    json_append(result, &text);
    if (io_write_at(reserved, buf_bytes(&text), 0) == 0 &&
        ftruncate(reserved, (off_t)text.len) == 0 && fsync(reserved) == 0 &&
        linkat(AT_FDCWD, PATH("/proc/self/fd/%d", reserved), AT_FDCWD, KEEPER_RESULT,
               AT_SYMLINK_FOLLOW) == 0)
        file_sync(".");
    else
        json_replace_file(KEEPER_RESULT, result);
}
