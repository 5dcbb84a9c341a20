"""Work on data files that needs no run: finding, fetching, converting and augmenting them."""
