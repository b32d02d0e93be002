/* paddock dashboard: serves one page that shows the queue. */
#include "cli/command.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/dashboard/server.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_ADDRESS "127.0.0.1:8470"

enum {
    SHORT_TOKEN = 16,
    LONGEST_TOKEN = 1024,
};

/* --http is no setting here: PADDOCK_HTTP and the config file's "http" are the worker's address. */
static const struct option options[] = {
    {"http", "ADDR:PORT", "where to listen (default " DEFAULT_ADDRESS ")"},
    {"token", "TOKEN", "what visitors must give; needed anywhere but on loopback", .setting = true},
    {"token-file", "FILE", "a file that holds the token", .setting = true},
    {0},
};

/* It travels in a header, which can hold nothing else. */
static int check_token(struct span token, struct error *err) {
    bool sound = token.len > 0 && token.len <= LONGEST_TOKEN;
    for (size_t i = 0; i < token.len; i++)
        sound &= token.data[i] > ' ' && token.data[i] <= '~';
    if (!sound)
        return fail(err, EINVAL, "the token must be 1 to %d ASCII characters, and none a space",
                    LONGEST_TOKEN);
    if (token.len < SHORT_TOKEN)
        complain(EXIT_DONE, "a token this short can be guessed; `openssl rand -hex 16` makes a good one");
    return 0;
}

/* Leaves `token` empty where none is given. */
static int read_token(const struct args *args, struct buf *token, struct error *err) {
    const char *text = args_text(args, "token"), *path = args_text(args, "token-file");
    if (!text && !path)
        return 0;
    if (text && path)
        return fail(err, EINVAL, "both a token and a token file are given; choose one");
    buf_add_span(token, span_of(text));
    int result = path ? read_file(path, 2 * LONGEST_TOKEN, token) : 0;
    if (result < 0)
        return fail(err, EINVAL, "cannot read the token file %s: %s", path, strerror(-result));
    while (token->len > 0 && isspace(token->data[token->len - 1]))
        token->len--;
    return check_token(buf_span(token), err);
}

static void announce(const struct args *args, const char *url) {
    if (args_flag(args, "json"))
        printf("{\"url\":\"%s\"}\n", url);
    else
        printf("The dashboard of the queue %s is at %s\n", args_queue(args), url);
    fflush(stdout);
}

static int serve(const struct args *args, const struct http_address *address, const char *token) {
    /* Blocked before the server's threads start, so that they inherit it. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);

    struct dashboard dashboard = {token, args_conn(args), PTHREAD_MUTEX_INITIALIZER};
    struct http *http;
    struct error err;
    if (http_start(&(struct http_options){address, NULL, dashboard_handle, &dashboard}, &http, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    announce(args, http_url(http));
    int received;
    sigwait(&stops, &received);
    /* Stopping waits for a request that Redis is slow to answer. A second signal does not. */
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    http_stop(http);
    return EXIT_DONE;
}

static int run(const struct args *args) {
    struct error err;
    struct http_address address;
    CLEANUP(buf_free) struct buf token = {0};
    if (args_word_count(args) > 0)
        return complain(EXIT_USAGE, "dashboard takes no argument, but was given \"%s\"", args_word(args, 0));
    if (http_address_parse(nonempty_or(args_text(args, "http"), DEFAULT_ADDRESS), &address, &err) < 0 ||
        read_token(args, &token, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    if (token.len == 0 && !http_address_is_loopback(&address))
        return complain(EXIT_USAGE,
                        "other hosts could reach %s, so it needs a token: set PADDOCK_TOKEN, or pass "
                        "--token-file or --token",
                        address.text);
    return serve(args, &address, token.len > 0 ? buf_str(&token) : NULL);
}

const struct command command_dashboard = {
    .name = "dashboard",
    .usage = "dashboard [--http ADDR:PORT] [--token TOKEN | --token-file FILE]",
    .summary = "Serve a page that shows the queue, its runs and its dead letters",
    .options = {options},
    .run = run,
};
