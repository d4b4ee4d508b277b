"""Commands. Nothing imports them."""
