/*
 * Who a node is. Every node derives the same authority from the cluster's key, and has it sign a
 * certificate that names the node. Nothing is stored, and no date is checked.
 */
#pragma once

#include <openssl/types.h>

#include "base/crypto.h"
#include "base/error.h"

/* For either end of TLS 1.3. The other end must show a certificate of the same authority. */
SSL_CTX *identity_context(const uint8_t key[KEY_SIZE], const char *node_id, struct error *err);

/* The node at the other end, once the handshake is done. */
void identity_of_peer(const SSL *tls, char ret[ID_SIZE]);
