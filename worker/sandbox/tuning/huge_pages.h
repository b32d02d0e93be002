/* Moves a zygote's heap and libraries onto huge pages, at the addresses that they have.
 *
 * fork() and exit() pay for every mapping and every page-table entry, and a new cell faults on each piece of
 * a library that it touches, because the kernel does not copy the entries of file mappings. With pandas
 * loaded that is 1,200 mappings, 14,000 entries and hundreds of faults. Afterwards it is a few dozen mappings
 * and entries, and reading never faults. A write still copies only 4 KiB.
 *
 * The price is a private copy of the libraries, and that code and data in one huge page share its
 * permissions. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#include <sys/mman.h>

#ifndef MADV_POPULATE_READ /* glibc names these from 2.35 */
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define HUGE_PAGE_SIZE ((size_t)2 << 20)

/* Call it with one thread only. Fails where nothing could be moved, as when the host gives no huge pages. */
int huge_pages_absorb(struct error *err);
