"""What each figure shows, computed once for both the page and matplotlib."""
