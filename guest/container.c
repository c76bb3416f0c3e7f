#include "container.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/io.h"
#include "base/text.h"
#include "shim.h"

bool in_container;
static int64_t pretended_cpus;

void container_detect(char **argv)
{
    in_container = argv[1] && text_equal(argv[1], CONTAINER_FLAG);
    if (!in_container)
        return;
    if (argv[2])
        text_to_int(argv[2], 1, 63, &pretended_cpus);
    fcntl(CONTAINER_FD_LINK, F_SETFD, FD_CLOEXEC);
    fcntl(CONTAINER_FD_CPU_QUESTIONS, F_SETFD, FD_CLOEXEC);
}

int container_add_refusals(void)
{
    static const char *const programs[] = {"modprobe", "insmod", "rmmod", "dockerd"};
    static const char script[] =
        "#!/bin/sh\n"
        "echo \"${0##*/}: this sandbox is a container on the host's kernel; kernel modules and\" \\\n"
        "    \"Docker need isolation = microvm\" >&2\n"
        "exit 1\n";
    for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
        auto_fd fd = shim_create("/usr/local/sbin", programs[i]);
        if (fd < 0 || io_write_at(fd, bytes_of_text(script), 0) < 0 || fchmod(fd, 0755) < 0)
            return -1;
    }
    return 0;
}

int container_cpu_questions_fd(void)
{
    return pretended_cpus ? CONTAINER_FD_CPU_QUESTIONS : -1;
}

void container_answer_cpu_question(void)
{
    struct seccomp_notif question = {0};
    if (ioctl(CONTAINER_FD_CPU_QUESTIONS, SECCOMP_IOCTL_NOTIF_RECV, &question) < 0)
        return;
    uint64_t mask = (UINT64_C(1) << pretended_cpus) - 1;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the asker's memory. */
    struct iovec theirs = {(void *)question.data.args[2], sizeof mask};
    struct seccomp_notif_resp answer = {.id = question.id, .val = sizeof mask};
    /* What is wrong with the question, the kernel can say. */
    if (question.data.args[1] < sizeof mask ||
        process_vm_writev((pid_t)question.pid, &(struct iovec){&mask, sizeof mask}, 1, &theirs, 1,
                          0) < 0)
        answer =
            (struct seccomp_notif_resp){question.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(CONTAINER_FD_CPU_QUESTIONS, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
