#include "core/uplink.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/log.h"
#include "http/tls.h"
#include "policy/address.h"

#define EXTRA_CA_MAX MIB

static void bio_drop(BIO **bio)
{
    BIO_free(*bio);
}

/* Writes the certificates anew, since a key that shares their file must not reach a guest. */
static json_t *read_certificates(const char *path, struct error *err)
{
    auto_buf pem = {0};
    if (file_read(path, EXTRA_CA_MAX, &pem) < 0) {
        error_set(err, 400, "bad_request", "extra-ca: read %s: %m", path);
        return NULL;
    }
    CLEANUP(bio_drop) BIO *in = must(BIO_new_mem_buf(buf_text(&pem), (int)pem.len));
    CLEANUP(bio_drop) BIO *out = must(BIO_new(BIO_s_mem()));
    for (X509 *certificate; (certificate = PEM_read_bio_X509(in, NULL, NULL, NULL));) {
        PEM_write_bio_X509(out, certificate);
        X509_free(certificate);
    }
    bool read_all = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    char *text;
    long len = BIO_get_mem_data(out, &text);
    if (read_all && len > 0)
        return json_stringn(text, (size_t)len);
    error_set(err, 400, "bad_request", "extra-ca: %s has %s", path,
              read_all ? "no certificate in PEM" : "a damaged certificate");
    return NULL;
}

static json_t *find_system_trust(void)
{
    const char *chosen = getenv("SSL_CERT_FILE");
    if (!chosen || !*chosen)
        chosen = tls_system_bundle();
    auto_free char *path = chosen ? realpath(chosen, NULL) : NULL;
    if (!path)
        log_line("%s is missing, so brokered requests trust only extra-ca",
                 chosen ? "SSL_CERT_FILE" : "the system's bundle of certificates");
    return path ? json_string(path) : NULL;
}

static int add_trust(json_t *uplink, const char *extra_ca, struct error *err)
{
    json_t *files = JSON("[o*]", find_system_trust());
    json_object_set_new(uplink, "trustFiles", files);
    if (!*extra_ca)
        return 0;
    if (json_array_append_new(files, json_string(extra_ca)) < 0)
        return fail_input(err, "extra-ca must be a path in UTF-8");
    return json_object_set_new(uplink, "guestCertificates", read_certificates(extra_ca, err));
}

json_t *uplink_load(const struct core *core, struct error *err)
{
    const struct settings *settings = &core->host.settings;
    auto_ranges opened = {0};
    if (ranges_add_text(&opened, settings->egress_allow, "egress-allow", err) < 0)
        return NULL;
    json_t *closed = json_array();
    for (size_t i = 0; i < ARRAY_LEN(core->listening_ports); i++)
        if (core->listening_ports[i])
            json_array_append_new(closed, json_integer(core->listening_ports[i]));
    auto_json *uplink = JSON("{ss so}", "opened", settings->egress_allow, "closedPorts", closed);
    if (*settings->upstream_proxy)
        json_object_set_new(uplink, "proxy",
                            JSON("{ss ss}", "url", settings->upstream_proxy, "exceptions",
                                 settings->upstream_proxy_exceptions));
    return add_trust(uplink, settings->extra_ca, err) < 0 ? NULL : TAKE(uplink);
}
