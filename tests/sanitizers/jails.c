/* All that is loosened, and only in jails that run this program: a VMM's and a guest's stay. */
#include <seccomp.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/jail.h"
#include "runtime.h"

WRAP(jail_start);
WRAP(seccomp_export_bpf);
WRAP(setrlimit64);

static _Thread_local bool is_loosening;

int __wrap_seccomp_export_bpf(scmp_filter_ctx filter, int fd)
{
    static const int calls[] = {SCMP_SYS(open), SCMP_SYS(readlink), SCMP_SYS(stat),
                                SCMP_SYS(getrlimit), SCMP_SYS(madvise)};
    for (size_t i = 0; is_loosening && i < ARRAY_LEN(calls); i++)
        if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0) < 0)
            return -1;
    return __real_seccomp_export_bpf(filter, fd);
}

/* Both limits count addresses, and shadow memory takes terabytes of them. */
int __wrap_setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit)
{
    bool is_skipped = is_loosening && (resource == RLIMIT_AS || resource == RLIMIT_DATA);
    return is_skipped ? 0 : __real_setrlimit64(resource, limit);
}

pid_t __wrap_jail_start(const struct jail_spec *spec, struct error *err)
{
    forks_prepare();
    is_loosening = spec->program && text_equal(spec->program, SELF_EXECUTABLE);
    if (!is_loosening)
        return __real_jail_start(spec, err);

    struct jail_spec loose = *spec;
    auto_free struct jail_file *files = must(calloc(spec->file_count + 2, sizeof *files));
    for (size_t i = 0; i < spec->file_count; i++)
        files[i] = spec->files[i];
    files[loose.file_count++] = (struct jail_file){"/proc/self", "/proc/self"};
    if (file_exists(reports_path))
        files[loose.file_count++] = (struct jail_file){reports_path, reports_path};
    loose.files = files;
    return __real_jail_start(&loose, err);
}
