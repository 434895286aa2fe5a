/* How much of an upload is needless. One that was not hashed is taken to be like the recent ones of
 * its line and size that were. It needs the lock in control.c. */
#pragma once
#include "cupti/items.h"

typedef struct {
    bool is_known;
    double repeated, returned; /* shares of its bytes */
} UploadShares;

UploadShares upload_shares(Notes notes, uint64_t size);
void upload_shares_reset(void);
