"""Files as sources: listing, surveying and decoding them."""
