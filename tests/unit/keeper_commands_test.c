/* The test plays both the agent and the daemon of a keeper that has one command starting. */
#include "unit.h"

#include <sys/socket.h>

#include "keeper/channel.h"
#include "keeper/commands.h"
#include "keeper/record.h"

#define OUTPUT_LIMIT (64 * KIB)

static struct machine machine;
static struct keeper keeper;
static struct frame_reader agent, daemon_end, keeper_end;
static uint32_t channel;
static pthread_t starter;
static struct error err;

static void *start_command(void *unused)
{
    auto_json *request = JSON("{ss s[s] s{}}", "id", "cmd", "argv", "true", "description");
    struct error refusal;
    if (commands_run(&keeper, &keeper_end, request, &refusal) < 0)
        link_send_error(&keeper_end, &refusal);
    return NULL;
}

static bool receive_on(uint32_t on, uint8_t type, struct bytes payload)
{
    HOLD(&keeper.lock);
    return channel_receive(&keeper, &(struct frame){type, on, payload});
}

static bool receive(uint8_t type, struct bytes payload)
{
    return receive_on(channel, type, payload);
}

static int set_up(void **state)
{
    assert_ok(scratch_enter(state));
    auto_fd dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    check(dir >= 0 && dup2(dir, KEEPER_FD_DIR) >= 0, "open the folder: %m");
    if (dir == KEEPER_FD_DIR)
        fd_take(&dir);

    keeper = (struct keeper){.machine = &machine,
                             .wake_fd = -1,
                             .output_limit = OUTPUT_LIMIT,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    agent = daemon_end = keeper_end = link_over(-1);
    assert_ok(io_socket_pair(&machine.agent.fd, &agent.fd));
    assert_ok(io_socket_pair(&keeper_end.fd, &daemon_end.fd));
    assert_ok(thread_start(start_command, NULL, &starter));
    struct frame frame;
    assert_ok(frame_receive(&agent, &frame, SOON));
    assert_int_equal(frame.type, AGENT_RUN);
    channel = frame.channel;
    return 0;
}

static int tear_down(void **state)
{
    /* One of these ends the command, whichever phase it is in. */
    receive(AGENT_FAILED, BYTES(""));
    receive(AGENT_EXITED, BYTES("\0\0\0\0"));
    shutdown(daemon_end.fd, SHUT_WR);
    pthread_join(starter, NULL);
    link_close(&daemon_end);
    link_close(&keeper_end);
    link_close(&agent);
    fd_drop(&machine.agent.fd);
    buf_free(&keeper.to_agent);
    close(KEEPER_FD_DIR);
    return scratch_leave(state);
}

static void let_it_run(void)
{
    assert_true(receive(AGENT_DONE, BYTES("")));
    auto_json *answer = link_receive(&daemon_end, SOON, &err);
    assert_non_null(answer);
}

static void only_an_answer_may_come_first(void **state)
{
    for (int type = 0; type <= UINT8_MAX; type++)
        if (type != AGENT_DONE && type != AGENT_FAILED)
            check(!receive((uint8_t)type, BYTES("\0\0\0\0")), "took type %d", type);
    assert_false(receive_on(channel + 1, AGENT_DONE, BYTES("")));
    assert_false(receive_on(0, AGENT_DONE, BYTES("")));
}

static void a_refusal_is_printable_and_leaves_no_record(void **state)
{
    assert_true(receive(AGENT_FAILED, BYTES("\0\0\0\1no\x1b[2J\xff%s\0")));
    assert_null(link_receive(&daemon_end, SOON, &err));
    assert_string_equal(err.code, "executable_not_found");
    assert_string_equal(err.message, "no?[2J?%s");
    assert_false(file_exists("cmd"));
    assert_false(receive(AGENT_DONE, BYTES("")));
}

static void a_refusal_without_its_terminator_is_not_quoted(void **state)
{
    assert_true(receive(AGENT_FAILED, BYTES("\0\0\0\1endless")));
    assert_null(link_receive(&daemon_end, SOON, &err));
    assert_int_equal(err.status, 400);
    assert_null(strstr(err.message, "endless"));
}

static void lies_about_a_running_command_are_refused(void **state)
{
    let_it_run();
    for (int type = 0; type <= UINT8_MAX; type++)
        if (type != AGENT_STDOUT && type != AGENT_STDERR && type != AGENT_STDIN_BROKEN)
            check(!receive((uint8_t)type, BYTES("\0\0\0")), "took type %d", type);
    assert_false(receive(AGENT_STDIN_TAKEN, BYTES("\0\0\0\1")));
    assert_false(receive(AGENT_STDIN_TAKEN, BYTES("\xff\xff\xff\xff")));
    assert_false(receive(AGENT_EXITED, BYTES("\0\0\1\0")));

    assert_true(receive(AGENT_EXITED, BYTES("\0\0\0\xff")));
    assert_false(receive(AGENT_EXITED, BYTES("\0\0\0\0")));
    assert_false(receive(AGENT_STDOUT, BYTES("late")));
    CLEANUP(record_close) struct record_reader record = RECORD_READER_INIT;
    assert_ok(record_open("cmd", &record));
    assert_true(record.status.exited);
    assert_int_equal(record.status.exit_code, 255);
    struct frame frame;
    assert_int_equal(record_read(&record, &frame), 0);
}

static void check_flood_is_cut(size_t frame_len, int64_t count)
{
    auto_buf payload = {0};
    add_repeated(&payload, 'x', frame_len);
    let_it_run();
    while (count-- > 0)
        assert_true(receive(AGENT_STDOUT, buf_bytes(&payload)));
    assert_true(receive(AGENT_EXITED, BYTES("\0\0\0\0")));

    CLEANUP(record_close) struct record_reader record = RECORD_READER_INIT;
    assert_ok(record_open("cmd", &record));
    assert_true(record.status.exited && record.status.truncated);
    auto_buf content = {0};
    assert_ok(file_read("cmd", OUTPUT_LIMIT + 200, &content));
    assert_non_null(memmem(content.data, content.len, "output-limit", strlen("output-limit")));
}

static void a_flood_is_cut_but_still_gets_credit(void **state)
{
    check_flood_is_cut(KIB, AGENT_WINDOW / KIB);
    struct frame frame;
    assert_ok(frame_receive(&agent, &frame, SOON));
    assert_int_equal(frame.type, AGENT_CREDIT);
    assert_int_equal(frame.channel, channel);
}

static void empty_frames_count_towards_the_limit(void **state)
{
    check_flood_is_cut(0, 2 * OUTPUT_LIMIT / FRAME_HEADER_SIZE);
}

static void each_frame_costs_a_rest(void **state)
{
    enum {
        FRAMES = 4000,
        FRAME_NS = 10000,
        BURST_NS = 10000000
    };
    let_it_run();
    auto_buf frames = {0};
    for (int i = 0; i < FRAMES; i++)
        frame_append(&frames, AGENT_STDIN_BROKEN, channel, BYTES(""));
    assert_ok(io_write_all(agent.fd, buf_bytes(&frames), SOON));
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    HOLD(&keeper.lock);
    assert_int_equal(intake_read(&keeper), GOES_ON);
    frame_reader_free(&machine.agent);
    assert_true(keeper.pace.paid_until_ns >= began_ns - BURST_NS + (int64_t)FRAMES * FRAME_NS);
}

#define TEST_KEEPER(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

RUN_TESTS(TEST_KEEPER(only_an_answer_may_come_first),
          TEST_KEEPER(a_refusal_is_printable_and_leaves_no_record),
          TEST_KEEPER(a_refusal_without_its_terminator_is_not_quoted),
          TEST_KEEPER(lies_about_a_running_command_are_refused),
          TEST_KEEPER(a_flood_is_cut_but_still_gets_credit),
          TEST_KEEPER(empty_frames_count_towards_the_limit), TEST_KEEPER(each_frame_costs_a_rest))
