"""Local paths and URLs: listing, downloading, locking and replacing them."""
