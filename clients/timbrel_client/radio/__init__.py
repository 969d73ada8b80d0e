"""`timbrel mpd`, which keeps MPD's queue filled."""
