/* Keeps the default output directory small, however programs end, and also for users who never run
 * Python. `prune` in data/directory.py does the same when a run is saved. */
#pragma once

/* Remove all but the newest KEPT_RUNS runs, unless they are still going. */
void prune_runs(const char *directory);
