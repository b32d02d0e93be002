/* Lends a worker's idle slots to the reruns of checks. The queue is not told, so it goes on filling those
 * slots, and a job that comes takes its slot back at once. */
#pragma once

#include <stdbool.h>

/* Starts as {0}. */
struct lender {
    int idle; /* slots that have no job, whether lent or not */
    int lent;
    struct borrower *borrowers; /* those that hold a slot */
};

/* The owner sets the members above the gap, and leaves the rest zero. */
struct borrower {
    struct lender *lender;
    /* Must stop the work in one borrowed slot, and call borrower_return. */
    void (*recall)(void *context);
    void *context;

    int slots;
    struct borrower *next;
};

/* Recalls as many slots as that leaves too few of. */
void lender_set_idle(struct lender *lender, int idle);

/* False where no slot is to be had. */
bool borrower_take(struct borrower *borrower);
void borrower_return(struct borrower *borrower);
