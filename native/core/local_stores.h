/* A store is mapped from a private folder on a local file system, and only copied to the output
 * directory. A mapping of a file in that directory would stall the program whenever its file system
 * does, and kill it with SIGBUS if the file were cut short. Readers on this machine prefer the
 * mapped file: see data/local_stores.py.
 *
 * Each RUN.live has a local folder RUN.live-CHECKSUM, with its stores and a link owner-PID to it.
 */
#pragma once
#include <stdbool.h>

enum { HOST_BYTES = 256 };

/* This machine's name, as a store's name has it. */
void host_for_file_names(char host[HOST_BYTES]);

/* For a store's name. Only the processes of this machine are known to have ended. */
typedef enum { PROCESS_LIVES, PROCESS_HAS_ENDED, PROCESS_IS_ELSEWHERE } ProcessState;
ProcessState process_state_of(const char *store);

/* Make the local, empty file for the store at `path`. Returns its path, to be freed, or NULL. */
char *local_store_create(const char *path, int owner_pid);

/* Note that its run now has a folder in the output directory. */
void local_store_mark_copied(const char *local);

/* Remove that file, and its folder if the owner has no more use for it. */
void local_store_remove(const char *local);

/* Whether a run, named as its folder is, has a local folder: then it is still going. */
bool local_stores_have_run(const char *name);

/* Copy the stores of ended processes to their output directories, and remove them here. */
void local_stores_settle(void);
