/* Where paddock's own parts are. They are found from the running binary, so an installed tree can move:
 *
 *     bin/paddock
 *     lib/paddock/paddock-zygote
 *     lib/paddock/python/{paddock,paddock_cell}/
 */
#pragma once

const char *path_paddock(void);
const char *path_zygote(void);
const char *path_python_packages(void);

/* The interpreter whose libraries jobs use: $PADDOCK_PYTHON, else the one that paddock was built against.
 * A wheel knows only that one's name, such as python3.13, and looks in its own bin/ and then on PATH. */
const char *path_python(void);

/* Looks in the absolute folders of PATH. Gives a path to be freed, or NULL. */
char *path_find_program(const char *name);
