#include "runtimes.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "shim.h"

static const char *const names[] = {"docker", "containerd", "containers"};

int runtimes_link_folders(void)
{
    char real[PATH_MAX];
    if (shim_folder("/var/lib", real) < 0 || dir_create(RUNTIMES_DATA, 0755) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        auto_strings content = {0};
        dir_list(PATH(IMAGE "%s/%s", real, names[i]), &content);
        if (content.count == 0 &&
            symlink(PATH(RUNTIMES_DATA "/%s", names[i]), PATH(SHIM "%s/%s", real, names[i])) < 0)
            return -1;
    }
    return 0;
}

void runtimes_mount_data(const char *workspace)
{
    const char *data = PATH("%s/data", workspace);
    if (mount(data, RUNTIMES_DATA, NULL, MS_BIND, NULL) == 0 || mkdir(data, 0755) < 0)
        return;
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        mkdir(PATH("%s/%s", data, names[i]), 0711);
    mount(data, RUNTIMES_DATA, NULL, MS_BIND, NULL);
}
