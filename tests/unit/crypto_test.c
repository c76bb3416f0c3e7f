#include "unit.h"

#include "base/crypto.h"

static const uint8_t key[KEY_SIZE] = {1, 2, 3};

static void sha_256_known_answers(void **state)
{
    struct digest digest = digest_of(bytes_of(NULL, 0));
    assert_string_equal(digest.hex,
                        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    digest = digest_of(BYTES("abc"));
    assert_string_equal(digest.hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    auto_buf million = {0};
    add_repeated(&million, 'a', 1000000);
    put_file("million", buf_bytes(&million));
    assert_ok(digest_of_file("million", &digest));
    assert_string_equal(digest.hex,
                        "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
    assert_errno(digest_of_file("missing", &digest), ENOENT);
    assert_errno(digest_of_file(".", &digest), EISDIR);
}

static void ids(void **state)
{
    char id[ID_SIZE], other[ID_SIZE];
    id_generate("sbx_", id);
    id_generate("sbx_", other);
    assert_string_not_equal(id, other);
    assert_true(id_is_valid("sbx_", id));
    assert_false(id_is_valid("cmd_", id));
    assert_false(id_is_valid("sbx_", "sbx_"));
    assert_false(id_is_valid("sbx_", PATH("%.35s", id)));
    assert_false(id_is_valid("sbx_", PATH("%.35sA", id)));
    assert_false(id_is_valid("sbx_", PATH("%s0", id)));
    assert_false(id_is_valid("sbx_", PATH("%s/..", id)));
}

/* Test case 14 of the GCM specification, as nonce, text and tag: stored secrets have this form. */
static void aes_256_gcm_known_answer(void **state)
{
    static const uint8_t zeros[KEY_SIZE];
    struct bytes sealed = BYTES("\0\0\0\0\0\0\0\0\0\0\0\0"
                                "\xce\xa7\x40\x3d\x4d\x60\x6b\x6e\x07\x4e\xc5\xd3\xba\xf3\x9d\x18"
                                "\xd0\xd1\xc8\xa7\x99\x99\x6b\xf0\x26\x5b\x98\xb5\xd4\x8a\xb9\x19");
    auto_buf plain = {0};
    assert_true(secret_open(zeros, "", sealed, &plain));
    assert_bytes(buf_bytes(&plain), bytes_of(zeros, 16));
}

static void secrets_open_and_never_repeat(void **state)
{
    static const struct bytes secrets[] = {{0}, BYTES_INIT("a\0secret")};
    for (EACH(it, secrets)) {
        auto_buf first = {0};
        auto_buf second = {0};
        auto_buf plain = {0};
        secret_seal(key, "owner", *it, &first);
        secret_seal(key, "owner", *it, &second);
        assert_false(same_bytes(buf_bytes(&first), buf_bytes(&second)));
        assert_true(secret_open(key, "owner", buf_bytes(&first), &plain));
        assert_bytes(buf_bytes(&plain), *it);
    }
}

static bool yields_nothing(const uint8_t *with_key, const char *context, struct bytes sealed)
{
    auto_buf plain = {0};
    return !secret_open(with_key, context, sealed, &plain) && plain.len == 0 && !*buf_text(&plain);
}

static void any_change_is_noticed(void **state)
{
    auto_buf sealed = {0};
    secret_seal(key, "owner", BYTES("secret"), &sealed);
    assert_true(yields_nothing(key, "other", buf_bytes(&sealed)));
    assert_true(yields_nothing(key, "", buf_bytes(&sealed)));
    assert_true(yields_nothing((uint8_t[KEY_SIZE]){1, 2, 4}, "owner", buf_bytes(&sealed)));
    for (size_t len = 0; len < sealed.len; len++)
        check(yields_nothing(key, "owner", bytes_of(sealed.data, len)), "cut to %zu", len);
    for (size_t bit = 0; bit < 8 * sealed.len; bit++) {
        auto_free uint8_t *copy = exact_copy(sealed.data, sealed.len);
        copy[bit / 8] ^= 1U << bit % 8;
        check(yields_nothing(key, "owner", bytes_of(copy, sealed.len)), "bit %zu", bit);
    }
}

RUN_TESTS(TEST_IN_SCRATCH(sha_256_known_answers), TEST(ids), TEST(aes_256_gcm_known_answer),
          TEST(secrets_open_and_never_repeat), TEST(any_change_is_noticed))
