"""Which articles are about a film, a song, an album or the like.

Works are named after everyday things, so a question about a train would otherwise find "Train (album)".
"""

import re

# DBpedia's class Work and those under it. A dump may give an article only its most specific class.
WORK_TYPES = frozenset(
    """
    Work Film MusicalWork Album Single Song Musical Opera NationalAnthem ClassicalMusicComposition
    EurovisionSongContestEntry ArtistDiscography TelevisionShow TelevisionSeason TelevisionEpisode RadioProgram
    Cartoon Anime HollywoodCartoon Artwork Painting Sculpture Software VideoGame Website WrittenWork Book Novel
    LightNovel Play Poem Drama Comic ComicStrip Manga Manhua Manhwa PeriodicalLiterature Magazine Newspaper
    AcademicJournal
    """.split()  # noqa: SIM905
)

_WORK = r"""(?:film|movie|documentary|song|album|ep|soundtrack|novel|novella|book|poem|short\ story|play|musical|opera
    |sitcom|miniseries|episode|anime|manga|comic\ strip|magazine|newspaper|(?:video|computer|arcade)\ game
    |series\ of\ (?:video\ games|books|novels|movies|films)
    |(?:platform|role-playing|adventure|fighting|racing|shooter)\ game
    |(?:television|tv|radio|animated|anime|manga|comedy|drama|cartoon|reality|talk
        |fantasy|fiction|book|film|movie|video\ game)
        \ (?:series|show|game\ show|program(?:me)?|franchise))"""
_LINK = r"(?:of|in|on|at|by|for|from|with|about|to|as|that|which|who|whose|where|when)\b"

_QUALIFIED_TITLE = re.compile(rf"\((?:[^()]*\ )?(?:{_WORK}|single)\)$", re.IGNORECASE | re.VERBOSE)
_VERB = re.compile(r"\b(?:is|was|are|were) ")
# The kind of work must end its phrase: "a movie directed by" is one, and "a movie director" is not.
_DEFINITION = re.compile(
    rf"""(?:an?|the|\S+(?:\ \S+)?'s)\ (?:(?!{_LINK})(?:\S*[^\s.;]|U\.[SK]\.)\ ){{0,10}}?
    (?:single(?=\ (?:by|from|released)\b)
      |{_WORK}(?=[.;:]|$|\ \(|,?\ (?:{_LINK}|(?:\w+ed|written|made|set|sung|starring|featuring|first|originally)\b
                                     |and\ (?:the|was|is)\b)))""",
    re.IGNORECASE | re.VERBOSE,
)


def reads_as_work(title: str, text: str) -> bool:
    """By the title's qualifier, or by what the first sentence says that the subject is."""
    if _QUALIFIED_TITLE.search(title):
        return True
    verb = _VERB.search(text, 0, 400)
    if not verb or (title.lower() != title and title.lower() in text[: verb.start()]):
        return False  # a common noun, as in "A lullaby is a song"
    return bool(_DEFINITION.match(text, verb.end(), verb.end() + 300))
