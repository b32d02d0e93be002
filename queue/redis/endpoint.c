/* A password with a stray '/', '?' or '&' in it spills into the URL's other parts, so errors quote none of
 * them. */
#include "queue/redis/endpoint.h"

#include "base/home.h"
#include "base/io.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#define BAD_URL "the Redis URL "
#define ENCODE_HINT " (in a password, write / ? # @ & % as %2F %3F %23 %40 %26 %25)"

enum {
    URL_MAX = 16384,
    PASSWORD_FILE_MAX = 16384,
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379
};

static const struct scheme {
    const char *prefix;
    bool tls, sentinel, unix_socket;
} schemes[] = {
    {"redis://"},
    {"rediss://", .tls = true},
    {"unix://", .unix_socket = true},
    {"redis+sentinel://", .sentinel = true},
    {"rediss+sentinel://", .tls = true, .sentinel = true},
};

enum setting {
    DB,
    USERNAME,
    PASSWORD,
    PASSWORD_FILE,
    SSL_CA_CERTS,
    SSL_CERTFILE,
    SSL_KEYFILE,
    SENTINEL_USERNAME,
    SENTINEL_PASSWORD,
    SENTINEL_PASSWORD_FILE,
    SETTING_COUNT,
};

static const char *const setting_names[SETTING_COUNT] = {
    "db",           "username",    "password",          "password_file",     "ssl_ca_certs",
    "ssl_certfile", "ssl_keyfile", "sentinel_username", "sentinel_password", "sentinel_password_file",
};

/* Pointers into the parser's copy of the URL. */
struct parts {
    const struct scheme *scheme;
    char *hosts;
    char *path; /* without its first slash */
    char *settings[SETTING_COUNT];
};

/* Ends `text` at its first `mark`, and returns what follows, or NULL. */
static char *split(char *text, char mark) {
    char *found = strchr(text, mark);
    if (found)
        *found++ = '\0';
    return found;
}

static int decode(char *text, struct error *err) {
    char *out = text;
    for (; *text; text++) {
        if (*text != '%') {
            *out++ = *text;
            continue;
        }
        if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]) ||
            strncmp(text, "%00", 3) == 0)
            return fail(err, EINVAL, BAD_URL "has a bad %%-escape%s", ENCODE_HINT);
        *out++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        text += 2;
    }
    *out = '\0';
    return 0;
}

/* -1 unless `text` is one to nine digits. */
static int number(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits == 0 || digits > 9 || text[digits] ? -1 : (int)strtol(text, NULL, 10);
}

static int set(struct parts *parts, enum setting which, char *value, struct error *err) {
    if (!value || !*value)
        return 0;
    if (parts->settings[which])
        return fail(err, EINVAL, BAD_URL "gives %s twice", setting_names[which]);
    parts->settings[which] = value;
    return decode(value, err);
}

static int set_parameter(struct parts *parts, char *name, struct error *err) {
    char *value = split(name, '=');
    if (!value)
        return fail(err, EINVAL, BAD_URL "has a parameter with no '='%s", ENCODE_HINT);
    enum setting which = 0;
    while (which < SETTING_COUNT && strcmp(name, setting_names[which]) != 0)
        which++;
    if (which == SETTING_COUNT)
        return fail(err, EINVAL, BAD_URL "has an unknown parameter; the nearest known one is %s",
                    text_nearest(span_of(name), setting_names, SETTING_COUNT));
    if (strncmp(name, "ssl_", 4) == 0 && !parts->scheme->tls)
        return fail(err, EINVAL, BAD_URL "has %s, which needs rediss:// or rediss+sentinel://", name);
    if (strncmp(name, "sentinel_", 9) == 0 && !parts->scheme->sentinel)
        return fail(err, EINVAL, BAD_URL "has %s, which needs redis+sentinel:// or rediss+sentinel://", name);
    return set(parts, which, value, err);
}

