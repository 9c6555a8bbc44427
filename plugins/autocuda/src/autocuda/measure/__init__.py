"""Running commands, reading their results, and timing two versions against each other."""
