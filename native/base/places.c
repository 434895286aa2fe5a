#include "base/places.h"

static _Atomic Locator connected;
static _Thread_local const int *native_regions;

void fht_places_connect(Locator locator) {
    connected = locator;
}

void places_follow_native_frames(const int *open_regions) {
    native_regions = open_regions;
}

bool place_find(Place *place, PlaceWanted wanted) {
    Locator locator = connected;
    place->file = place->function = (Text){0};
    place->line = place->frames.count = 0;
    if (wanted == PLACE_OF_USER && (!locator || (native_regions && *native_regions)))
        frames_find(&place->frames);
    return (locator && locator(place, wanted)) || place->frames.count;
}
