#include "base/home.h"

#include "base/buf.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An empty `user` is the one who runs this process. */
static const char *home_of(const char *user) {
    const char *own = getenv("HOME");
    if (!*user && own && *own)
        return own;
    const struct passwd *entry = *user ? getpwnam(user) : getpwuid(getuid());
    return entry ? entry->pw_dir : NULL;
}

char *home_expand(const char *path) {
    if (path[0] != '~')
        return xstrdup(path);
    const char *rest = strchrnul(path, '/');
    CLEANUP(free_pointer) char *user = span_dup(span_at(path + 1, (size_t)(rest - path - 1)));
    const char *home = home_of(user);
    return home ? xasprintf("%s%s", home, rest) : xstrdup(path);
}
