"""Regions, decorators, and the native recorder beside its Python twin. Private."""
