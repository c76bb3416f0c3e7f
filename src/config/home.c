#include "config/home.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "config/service.h"

#define DATA_FOLDER ".local/share"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int locate(const char *own, const char *xdg, const char *fallback, char *out,
                  struct error *err)
{
    const char *chosen = variable(own), *base = variable(xdg), *user_home = variable("HOME");
    auto_free char *cwd = getcwd(NULL, 0);
    if (chosen && *chosen == '/') {
        path_format(out, "%s", chosen);
    } else if (chosen) {
        if (!cwd)
            return fail_internal(err, "find the working directory: %m");
        path_format(out, "%s/%s", cwd, chosen);
    } else if (base && *base == '/') {
        path_format(out, "%s/sandlot", base);
    } else {
        const struct passwd *user = user_home ? NULL : getpwuid(geteuid());
        if (!user_home && !user)
            return fail_input(err, "set %s or HOME", own);
        path_format(out, "%s/%s/sandlot", user ? user->pw_dir : user_home, fallback);
    }

    auto_free char *printable = must(strdup(out));
    text_make_printable(printable);
    if (!*out || strlen(out) > PATH_MAX / 4 || !text_equal(out, printable))
        return fail_input(err, "%s must be a path of at most %d bytes of printable UTF-8", own,
                          PATH_MAX / 4);
    return 0;
}

static bool is_same_folder(const char *a, const char *b)
{
    struct stat one, other;
    return stat(a, &one) == 0 && stat(b, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

/* A login stays in force, since on the host's server the same name is another sandbox. */
static bool gives_way_to_hosts(const struct home *home)
{
    const struct passwd *root = geteuid() == 0 && !variable("SANDLOT_HOME") ? getpwuid(0) : NULL;
    return root && text_equal(home->state, PATH("%s/" DATA_FOLDER "/sandlot", root->pw_dir)) &&
           !file_exists(HOME_LOGIN(home));
}

int home_locate(struct home *ret, struct error *err)
{
    if (locate("SANDLOT_HOME", "XDG_DATA_HOME", DATA_FOLDER, ret->state, err) < 0)
        return -1;
    ret->is_hosts = service_is_set_up() &&
                    (is_same_folder(ret->state, SERVICE_HOME) || gives_way_to_hosts(ret));
    ret->is_run_by_init = ret->is_hosts && service_can_run();
    if (ret->is_hosts)
        TEXT_COPY(ret->state, SERVICE_HOME);
    if (ret->is_hosts && !variable("SANDLOT_CACHE")) {
        TEXT_COPY(ret->cache, SERVICE_CACHE);
        return 0;
    }
    return locate("SANDLOT_CACHE", "XDG_CACHE_HOME", ".cache", ret->cache, err);
}

int home_create(const struct home *home, struct error *err)
{
    const char *folders[] = {home->state, HOME_SESSIONS(home), HOME_LAYERS(home), HOME_IMAGES(home),
                             home->cache};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (dir_create(folders[i], 0700) < 0)
            return fail_internal(err, "create %s: %m", folders[i]);
    return 0;
}

/*
 * Two bytes of one file are locked, with POSIX locks since those name their holder: the first for
 * the daemon's whole life, the second while the URL in the file is its own.
 */
enum {
    ALIVE,
    SERVING
};

static struct flock lock_on(off_t byte, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

int home_lock_daemon(const struct home *home, struct error *err)
{
    const char *path = PATH("%s/daemon.lock", home->state);
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_internal(err, "open %s: %m", path);
    struct flock lock = lock_on(ALIVE, F_WRLCK);
    if (fcntl(fd, F_SETLK, &lock) == 0)
        return fd_take(&fd);
    if (errno == EAGAIN || errno == EACCES)
        return fail(err, 409, "conflict", "a daemon already serves %s; `sandlot shutdown` ends it",
                    home->state);
    return fail_internal(err, "lock %s: %m", path);
}

int home_announce_url(int lock_fd, const char *url, struct error *err)
{
    struct flock lock = lock_on(SERVING, *url ? F_WRLCK : F_UNLCK);
    if (io_write_at(lock_fd, bytes_of(url, strlen(url) + 1), 0) < 0 ||
        fcntl(lock_fd, F_SETLK, &lock) < 0)
        return fail_internal(err, "record the daemon's address: %m");
    return 0;
}

bool home_find_daemon(const struct home *home, struct daemon_address *ret)
{
    auto_fd fd = open(PATH("%s/daemon.lock", home->state), O_RDONLY | O_CLOEXEC);
    struct flock alive = lock_on(ALIVE, F_RDLCK), serving = lock_on(SERVING, F_RDLCK);
    if (fd < 0 || fcntl(fd, F_GETLK, &alive) < 0 || alive.l_type == F_UNLCK)
        return false;
    *ret = (struct daemon_address){.pid = alive.l_pid};
    if (fcntl(fd, F_GETLK, &serving) == 0 && serving.l_type != F_UNLCK &&
        read(fd, ret->url, sizeof ret->url - 1) < 0)
        ret->url[0] = '\0';
    return true;
}
