"""One module per format. Each reader takes a `Source` and yields records."""
