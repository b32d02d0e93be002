#include "worker/supervisor/checks/lender.h"

void lender_set_idle(struct lender *lender, int idle) {
    lender->idle = idle;
    while (lender->borrowers && lender->lent > idle)
        lender->borrowers->recall(lender->borrowers->context);
}

bool borrower_take(struct borrower *borrower) {
    struct lender *lender = borrower->lender;
    if (lender->lent >= lender->idle)
        return false;
    lender->lent++;
    if (borrower->slots++ == 0) {
        borrower->next = lender->borrowers;
        lender->borrowers = borrower;
    }
    return true;
}

void borrower_return(struct borrower *borrower) {
    borrower->lender->lent--;
    if (--borrower->slots > 0)
        return;
    struct borrower **link = &borrower->lender->borrowers;
    while (*link != borrower)
        link = &(*link)->next;
    *link = borrower->next;
}
