#include "unit.h"

#include "wire/agent.h"
#include "wire/frame.h"

#define auto_reader CLEANUP(reader_close) struct frame_reader

static void reader_close(struct frame_reader *reader)
{
    fd_drop(&reader->fd);
    frame_reader_free(reader);
}

static struct frame_reader reader_open(size_t payload_max, int *ret_peer)
{
    struct frame_reader reader = {.payload_max = payload_max};
    assert_ok(io_socket_pair(&reader.fd, ret_peer));
    return reader;
}

static void the_layout_of_a_frame(void **state)
{
    auto_buf out = {0};
    frame_append(&out, 0xfe, 0x01020304, BYTES("hi"));
    assert_bytes(buf_bytes(&out), BYTES("\xfe\0\0\2\1\2\3\4hi"));
}

static void frames_survive_any_split(void **state)
{
    static const struct frame frames[] = {
        {1, 0, BYTES_INIT("first")}, {255, UINT32_MAX, {0}}, {3, 7, BYTES_INIT("\0\xff")}};
    auto_buf stream = {0};
    for (EACH(it, frames))
        frame_append(&stream, it->type, it->channel, it->payload);

    for (size_t piece = 1; piece <= stream.len; piece++) {
        auto_fd peer = -1;
        auto_reader reader = reader_open(5, &peer);
        size_t count = 0;
        struct bytes rest = buf_bytes(&stream), part;
        while (rest.len > 0 && bytes_take(&rest, MIN(piece, rest.len), &part)) {
            assert_ok(io_write_all(peer, part, SOON));
            assert_int_equal(frame_fill(&reader, SOON), part.len);
            for (struct frame frame; frame_next(&reader, &frame) > 0; count++) {
                assert_int_equal(frame.type, frames[count].type);
                assert_int_equal(frame.channel, frames[count].channel);
                assert_bytes(frame.payload, frames[count].payload);
            }
        }
        assert_int_equal(count, ARRAY_LEN(frames));
    }
}

static void an_oversize_frame_is_refused_by_its_header(void **state)
{
    auto_fd peer = -1;
    auto_reader reader = reader_open(5, &peer);
    struct frame frame;
    assert_ok(io_write_all(peer, BYTES("\1\0\0\6\0\0\0\0"), SOON));
    assert_errno(frame_receive(&reader, &frame, SOON), EMSGSIZE);

    auto_free void *large = must(calloc(1, FRAME_PAYLOAD_MAX + 1));
    assert_errno(frame_send(peer, 1, 0, bytes_of(large, FRAME_PAYLOAD_MAX + 1), SOON), EMSGSIZE);
}

static void half_a_frame_is_never_delivered(void **state)
{
    struct bytes whole = BYTES("\1\0\0\2\0\0\0\0hi");
    for (size_t len = 0; len < whole.len; len++) {
        auto_fd peer = -1;
        auto_reader reader = reader_open(5, &peer);
        struct frame frame;
        assert_ok(io_write_all(peer, bytes_of(whole.at, len), SOON));
        assert_errno(frame_receive(&reader, &frame, deadline_in(0)), ETIMEDOUT);
        fd_drop(&peer);
        assert_errno(frame_receive(&reader, &frame, SOON), ECONNRESET);
    }
}

static struct buf encode_run(char **argv, char **env)
{
    struct buf out = {0};
    agent_run_encode(
        &(struct agent_run){UINT32_MAX, 1, 2, 3, 1000, 1001, "user", "/a b", argv, env}, &out);
    return out;
}

static bool run_decodes(const void *data, size_t len)
{
    auto_free uint8_t *copy = exact_copy(data, len);
    struct agent_run run = {0};
    bool decoded = agent_run_decode(bytes_of(copy, len), &run);
    agent_run_free(&run);
    return decoded;
}

static void a_run_comes_back_the_same(void **state)
{
    auto_buf encoded = encode_run((char *[]){"sh", "", "é\n", NULL}, (char *[]){"A=b=c", NULL});
    struct agent_run run;
    check(agent_run_decode(buf_bytes(&encoded), &run), "not decoded");
    char **argv = run.argv, **env = run.env;
    assert_int_equal(run.timeout_ms, UINT32_MAX);
    assert_int_equal(run.attach_stdin, 1);
    assert_int_equal(run.is_tool, 2);
    assert_int_equal(run.terminal_size, 3);
    assert_int_equal(run.uid, 1000);
    assert_int_equal(run.gid, 1001);
    assert_string_equal(run.user, "user");
    assert_string_equal(run.cwd, "/a b");
    assert_string_equal(argv[0], "sh");
    assert_string_equal(argv[1], "");
    assert_string_equal(argv[2], "é\n");
    assert_null(argv[3]);
    assert_string_equal(env[0], "A=b=c");
    assert_null(env[1]);
    agent_run_free(&run);
}

static void a_run_must_have_its_exact_length(void **state)
{
    auto_buf encoded = encode_run((char *[]){"sh", "", NULL}, (char *[]){"A=b", "C=", NULL});
    for (size_t len = 0; len <= encoded.len + 1; len++)
        check(run_decodes(encoded.data, len) == (len == encoded.len), "length %zu", len);
}

static void a_run_needs_a_program_and_honest_counts(void **state)
{
    auto_buf no_program = encode_run(NULL, NULL);
    assert_false(run_decodes(no_program.data, no_program.len));
    auto_buf encoded = encode_run((char *[]){"sh", NULL}, NULL);
    assert_true(run_decodes(encoded.data, encoded.len));
    memset(encoded.data + encoded.len - 4, 0xff, 4);
    assert_false(run_decodes(encoded.data, encoded.len));
}

RUN_TESTS(TEST(the_layout_of_a_frame), TEST(frames_survive_any_split),
          TEST(an_oversize_frame_is_refused_by_its_header), TEST(half_a_frame_is_never_delivered),
          TEST(a_run_comes_back_the_same), TEST(a_run_must_have_its_exact_length),
          TEST(a_run_needs_a_program_and_honest_counts))