static int take_apart(char *url, struct parts *parts, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url, schemes[i].prefix, strlen(schemes[i].prefix)) == 0)
            parts->scheme = &schemes[i];
    if (!parts->scheme)
        return fail(err, EINVAL,
                    BAD_URL
                    "must start with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://");
    if (strchr(url, '#'))
        return fail(err, EINVAL, BAD_URL "has a '#'%s", ENCODE_HINT);

    char *authority = url + strlen(parts->scheme->prefix);
    char *query = split(authority, '?');
    parts->path = split(authority, '/');
    if (parts->path && strchr(parts->path, '@') && !parts->scheme->unix_socket)
        return fail(err, EINVAL, BAD_URL "has an '@' after its host%s", ENCODE_HINT);

    int r = 0;
    char *at = strrchr(authority, '@');
    parts->hosts = at ? at + 1 : authority;
    if (at) {
        *at = '\0';
        r = set(parts, PASSWORD, split(authority, ':'), err);
        if (r == 0)
            r = set(parts, USERNAME, authority, err);
    }
    for (char *parameter; r == 0 && (parameter = strsep(&query, "&"));)
        if (*parameter)
            r = set_parameter(parts, parameter, err);
    return r;
}

static bool parse_address(char *text, int default_port, struct address *ret) {
    char *port;
    if (*text == '[') {
        char *rest = split(++text, ']');
        if (!rest || (*rest && *rest != ':'))
            return false;
        port = *rest ? rest + 1 : NULL;
    } else {
        port = split(text, ':');
    }
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(".-_:%", *c))
            return false;
    return address_set(ret, span_of(text), port ? number(port) : default_port);
}

static int read_hosts(struct endpoint *endpoint, struct parts *parts, struct buf *description,
                      struct error *err) {
    size_t count = 0;
    for (char *text; (text = strsep(&parts->hosts, ","));) {
        struct address address = {0};
        if (!parse_address(text, parts->scheme->sentinel ? SENTINEL_PORT : REDIS_PORT, &address))
            return fail(err, EINVAL, BAD_URL "needs a host, as in host, host:6379 or [::1]:6379%s",
                        ENCODE_HINT);
        if (++count > HOSTS_MAX)
            return fail(err, EINVAL, BAD_URL "has more than %d hosts", HOSTS_MAX);
        hosts_add(endpoint->hosts, &address);
        buf_printf(description, "%s%s", count > 1 ? "," : "", address_text(&address).text);
    }

    char *db = parts->path;
    if (parts->scheme->sentinel) {
        db = parts->path ? split(parts->path, '/') : NULL;
        if (!parts->path || !*parts->path)
            return fail(err, EINVAL,
                        BAD_URL "needs the service's name, as in redis+sentinel://host/mymaster");
        int r = decode(parts->path, err);
        if (r < 0)
            return r;
        endpoint->service = xstrdup(parts->path);
        buf_printf(description, "/%s", endpoint->service);
    }
    return set(parts, DB, db, err);
}

static int read_socket_path(struct endpoint *endpoint, struct parts *parts, struct buf *description,
                            struct error *err) {
    if (*parts->hosts || !parts->path || !*parts->path)
        return fail(err, EINVAL, BAD_URL "needs an absolute path, as in unix:///run/redis.sock");
    int r = decode(parts->path, err);
    if (r < 0)
        return r;
    endpoint->socket_path = xasprintf("/%s", parts->path);
    size_t longest = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    if (strlen(endpoint->socket_path) > longest)
        return fail(err, EINVAL, BAD_URL "has a socket path of more than %zu bytes", longest);
    buf_add_str(description, endpoint->socket_path);
    return 0;
}

static char *copy(const char *text) {
    return text ? xstrdup(text) : NULL;
}

static char *copy_path(const char *path) {
    return path ? home_expand(path) : NULL;
}

/* `user` is USERNAME or SENTINEL_USERNAME, which the password and its file follow. */
static int read_login(const struct parts *parts, enum setting user, struct login *login, struct error *err) {
    login->password_file = copy_path(parts->settings[user + 2]);
    const char *path = login->password_file, *name = setting_names[user + 2];
    login->user = copy(parts->settings[user]);
    login->password = copy(parts->settings[user + 1]);
    if (!path)
        return 0;
    if (login->password)
        return fail(err, EINVAL, BAD_URL "has both %s and %s", setting_names[user + 1], name);

    CLEANUP(buf_free) struct buf text = {0};
    int r = read_file(path, PASSWORD_FILE_MAX, &text);
    if (r < 0)
        return fail(err, EINVAL, "cannot read %s %s: %s", name, path, strerror(-r));
    while (text.len > 0 && (text.data[text.len - 1] == '\n' || text.data[text.len - 1] == '\r'))
        text.len--;
    if (text.len == 0)
        return fail(err, EINVAL, "%s %s is empty", name, path);
    login->password = span_dup(buf_span(&text));
    return 0;
}

