#include "cli/render/prompt.h"

#include "base/io.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/string_list.h"
#include "base/text.h"
#include "worker/policies/describe.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_ANSWER = 1 << 20, /* as a policy file is */
};

/* Its arguments are modules, "--", and folders to import from. It looks only for each module's top package,
 * since looking inside one would run its code. */
static const char finder[] = "import importlib.util, sys\n"
                             "mark = sys.argv.index('--')\n"
                             "sys.path += sys.argv[mark + 1:]\n"
                             "for name in sys.argv[1:mark]:\n"
                             "    if importlib.util.find_spec(name.partition('.')[0]):\n"
                             "        print(name)\n";

static void add_words(struct strings *argv, const struct names *names) {
    for (size_t i = 0; i < names->count; i++)
        strings_add(argv, names->items[i]);
}

static bool run_for_output(const struct strings *argv, struct buf *output) {
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    pid_t pid =
        spawn_tied(&(struct spawn){strings_view(argv), (const char *const *)environ, {-1, ends[1], -1}});
    close(ends[1]);
    int result = read_all(ends[0], LONGEST_ANSWER, output);
    close(ends[0]);
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 && result == 0;
}

static bool find_installed(const struct policy *policy, struct names *installed) {
    CLEANUP(strings_free) struct strings argv = {0};
    const char *const start[] = {path_python(), "-I", "-X", "utf8", "-c", finder};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        strings_add(&argv, start[i]);
    add_words(&argv, &policy->imports);
    strings_add(&argv, "--");
    strings_add(&argv, path_python_packages());
    add_words(&argv, &policy->python_path);

    CLEANUP(buf_free) struct buf output = {0};
    if (!run_for_output(&argv, &output))
        return false;
    for (struct span rest = buf_span(&output), line; text_next_line(&rest, &line);) {
        ssize_t place = names_find(&policy->imports, line); /* a site's start-up file may print too */
        if (place >= 0)
            names_add(installed, policy->imports.items[place], "");
    }
    return true;
}

void prompt_add_for_this_host(const struct policy *policy, struct buf *out) {
    CLEANUP(names_free) struct names installed = {0};
    policy_add_prompt(policy, find_installed(policy, &installed) ? &installed : NULL, out);
}
