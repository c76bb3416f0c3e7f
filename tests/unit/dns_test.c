#include "unit.h"

#include <arpa/nameser.h>

#include "gateway/dns.h"
#include "gateway/names.h"
#include "wire/network.h"

#define HEAD "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define QUESTION "\1X\4test\0\0\1\0\1"

static void a_query_yields_its_normalised_name(void **state)
{
    struct dns_query query;
    assert_ok(dns_parse_query(BYTES(HEAD QUESTION "more records"), &query));
    assert_string_equal(query.name, "x.test");
    assert_int_equal(query.type, ns_t_a);

    auto_buf response = {0};
    dns_add_response(&response, &query, ns_r_noerror, BYTES("\xc6\x33\x64\1"));
    assert_bytes(buf_bytes(&response), BYTES("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" QUESTION
                                             "\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\xc6\x33\x64\1"));
}

static void an_odd_label_yields_no_name(void **state)
{
    static const struct bytes queries[] = {
        BYTES_INIT(HEAD "\6x.test\0\0\1\0\1"),
        BYTES_INIT(HEAD "\2x\0\4test\0\0\1\0\1"),
        BYTES_INIT(HEAD "\1*\4test\0\0\1\0\1"),
        BYTES_INIT(HEAD "\0\0\1\0\1"),
    };
    for (EACH(message, queries)) {
        struct dns_query query;
        assert_ok(dns_parse_query(*message, &query));
        assert_string_equal(query.name, "");
    }
}

static void what_is_no_plain_query_is_refused(void **state)
{
    static const struct {
        struct bytes message;
        int result;
    } cases[] = {
        {BYTES_INIT("\x12\x34\x81\0\0\1\0\0\0\0\0\0" QUESTION), -1},
        {BYTES_INIT("\x12\x34\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION), ns_r_formerr},
        {BYTES_INIT(HEAD "\xc0\x0c\0\1\0\1"), ns_r_formerr},
        {BYTES_INIT("\x12\x34\x28\0\0\1\0\0\0\0\0\0" QUESTION), ns_r_notimpl},
        {BYTES_INIT(HEAD "\1x\0\0\1\0\3"), ns_r_notimpl},
        {BYTES_INIT(HEAD "\1x\0\0\xfc\0\1"), ns_r_notimpl},
    };
    struct dns_query query;
    for (EACH(it, cases))
        assert_int_equal(dns_parse_query(it->message, &query), it->result);
    for (size_t len = 0; len < sizeof(HEAD QUESTION) - 1; len++) {
        auto_free uint8_t *cut = exact_copy(HEAD QUESTION, len);
        assert_int_not_equal(dns_parse_query(bytes_of(cut, len), &query), 0);
    }
}

static void a_relayed_response_gets_the_guests_id_and_spelling(void **state)
{
    struct dns_query query;
    auto_buf whole = {0};
    auto_buf cut = {0};
    assert_ok(dns_parse_query(BYTES(HEAD QUESTION), &query));
    dns_add_relayed(&whole, &query, BYTES("id0123456789\1x\4test\0\0\1\0\1records"));
    assert_bytes(buf_bytes(&whole), BYTES("\x12\x34"
                                          "0123456789" QUESTION "records"));
    dns_add_relayed(&cut, &query, BYTES("id0123456789"));
    assert_int_equal(cut.data[3] & 15, ns_r_servfail);
}

static void an_address_is_remembered_for_each_name_that_got_it(void **state)
{
    const uint32_t shared = IPV4(198, 51, 100, 1);
    char name[HOST_NAME_SIZE];
    names_note("a.test", shared);
    names_note("b.test", shared);
    names_find(shared, name);
    assert_string_equal(name, "b.test");
    assert_true(names_gave("a.test", shared));
    assert_false(names_gave("c.test", shared));
    assert_false(names_gave("a.test", shared + 1));
}

static void a_stand_in_never_leads_to_another_name(void **state)
{
    char name[HOST_NAME_SIZE];
    uint32_t kept = names_stand_in("kept.test"), dropped = names_stand_in("dropped.test");
    /* As a resolver outside might answer. */
    names_note("thief.test", kept);
    for (int i = 0; i < 5000; i++) {
        assert_int_not_equal(names_stand_in(PATH("n%d.test", i)), kept);
        if (i % 1000 == 0)
            assert_int_equal(names_stand_in("kept.test"), kept);
    }
    names_find(kept, name);
    assert_string_equal(name, "kept.test");
    names_find(dropped, name);
    assert_string_equal(name, "");
}

RUN_TESTS(TEST(a_query_yields_its_normalised_name), TEST(an_odd_label_yields_no_name),
          TEST(what_is_no_plain_query_is_refused),
          TEST(a_relayed_response_gets_the_guests_id_and_spelling),
          TEST(an_address_is_remembered_for_each_name_that_got_it),
          TEST(a_stand_in_never_leads_to_another_name))
