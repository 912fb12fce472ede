"""`web_search` and `crawl_page`."""
