#include "unit.h"

#include "keeper/record.h"

#define auto_record CLEANUP(record_close) struct record_reader

/* Records outlive upgrades, so their bytes are spelled out. */
#define HEAD "SLC1\3\xff\1\2\3\4\5\6\0\0\0\7{\"a\":1}"
#define OUTPUT "\2\0\0\2\0\0\0\0hi"

static void the_layout_of_a_record(void **state)
{
    auto_json *description = parse_json("{'a':1}");
    struct record_writer writer;
    assert_ok(record_create(AT_FDCWD, "cmd", description, &writer));
    assert_ok(record_append(&writer, RECORD_STDERR, BYTES("hi")));
    assert_ok(record_set_status(&writer, &(struct record_status){true, true, 255, 0x010203040506}));
    fd_drop(&writer.fd);
    assert_errno(record_create(AT_FDCWD, "cmd", description, &writer), EEXIST);
    assert_true(file_holds("cmd", BYTES(HEAD OUTPUT)));

    auto_record reader = RECORD_READER_INIT;
    assert_ok(record_open("cmd", &reader));
    assert_json(reader.description, "{'a':1}");
    assert_true(reader.status.exited && reader.status.truncated);
    assert_int_equal(reader.status.exit_code, 255);
    assert_int_equal(reader.status.duration_ms, 0x010203040506);
}

static void a_reader_follows_the_writer(void **state)
{
    auto_json *description = json_object();
    struct record_writer writer;
    auto_record reader = RECORD_READER_INIT;
    struct frame frame;
    assert_ok(record_create(AT_FDCWD, "cmd", description, &writer));
    assert_ok(record_open("cmd", &reader));
    assert_int_equal(record_read(&reader, &frame), 0);
    assert_false(reader.status.exited);

    auto_buf large = {0};
    add_repeated(&large, 'x', 200 * KIB);
    assert_ok(record_append(&writer, RECORD_STDOUT, buf_bytes(&large)));
    assert_ok(record_set_status(&writer, &(struct record_status){.exited = true, .exit_code = 3}));
    fd_drop(&writer.fd);
    assert_ok(record_refresh_status(&reader));
    assert_true(reader.status.exited && !reader.status.truncated);
    assert_int_equal(record_read(&reader, &frame), 1);
    assert_int_equal(frame.type, RECORD_STDOUT);
    assert_bytes(frame.payload, buf_bytes(&large));
    assert_int_equal(record_read(&reader, &frame), 0);
}

static void half_a_record_yields_nothing_until_it_is_whole(void **state)
{
    struct bytes whole = BYTES(HEAD OUTPUT);
    for (size_t len = 0; len < whole.len; len++) {
        put_file("cmd", bytes_of(whole.at, len));
        auto_record reader = RECORD_READER_INIT;
        if (len < sizeof HEAD - 1) {
            assert_errno(record_open("cmd", &reader), EBADMSG);
            continue;
        }
        struct frame frame;
        assert_ok(record_open("cmd", &reader));
        assert_int_equal(record_read(&reader, &frame), 0);
        put_file("cmd", whole);
        assert_int_equal(record_read(&reader, &frame), 1);
        assert_bytes(frame.payload, BYTES("hi"));
    }
}

static void other_files_are_refused(void **state)
{
    static const struct bytes cases[] = {
        BYTES_INIT("SLC2\0\0\0\0\0\0\0\0\0\0\0\2{}"),
        BYTES_INIT("SLC1\0\0\0\0\0\0\0\0\0\0\0\2[]"),
        BYTES_INIT("SLC1\0\0\0\0\0\0\0\0\xff\xff\xff\xff{}"),
    };
    auto_record reader = RECORD_READER_INIT;
    assert_errno(record_open("cmd", &reader), ENOENT);
    for (EACH(it, cases)) {
        put_file("cmd", *it);
        assert_errno(record_open("cmd", &reader), EBADMSG);
    }
}

RUN_TESTS(TEST_IN_SCRATCH(the_layout_of_a_record), TEST_IN_SCRATCH(a_reader_follows_the_writer),
          TEST_IN_SCRATCH(half_a_record_yields_nothing_until_it_is_whole),
          TEST_IN_SCRATCH(other_files_are_refused))
