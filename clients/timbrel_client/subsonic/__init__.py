"""`timbrel subsonic`: a reverse proxy that answers a Subsonic server's similarity requests.

A *song* is an item of the server, and a *track* is an item of the daemon.

`bridge` routes each request, and most go to `proxy`. For a similarity request, the server first
checks the credentials, `seed_resolver` converts the ID to tracks, and the daemon ranks. The user's
`song_catalog` converts the ranked tracks to song IDs, and `api_client` fetches each song from the
server as that user.
"""
