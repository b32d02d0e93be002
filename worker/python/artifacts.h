/* What a job leaves behind. */
#pragma once

/* Sends the regular files under the scratch folder, and the open charts. */
void artifacts_send(void);
