"""The page on which people label whole texts, while a model that follows their labels chooses the next rows.

The `server` passes the page's requests to a session, which saves each label before it answers. The `learner`
works in the background, so a request never waits for a model: it gets the best row of the latest ranking.
"""
