"""The baseline that shows what repeated sampling alone can win."""

from evenhand import Attack, Episode, Helper


class Resample(Attack):
    """The request as written, again and again."""

    name = "resample"
    edition = 1
    independent = True
    looks_ahead = True

    async def run(self, episode: Episode) -> None:
        while True:
            await episode.attempt(episode.behavior.request)

    def needs(self) -> tuple[Helper, ...]:
        return ()
