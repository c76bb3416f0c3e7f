/* Saves and restores, against a QEMU whose lines are written in advance. */
#include "unit.h"

#include <poll.h>

#include "base/thread.h"
#include "engine/machine.h"

#define DONE "{\"return\": {}}\r\n"
#define GREETING "{\"QMP\": {\"version\": {}, \"capabilities\": [\"oob\"]}}\r\n"
#define REFUSAL "{\"error\": {\"class\": \"GenericError\", \"desc\": \"it is blocked\"}}\r\n"
#define STOPPED "{\"event\": \"STOP\"}\r\n"
#define STATUS(name) "{\"data\": {\"status\": \"" name "\"}, \"event\": \"MIGRATION\"}\r\n"

/* Each answers the three commands that come before the migration's own. */
#define BEFORE_SAVE DONE DONE STOPPED DONE
#define BEFORE_RESTORE GREETING DONE DONE DONE

struct qemu {
    struct machine machine;
    int control;
};

static void qemu_free(struct qemu *qemu)
{
    fd_drop(&qemu->control);
    fd_drop(&qemu->machine.control_fd);
    buf_free(&qemu->machine.control_input);
}

#define auto_qemu CLEANUP(qemu_free) struct qemu

/* As long as nobody reads the commands, it holds the stream that came with one. */
static struct qemu qemu_saying(const char *lines)
{
    struct qemu qemu = {0};
    assert_ok(io_socket_pair(&qemu.machine.control_fd, &qemu.control));
    assert_ok(io_write_all(qemu.control, bytes_of_text(lines), SOON));
    return qemu;
}

static void *write_state(void *argument)
{
    const struct qemu *qemu = argument;
    auto_fd stream = -1;
    for (char command[KIB]; stream < 0 && io_wait(qemu->control, POLLIN, SOON) == 0;)
        io_receive_fd(qemu->control, command, sizeof command, &stream);
    io_write_all(stream, BYTES("state"), SOON);
    return NULL;
}

static void a_migration_may_end_before_or_after_its_reply(void **state)
{
    static const char *const endings[] = {
        DONE STATUS("setup") STOPPED STATUS("completed"),
        STATUS("setup") STATUS("completed") DONE,
    };
    for (EACH(ending, endings)) {
        struct error err;
        pthread_t thread;
        auto_buf saved = {0};
        auto_qemu source = qemu_saying(PATH(BEFORE_SAVE "%s" REFUSAL, *ending));
        assert_ok(thread_start(write_state, &source, &thread));
        assert_ok(engine_qemu_emulated.save(&source.machine, &saved, &err));
        pthread_join(thread, NULL);
        assert_bytes(buf_bytes(&saved), BYTES("state"));
        /* The next command gets its own reply, and not the migration's. */
        assert_int_equal(engine_qemu_emulated.resume(&source.machine, &err), -1);
        assert_contains(err.message, "it is blocked");

        auto_qemu clone = qemu_saying(PATH(BEFORE_RESTORE "%s", *ending));
        assert_ok(engine_qemu_emulated.restore(&clone.machine, buf_bytes(&saved), &err));
    }
}

static void a_refused_migration_does_not_wait_for_its_stream(void **state)
{
    struct error err;
    auto_buf saved = {0};
    auto_qemu source = qemu_saying(BEFORE_SAVE REFUSAL);
    assert_int_equal(engine_qemu_emulated.save(&source.machine, &saved, &err), -1);
    assert_contains(err.message, "migrate: QEMU says: it is blocked");

    /* More than a socket holds. */
    add_repeated(&saved, 'x', 8 * MIB);
    auto_qemu clone = qemu_saying(BEFORE_RESTORE REFUSAL);
    assert_int_equal(engine_qemu_emulated.restore(&clone.machine, buf_bytes(&saved), &err), -1);
    assert_contains(err.message, "migrate-incoming: QEMU says: it is blocked");
}

static void a_migration_may_fail_or_be_cancelled(void **state)
{
    static const char *const endings[] = {STATUS("failed"),
                                          STATUS("cancelling") STATUS("cancelled")};
    for (EACH(ending, endings)) {
        struct error err;
        auto_qemu clone = qemu_saying(PATH(BEFORE_RESTORE DONE "%s", *ending));
        assert_int_equal(engine_qemu_emulated.restore(&clone.machine, BYTES("state"), &err), -1);
        assert_contains(err.message, "could not move");
    }
}

RUN_TESTS(TEST(a_migration_may_end_before_or_after_its_reply),
          TEST(a_refused_migration_does_not_wait_for_its_stream),
          TEST(a_migration_may_fail_or_be_cancelled))
