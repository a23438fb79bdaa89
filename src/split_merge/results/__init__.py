"""Result folders: writing, reading and joining them."""
