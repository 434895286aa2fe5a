#include "attribution/sources.h"

#include <stdatomic.h>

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

static uint32_t slot_for(uint64_t hash) {
    uint32_t slot = 1 + hash % SOURCE_NUMBERS;
    for (uint64_t found; (found = sources[slot].hash) && found != hash;)
        slot = 1 + slot % SOURCE_NUMBERS;
    return slot;
}

static uint32_t add(const Place *place, uint64_t hash) {
    pthread_mutex_lock(&lock);
    uint32_t slot = slot_for(hash);
    char *json = !sources[slot].hash && count < SOURCE_NUMBERS / 2 ? place_as_json(place) : NULL;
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
