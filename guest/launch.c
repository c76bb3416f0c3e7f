#include "launch.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

enum {
    CONTROL_FD = 3,
    NULL_FD = 4
};

/* Returns the negated errno on failure. */
static long system_call(long number, long a, long b, long c, long d)
{
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}

#define CALL(name, a, b, c) system_call(SYS_##name, (long)(a), (long)(b), (long)(c), 0)

static _Noreturn void give_up(struct launch *launch, long result)
{
    launch->cause = (int)-result;
    for (;;)
        CALL(exit, 127, 0, 0);
}

static void check(struct launch *launch, long result)
{
    if (result < 0)
        give_up(launch, result);
}

/* Reads one line of /etc/group: name, password, id and members. */
static bool group_has_member(char *line, const char *user, gid_t *ret_gid)
{
    strsep(&line, ":");
    strsep(&line, ":");
    const char *id = strsep(&line, ":");
    if (!line || !*id || id[strspn(id, "0123456789")])
        return false;
    for (*ret_gid = 0; *id; id++)
        *ret_gid = *ret_gid * 10 + (gid_t)(*id - '0');
    for (const char *member; (member = strsep(&line, ","));)
        if (strcmp(member, user) == 0)
            return true;
    return false;
}

/* The file is read for each command, so that `usermod -aG` holds from the next one on. */
static void become_user(struct launch *launch)
{
    const struct agent_run *run = &launch->run;
    long fd = CALL(open, "/etc/group", O_RDONLY | O_CLOEXEC, 0);
    long len = CALL(read, fd, launch->group_file, sizeof launch->group_file - 1);
    launch->group_file[MAX(len, 0)] = '\0';

    size_t count = 0;
    launch->groups[count++] = run->gid;
    char *rest = launch->group_file;
    for (char *hit; count < LAUNCH_GROUPS_MAX && rest && (hit = strstr(rest, run->user));) {
        char *previous_end = memrchr(rest, '\n', (size_t)(hit - rest));
        rest = previous_end ? previous_end + 1 : rest;
        count += group_has_member(strsep(&rest, "\n"), run->user, &launch->groups[count]);
    }
    check(launch, CALL(setgroups, count, launch->groups, 0));
    check(launch, CALL(setgid, run->gid, 0, 0));
    check(launch, CALL(setuid, run->uid, 0, 0));
}

/* Like a shell, it takes a program that the kernel does not know for a shell script. */
static long try_program(const struct agent_run *run, const char *path)
{
    long result = CALL(execve, path, run->argv, run->env);
    if (result == -ENOEXEC) {
        run->argv[-1] = "sh";
        run->argv[0] = (char *)path;
        CALL(execve, "/bin/sh", run->argv - 1, run->env);
    }
    return result;
}

static long search_path(struct launch *launch, const char *name)
{
    const char *folders = "/usr/local/bin:/usr/bin:/bin";
    for (char **variable = launch->run.env; *variable; variable++)
        if (strncmp(*variable, "PATH=", strlen("PATH=")) == 0)
            folders = *variable + strlen("PATH=");

    long worst = -ENOENT;
    size_t name_size = strlen(name) + 1;
    for (const char *end; folders; folders = *end ? end + 1 : NULL) {
        end = strchrnul(folders, ':');
        size_t len = (size_t)(end - folders);
        if (len + 1 + name_size > sizeof launch->path)
            continue;
        char *to = mempcpy(launch->path, folders, len);
        memcpy(mempcpy(to, "/", MIN(len, 1)), name, name_size);
        /* Much cheaper than an exec that fails. A folder that is closed to us is passed over. */
        if (CALL(access, launch->path, F_OK, 0) < 0)
            continue;
        worst = try_program(&launch->run, launch->path);
        if (worst != -EACCES)
            break;
    }
    return worst;
}

static void take_descriptors(const struct launch *launch)
{
    /* The agent's own stdin is /dev/null. */
    long null = CALL(dup, STDIN_FILENO, 0, 0);
    for (int i = 0; i < 3; i++) {
        CALL(dup2, launch->stdio[i], i, 0);
        /* The command's user must be able to open /dev/stdout and the others again. */
        CALL(fchmod, i, 0666, 0);
    }
    CALL(dup3, launch->control_fd, CONTROL_FD, O_CLOEXEC);
    CALL(dup3, null, NULL_FD, O_CLOEXEC);
    CALL(close_range, NULL_FD + 1, ~0U, 0);
}

/* We lead a session that has no terminal, so opening one makes it ours. */
static void take_terminal(struct launch *launch)
{
    long fd = CALL(open, launch->terminal, O_RDWR | O_CLOEXEC, 0);
    check(launch, fd);
    for (int i = 0; i < 3; i++)
        CALL(dup2, fd, i, 0);
}

static _Noreturn void become_command(struct launch *launch)
{
    take_descriptors(launch);
    CALL(setsid, 0, 0, 0);
    uint64_t no_signals = 0;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&no_signals, 0, sizeof no_signals);
    char go;
    if (CALL(read, CONTROL_FD, &go, 1) != 1)
        give_up(launch, -ECANCELED);

    const struct agent_run *run = &launch->run;
    launch->step = LAUNCH_TERMINAL;
    if (run->terminal_size)
        take_terminal(launch);
    launch->step = LAUNCH_USER;
    become_user(launch);
    launch->step = LAUNCH_DIRECTORY;
    check(launch, CALL(chdir, run->cwd, 0, 0));
    if (!run->attach_stdin)
        CALL(dup2, NULL_FD, STDIN_FILENO, 0);
    launch->step = LAUNCH_PROGRAM;
    if (run->is_tool)
        give_up(launch, CALL(execve, "/proc/self/exe", run->argv, run->env));
    const char *name = run->argv[0];
    give_up(launch, strchr(name, '/') ? try_program(run, name) : search_path(launch, name));
}

pid_t launch_clone(struct launch *launch, int cgroup_fd)
{
    struct clone_args arguments = {
        .flags = CLONE_VM | CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)launch->stack,
        .stack_size = sizeof launch->stack,
        .cgroup = (uint64_t)cgroup_fd,
    };
    /* libc has no clone3. The child wakes on its own stack, so it cannot return from here. */
    long result = SYS_clone3;
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "mov %%rbx, %%rdi\n"
                     "call *%%rdx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof arguments), "d"(become_command), "b"(launch)
                     : "rcx", "r11", "memory", "cc");
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : (pid_t)result;
}
