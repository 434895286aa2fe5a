"""Regions, decorators, the native recorder's binding, and the fallback recorder. Private."""
