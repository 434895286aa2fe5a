"""How users mark a region: `with` blocks, decorators, and their options."""
