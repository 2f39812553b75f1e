"""The evidence itself: what each trial and each comparison shows, without the rest of the network."""
