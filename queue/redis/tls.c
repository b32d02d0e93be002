#include "queue/redis/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

/* A task thread may be in a handshake when the process exits, so OpenSSL must not tear itself down then. Only
 * the first call into the library can say so. */
__attribute__((constructor)) static void skip_cleanup_at_exit(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* OpenSSL's own socket BIO uses write(), which raises SIGPIPE. */
static BIO_METHOD *socket_method;

static int socket_write(BIO *bio, const char *data, int len) {
    ssize_t sent = send(*(int *)BIO_get_data(bio), data, (size_t)len, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (sent < 0 && errno == EAGAIN)
        BIO_set_retry_write(bio);
    return (int)sent;
}

static int socket_read(BIO *bio, char *out, int len) {
    ssize_t got = recv(*(int *)BIO_get_data(bio), out, (size_t)len, 0);
    BIO_clear_retry_flags(bio);
    if (got < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    return (int)got;
}

static long socket_control(BIO *bio, int command, long number, void *pointer) {
    return command == BIO_CTRL_FLUSH;
}

static void make_socket_method(void) {
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket without SIGPIPE");
    if (!socket_method)
        abort();
    BIO_meth_set_write(socket_method, socket_write);
    BIO_meth_set_read(socket_method, socket_read);
    BIO_meth_set_ctrl(socket_method, socket_control);
}

static const char *last_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason ? reason : "unknown error";
}

static int load_files(SSL_CTX *context, const struct tls_files *files, struct error *err) {
    if (!files->authority)
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_locations(context, files->authority, NULL) != 1)
        return fail(err, ENOTCONN, "cannot load ssl_ca_certs %s: %s", files->authority, last_reason());
    if (!files->certificate)
        return 0;
    if (SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
        return fail(err, ENOTCONN, "cannot load ssl_certfile %s: %s", files->certificate, last_reason());

    /* Without a passphrase to try, OpenSSL would ask for one on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    const char *key = tls_files_key(files);
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
        return fail(err, ENOTCONN, "cannot load an unencrypted key for ssl_certfile from %s: %s", key,
                    last_reason());
    return 0;
}

static bool expect_host(SSL *tls, const char *host) {
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) == 1)
        return true;
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, host) == 1 && SSL_set_tlsext_host_name(tls, host) == 1;
}

static void context_free(SSL_CTX **context) {
    SSL_CTX_free(*context);
}

int tls_new(const struct tls_files *files, const char *host, int *fd, SSL **ret, struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    ERR_clear_error();

    CLEANUP(context_free) SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return fail(err, ENOTCONN, "cannot set up TLS: %s", last_reason());
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    int r = load_files(context, files, err);
    if (r < 0)
        return r;

    SSL *tls = SSL_new(context);
    BIO *bio = tls && expect_host(tls, host) ? BIO_new(socket_method) : NULL;
    if (!bio) {
        SSL_free(tls);
        return fail(err, ENOTCONN, "cannot set up TLS: %s", last_reason());
    }
    BIO_set_data(bio, fd);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    *ret = tls;
    return 0;
}

void tls_free(SSL *tls) {
    SSL_free(tls);
}

static void forget_errors(void) {
    ERR_clear_error();
    errno = 0;
}

static int explain(SSL *tls, int result, struct error *err) {
    int cause = errno, kind = SSL_get_error(tls, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    long verdict = SSL_get_verify_result(tls);
    if (verdict != X509_V_OK)
        return fail(err, ENOTCONN, "the TLS certificate was refused: %s",
                    X509_verify_cert_error_string(verdict));
    if (kind == SSL_ERROR_SSL)
        return fail(err, ENOTCONN, "TLS failed: %s", last_reason());
    return fail(err, ENOTCONN, "%s", cause ? strerror(cause) : "the server closed the connection");
}

int tls_handshake(SSL *tls, short *ret_events, struct error *err) {
    forget_errors();
    int result = SSL_connect(tls);
    *ret_events = SSL_want_write(tls) ? POLLOUT : POLLIN;
    return result == 1 ? 0 : explain(tls, result, err);
}

ssize_t tls_read(SSL *tls, void *out, size_t len, struct error *err) {
    size_t got;
    forget_errors();
    return SSL_read_ex(tls, out, len, &got) == 1 ? (ssize_t)got : explain(tls, 0, err);
}

ssize_t tls_write(SSL *tls, struct span bytes, struct error *err) {
    size_t sent;
    forget_errors();
    return SSL_write_ex(tls, bytes.data, bytes.len, &sent) == 1 ? (ssize_t)sent : explain(tls, 0, err);
}
