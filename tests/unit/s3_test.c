/* Signing, and reading the object store's URL, keys and XML. */
#include "objects/place.h"
#include "objects/signature.h"
#include "objects/writer.h"
#include "objects/xml.h"
#include "unit.h"

/* The keys and the day of the examples in S3's manual. */
#define EXAMPLE_KEYS "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
#define EXAMPLE_TIME 1369353600

static void signs_as_the_manual_does(void **state)
{
    static const struct {
        const char *path, *query, *range, *signature;
    } cases[] = {
        {"/test.txt", "", "bytes=0-9",
         "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
        {"/", "lifecycle=", NULL,
         "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
        {"/", "max-keys=2&prefix=J", NULL,
         "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"},
    };
    for (EACH(it, cases)) {
        struct signed_request request = {"GET",
                                         "examplebucket.s3.amazonaws.com",
                                         it->path,
                                         it->query,
                                         it->range,
                                         .region = "us-east-1",
                                         .time = EXAMPLE_TIME};
        auto_buf headers = {0};
        signature_add_headers(&request, &(struct s3_credentials){EXAMPLE_KEYS}, &headers);
        assert_contains(headers.data, it->signature);
    }
}

/* The signature is the one that botocore makes. */
static void signs_a_body_a_token_and_an_odd_query(void **state)
{
    auto_buf query = {0};
    auto_buf headers = {0};
    query_add(&query, "partNumber", "2");
    query_add(&query, "uploadId", "a+b/~._-=é");
    assert_string_equal(query.data, "partNumber=2&uploadId=a%2Bb%2F~._-%3D%C3%A9");
    struct signed_request request = {"PUT", "store.test:8333",   "/bucket/a/b.qcow2", query.data,
                                     NULL,  BYTES("some bytes"), "eu-west-1",         EXAMPLE_TIME};
    signature_add_headers(&request, &(struct s3_credentials){EXAMPLE_KEYS, "a/token=="}, &headers);
    assert_string_equal(
        headers.data,
        "x-amz-content-sha256: 0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d\r\n"
        "x-amz-date: 20130524T000000Z\r\nx-amz-security-token: a/token==\r\n"
        "Authorization: AWS4-HMAC-SHA256 "
        "Credential=AKIAIOSFODNN7EXAMPLE/20130524/eu-west-1/s3/aws4_request, "
        "SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-security-token, "
        "Signature=a2883154c98cfecb2faee49164f2a905c1270cd5115b702987499244be45768b\r\n");
}

static void finds_the_bucket(void **state)
{
    static const char *const cases[][2] = {
        {"s3://b", "b.s3.us-east-1.amazonaws.com:443  f/ us-east-1"},
        {"s3://b/p/q/?region=eu-west-1", "b.s3.eu-west-1.amazonaws.com:443  p/q/f/ eu-west-1"},
        {"s3://a.b/", "s3.us-east-1.amazonaws.com:443 /a.b f/ us-east-1"},
        {"s3://b?region=cn-north-1", "b.s3.cn-north-1.amazonaws.com.cn:443  f/ cn-north-1"},
        {"s3://b?region=eusc-de-east-1", "b.s3.eusc-de-east-1.amazonaws.eu:443  f/ eusc-de-east-1"},
        {"s3://b/p?endpoint=http://s.test:9/&region=auto", "s.test:9 /b p/f/ auto"},
        {"s3://b?endpoint=https%3A%2F%2Fs.test%2Fs3", "s.test:443 /s3/b f/ us-east-1"},
    };
    for (EACH(it, cases)) {
        struct bucket_place place;
        struct error err;
        assert_ok(bucket_place_parse((*it)[0], "f", &place, &err));
        assert_string_equal(
            PATH("%s %s %s %s", place.origin.address, place.path, place.prefix, place.region),
            (*it)[1]);
    }
}

static void refuses_a_bad_url(void **state)
{
    static const char *const cases[] = {
        "",
        "s3://",
        "http://b",
        "s3://id:key@b",
        "s3://..",
        "s3://b//p",
        "s3://b/../p",
        "s3://b/a b",
        "s3://b?",
        "s3://b?regoin=x",
        "s3://b?region=",
        "s3://b?region=a.test/",
        "s3://b?region=a.test",
        "s3://b?endpoint=",
        "s3://b?endpoint=s.test",
        "s3://b?endpoint=http://s.test/%0d%0a",
        "s3://b?endpoint=http://s.test/?x",
    };
    for (EACH(it, cases)) {
        struct bucket_place place;
        struct error err;
        check(bucket_place_parse(*it, "", &place, &err) < 0 && err.status == 400, "took %s", *it);
    }
}

static void reads_keys_from_one_source(void **state)
{
    struct s3_credentials keys;
    struct error err;
    assert_ok(clearenv());
    assert_int_equal(s3_credentials_read("", &keys, &err), -1);
    assert_contains(err.message, "object-store-credentials");
    setenv("AWS_ACCESS_KEY_ID", "id0", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "secret0", 1);
    setenv("AWS_SESSION_TOKEN", "token0", 1);
    assert_ok(s3_credentials_read("", &keys, &err));
    assert_string_equal(PATH("%s %s %s", keys.id, keys.secret, keys.token), "id0 secret0 token0");
    assert_int_equal(s3_credentials_read("keys", &keys, &err), -1);

    put_file("keys", BYTES("[default]\r\naws_access_key_id=id1\r\n# aws_access_key_id=old\r\n"
                           "region = x\naws_secret_access_key = se/cret=\n\n[other]\n"
                           "aws_access_key_id = id2\naws_secret_access_key = secret2\n"
                           "aws_session_token = token2\n[bad]\naws_secret_access_key = hid\rden"));
    assert_ok(s3_credentials_read("keys", &keys, &err));
    assert_string_equal(PATH("%s %s %s", keys.id, keys.secret, keys.token), "id1 se/cret= ");
    setenv("AWS_PROFILE", "other", 1);
    assert_ok(s3_credentials_read("keys", &keys, &err));
    assert_string_equal(PATH("%s %s %s", keys.id, keys.secret, keys.token), "id2 secret2 token2");
    setenv("AWS_PROFILE", "absent", 1);
    assert_int_equal(s3_credentials_read("keys", &keys, &err), -1);
    assert_contains(err.message, "[absent]");
    setenv("AWS_PROFILE", "bad", 1);
    assert_int_equal(s3_credentials_read("keys", &keys, &err), -1);
    assert_contains(err.message, "has a space");
    assert_null(strstr(err.message, "hid"));
}

static void reads_the_text_of_an_element(void **state)
{
    static const char *const cases[][2] = {
        {"<KeyCount>1</KeyCount><Key>a</Key>", "a"},
        {"<Key xmlns=\"x\">&lt;&amp;&#34;&#x41;</Key>", "<&\"A"},
        {"<Key/><Key>b</Key>", ""},
        {"<Key>1234567</Key>", "1234567"},
        {"<Key>12345678</Key>"},
        {"<Key>a<b/></Key>"},
        {"<Key>&#0;</Key>"},
        {"<Key>&#256;</Key>"},
        {"<Key>&;</Key>"},
        {"<Key>&amp</Key>"},
        {"<Key>&averylongname;</Key>"},
        {"<Key>a</Ke"},
        {"<Key"},
        {""},
    };
    for (EACH(it, cases)) {
        size_t len = strlen((*it)[0]);
        auto_free uint8_t *copy = exact_copy((*it)[0], len);
        const char *expected = (*it)[1];
        char text[8];
        bool is_found = XML_TEXT(bytes_of(copy, len), "Key", text);
        check(is_found == (expected != NULL) && text_equal(text, expected ? expected : ""),
              "%s gives %s", (*it)[0], text);
    }
}

static void keeps_parts_within_the_limits(void **state)
{
    const int64_t sizes[] = {60, 80000 * MIB, 80000 * MIB + 1, 1024 * GIB, 16385 * GIB};
    for (EACH(size, sizes)) {
        int64_t part = object_part_size(*size);
        assert_in_range(part, 5 * MIB, 5 * GIB);
        assert_in_range(howmany(*size, part), 1, 10000);
    }
}

RUN_TESTS(TEST(signs_as_the_manual_does), TEST(signs_a_body_a_token_and_an_odd_query),
          TEST(finds_the_bucket), TEST(refuses_a_bad_url),
          TEST_IN_SCRATCH(reads_keys_from_one_source), TEST(reads_the_text_of_an_element),
          TEST(keeps_parts_within_the_limits))
