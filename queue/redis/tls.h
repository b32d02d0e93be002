/* TLS over a non-blocking socket. The server's certificate and its host name or IP address are always
 * checked.
 *
 * A call that has to wait returns -EAGAIN. Any other failure is -ENOTCONN. */
#pragma once

#include "queue/redis/endpoint.h"

#include <openssl/types.h>
#include <sys/types.h>

/* Reads the files anew each time, so a renewed certificate needs no restart. `*fd` must outlive the session.
 */
int tls_new(const struct tls_files *files, const char *host, int *fd, SSL **ret, struct error *err);
void tls_free(SSL *tls);

/* With -EAGAIN, sets the poll events to wait for. */
int tls_handshake(SSL *tls, short *ret_events, struct error *err);

/* Reads at most one record. Give it 16 KiB or more, or OpenSSL may keep bytes back that poll cannot see. */
ssize_t tls_read(SSL *tls, void *out, size_t len, struct error *err);
ssize_t tls_write(SSL *tls, struct span bytes, struct error *err);
