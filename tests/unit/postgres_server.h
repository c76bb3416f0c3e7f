/* A PostgreSQL of the test's own, on a Unix socket. Its defaults are the least helpful ones. */
#pragma once

#include "unit.h"

#include <glob.h>
#include <libgen.h>
#include <signal.h>

#include "base/process.h"

static struct {
    char programs[PATH_MAX], folder[PATH_MAX], url[PATH_MAX];
    pid_t pid;
} postgres;

static bool postgres_find(void)
{
    char path[PATH_MAX];
    CLEANUP(globfree) glob_t found = {0};
    if (glob("/usr/lib/postgresql/*/bin/initdb", 0, NULL, &found) == 0)
        TEXT_COPY(path, found.gl_pathv[found.gl_pathc - 1]);
    else if (!process_find("initdb", path))
        return false;
    return TEXT_COPY(postgres.programs, dirname(path));
}

/* It refuses to run as root, and must not outlive a test that crashes. */
static pid_t postgres_spawn(const char *program, const char *const *args)
{
    char setpriv[PATH_MAX];
    assert_true(process_find("setpriv", setpriv));
    auto_strings argv = {0};
    strings_add(&argv, setpriv);
    strings_add(&argv, "--pdeathsig=QUIT");
    if (getuid() == 0) {
        strings_add(&argv, "--reuid=65534");
        strings_add(&argv, "--regid=65534");
        strings_add(&argv, "--clear-groups");
    }
    strings_printf(&argv, "%s/%s", postgres.programs, program);
    for (; *args; args++)
        strings_add(&argv, *args);
    struct error err;
    struct process_spec spec = {setpriv, (const char *const *)argv.items,
                                .fds = (int[]){-1, -1, STDERR_FILENO}, .fd_count = 3};
    assert_ok(chdir("/"));
    pid_t pid = process_start(&spec, &err);
    check(pid > 0, "%s", err.message);
    return pid;
}

#define POSTGRES_SPAWN(program, ...) postgres_spawn(program, (const char *[]){__VA_ARGS__, NULL})

static void postgres_start(void)
{
    postgres.pid =
        POSTGRES_SPAWN("postgres", "-D", postgres.folder, "-k", postgres.folder, "-F",
                       "--listen_addresses=", "--log_min_messages=panic",
                       "--synchronous_commit=off", "--default_transaction_isolation=serializable");
    for (int64_t deadline = deadline_in(60000);
         exit_code_of(POSTGRES_SPAWN("pg_isready", "-d", postgres.url)) != 0; sleep_ms(20))
        check(monotonic_ms() < deadline, "PostgreSQL did not start");
}

static void postgres_stop(void)
{
    assert_ok(kill(postgres.pid, SIGINT));
    assert_ok(exit_code_of(postgres.pid));
}

static int postgres_set_up(void **state)
{
    /* Not in TMPDIR, which another user may not reach, or be too long for a socket. */
    TEXT_COPY(postgres.folder, "/tmp/sandlot-postgres-XXXXXX");
    assert_non_null(mkdtemp(postgres.folder));
    if (getuid() == 0)
        assert_ok(chown(postgres.folder, 65534, 65534));
    path_format(postgres.url, "postgres://test@/postgres?host=%s", postgres.folder);
    assert_ok(exit_code_of(POSTGRES_SPAWN(
        "initdb", "--no-sync", "--username=test", "--auth=trust", "--encoding=UTF8",
        "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en", postgres.folder)));
    postgres_start();
    return 0;
}

static int postgres_tear_down(void **state)
{
    postgres_stop();
    return dir_remove(postgres.folder);
}

static const char *postgres_empty_database(void)
{
    static const char sql[] =
        "SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public";
    assert_ok(exit_code_of(POSTGRES_SPAWN("psql", "-X", "-c", sql, postgres.url)));
    return postgres.url;
}
