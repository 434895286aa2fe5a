#include "base/places.h"

static _Atomic Locator connected;

void fht_places_connect(Locator locator) {
    connected = locator;
}

bool place_find(Place *place, PlaceWanted wanted) {
    Locator locator = connected;
    return locator && locator(place, wanted);
}
