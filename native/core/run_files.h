/* The store file of a process with no interpreter. Its name follows docs/file-format.md, as in
 * data/directory.py. Only the holder of the lock in process.c calls these. */
#pragma once
#include "core/recording.h"

/* Move the recording into a new file in the output directory, if there is one. A failure warns. */
void run_files_place(Recording *recording);

/* Warn if the file could not grow, and so lacks some calls. */
void run_files_check(Recording *recording);

/* Move the recording back into memory, and remove its file. */
void run_files_withdraw(Recording *recording);

/* The child keeps the run's folder, but not its parent's file. */
void run_files_after_fork(void);

/* Different on each call, in every process. */
uint64_t random_bits(void);
