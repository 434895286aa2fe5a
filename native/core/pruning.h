/* Keeps the default output directory small for users who never run Python. It removes only what
 * `prune` in data/directory.py would. */
#pragma once

enum { HOST_BYTES = 256 };

/* This machine's name, as a store's name has it. */
void host_for_file_names(char host[HOST_BYTES]);

/* Remove the live folders of all but the newest runs, if their processes have ended. */
void prune_runs(const char *directory);
