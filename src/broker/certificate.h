/* Makes X.509 certificates that strict verifiers accept. */
#pragma once

#include <openssl/types.h>

EVP_PKEY *certificate_key_generate(void);

/* Self-signed, for 20 years. It may sign leaves only. */
X509 *certificate_for_authority(EVP_PKEY *key);

/* For a TLS server, for a year. The name is normalised. NULL if the authority cannot sign. */
X509 *certificate_for_name(const char *name, EVP_PKEY *key, X509 *authority,
                           EVP_PKEY *authority_key);
