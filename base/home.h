/* The `~` of a path that no shell has seen, as in --frame p=~/spy.csv or a config file. */
#pragma once

/* `path` with a leading ~ or ~USER replaced by that home folder, or as it is where there is none. To be
 * freed.
 */
char *home_expand(const char *path);