static int read_tls_files(const struct parts *parts, struct tls_files *files, struct error *err) {
    if (parts->settings[SSL_KEYFILE] && !parts->settings[SSL_CERTFILE])
        return fail(err, EINVAL, BAD_URL "has ssl_keyfile without ssl_certfile");
    char **paths[] = {&files->authority, &files->certificate, &files->key};
    for (enum setting which = SSL_CA_CERTS; which <= SSL_KEYFILE; which++) {
        const char *path = *paths[which - SSL_CA_CERTS] = copy_path(parts->settings[which]);
        if (path && access(path, R_OK) < 0)
            return fail(err, EINVAL, "cannot read %s %s: %s", setting_names[which], path, strerror(errno));
    }
    return 0;
}

static int fill(struct endpoint *endpoint, struct parts *parts, struct error *err) {
    CLEANUP(buf_free) struct buf description = {0};
    buf_add_str(&description, parts->scheme->prefix);
    int r = (parts->scheme->unix_socket ? read_socket_path : read_hosts)(endpoint, parts, &description, err);
    if (r < 0)
        return r;
    endpoint->db = parts->settings[DB] ? number(parts->settings[DB]) : 0;
    if (endpoint->db < 0)
        return fail(err, EINVAL, BAD_URL "has a database that is not a number");
    if (endpoint->db > 0)
        buf_printf(&description, parts->scheme->unix_socket ? "?db=%d" : "/%d", endpoint->db);
    endpoint->description = span_dup(buf_span(&description));
    endpoint->tls = parts->scheme->tls;

    r = read_login(parts, USERNAME, &endpoint->login, err);
    if (r == 0)
        r = read_login(parts, SENTINEL_USERNAME, &endpoint->sentinel_login, err);
    return r < 0 ? r : read_tls_files(parts, &endpoint->tls_files, err);
}

int endpoint_parse(const char *url, struct endpoint **ret, struct error *err) {
    if (strlen(url) > URL_MAX)
        return fail(err, EINVAL, BAD_URL "is longer than %d bytes", URL_MAX);
    CLEANUP(free_pointer) char *text = xstrdup(url);
    struct parts parts = {0};
    int r = take_apart(text, &parts, err);
    if (r < 0)
        return r;

    struct endpoint *endpoint = xcalloc(1, sizeof *endpoint);
    endpoint->hosts = hosts_new();
    endpoint->holders = 1;
    r = fill(endpoint, &parts, err);
    if (r < 0) {
        endpoint_free(endpoint);
        return r;
    }
    *ret = endpoint;
    return 0;
}

struct endpoint *endpoint_hold(const struct endpoint *endpoint) {
    struct endpoint *shared = (struct endpoint *)endpoint;
    shared->holders++;
    return shared;
}

void endpoint_free(struct endpoint *endpoint) {
    if (!endpoint || --endpoint->holders > 0)
        return;
    char *texts[] = {
        endpoint->socket_path,         endpoint->service,
        endpoint->login.user,          endpoint->login.password,
        endpoint->sentinel_login.user, endpoint->sentinel_login.password,
        endpoint->tls_files.authority, endpoint->tls_files.certificate,
        endpoint->tls_files.key,       endpoint->description,
        endpoint->login.password_file, endpoint->sentinel_login.password_file,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    hosts_free(endpoint->hosts);
    free(endpoint);
}

struct secret_files endpoint_secret_files(const struct endpoint *endpoint) {
    return (struct secret_files){{endpoint->login.password_file, endpoint->sentinel_login.password_file,
                                  tls_files_key(&endpoint->tls_files)}};
}

const char *endpoint_describe(const struct endpoint *endpoint) {
    return endpoint->description;
}
