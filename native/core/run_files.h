/* The store file of a recording that Python has not opened. Its name follows docs/file-format.md,
 * as in data/directory.py. Only the holder of the lock in process.c calls these. */
#pragma once
#include "core/recording.h"

/* Choose where stores go: the folder of `fhelium-trace run`, or a new one in the output directory.
 */
void run_files_choose_folder(void);

/* Or take an interpreter's folder, which is NULL if no file is wanted. */
void run_files_use_folder(const char *folder, uint32_t tree_id, int owner_pid);

/* Move the recording into a new file in that folder, if there is one. */
void run_files_place(Recording *recording);

/* At exit: complete the file, or warn. The run's `leader` also says where the run is. */
void run_files_finish(Recording *recording, bool is_leader);

/* Move the recording back into memory, and remove its file. */
void run_files_withdraw(Recording *recording);

/* The child keeps the run's folder, but not its parent's file. */
void run_files_after_fork(void);

/* Different on each call, in every process. */
uint64_t random_bits(void);
