"""A portal, its servers and many runners, all real processes, round a ladder that costs nothing."""
