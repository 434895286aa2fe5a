#include "attribution/sources.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/locks.h"
#include "base/places.h"

/* A hash table in which a line's number is its index. Entries are never changed or freed. */
static struct {
    _Atomic uint64_t hash; /* set last; 0 while the slot is free */
    char *_Atomic json;
    uint64_t published; /* the generation of the latest store that has the line */
    _Atomic uint64_t waits;
} sources[SOURCE_REST + 1];

FORK_SAFE_LOCK(pthread_mutex_t, lock); /* for adding. It is the innermost lock */
static int count;
static int64_t loaded_ns;

__attribute__((constructor)) static void note_loading(void) {
    loaded_ns = read_clock(CLOCK_REALTIME);
}

/* A file that was changed after the program started may not be the one that it runs. */
static void write_stamp(FILE *json, Text file) {
    char *path = strndup(file.bytes, file.size);
    struct stat status;
    if (path && stat(path, &status) == 0) {
        long long changed_ns = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
        if (changed_ns <= loaded_ns)
            fprintf(json, "%lld:%lld", (long long)status.st_size, changed_ns);
    }
    free(path);
}

/* [file, line, function, stamp], and then any native frames */
static void describe(FILE *json, const Place *place) {
    fputc('[', json);
    text_write_json(json, place->file);
    fprintf(json, ",%d,", place->line);
    text_write_json(json, place->function);
    fputs(",\"", json);
    if (place->file.bytes)
        write_stamp(json, place->file);
    fputc('"', json);
    if (place->frames.count) {
        fputc(',', json);
        frames_write_json(json, &place->frames);
    }
    fputc(']', json);
}

static uint32_t slot_for(uint64_t hash) {
    uint32_t slot = 1 + hash % SOURCE_NUMBERS;
    for (uint64_t found; (found = sources[slot].hash) && found != hash;)
        slot = 1 + slot % SOURCE_NUMBERS;
    return slot;
}

static uint32_t add(const Place *place, uint64_t hash) {
    pthread_mutex_lock(&lock);
    uint32_t slot = slot_for(hash);
    bool is_new = !sources[slot].hash && count < SOURCE_NUMBERS / 2;
    char *json = is_new ? WRITTEN_TO(file, describe(file, place)) : NULL;
    if (json) {
        sources[slot].json = json;
        sources[slot].hash = hash;
        count++;
    }
    bool is_added = sources[slot].hash;
    pthread_mutex_unlock(&lock);
    return is_added ? slot : SOURCE_REST;
}

uint32_t sources_find(void) {
    Place place;
    if (!place_find(&place, PLACE_OF_USER))
        return SOURCE_UNKNOWN;
    uint64_t hash =
        (place.file.hash * HASH_MULTIPLIER + place.function.hash) * HASH_MULTIPLIER + place.line;
    for (int index = 0; index < place.frames.count; index++)
        hash = hash * HASH_MULTIPLIER + place.frames.addresses[index];
    hash = hash * HASH_MULTIPLIER | 1;
    uint32_t slot = slot_for(hash);
    return sources[slot].hash == hash ? slot : add(&place, hash);
}

void sources_store(uint32_t source, Store *store, uint64_t generation) {
    if (!sources[source].json || sources[source].published == generation)
        return;
    sources[source].published = generation;
    store_add_name(store, KIND_SOURCE, source, sources[source].json);
}

void sources_count_wait(uint32_t source) {
    sources[source].waits++;
}

uint64_t fht_source_waits(uint32_t source, const char **json) {
    *json = sources[source].json;
    return sources[source].waits;
}
