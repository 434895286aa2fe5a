#include "base/places.h"

static _Atomic Locator connected;
static _Thread_local bool follows_native_frames;

void fht_places_connect(Locator locator) {
    connected = locator;
}

void places_follow_native_frames(bool follows) {
    follows_native_frames = follows;
}

bool place_find(Place *place, PlaceWanted wanted) {
    Locator locator = connected;
    place->file = place->function = (Text){0};
    place->line = place->frames.count = 0;
    if (wanted == PLACE_OF_USER && (!locator || follows_native_frames))
        frames_find(&place->frames);
    return (locator && locator(place, wanted)) || place->frames.count;
}
